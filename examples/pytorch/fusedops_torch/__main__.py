from ._catalogue import CATALOGUE
from ._loader.command import main

main("fusedops_torch", CATALOGUE)
