from ._catalogue import CATALOGUE
from ._loader.command import main

main("fusedops_jax", CATALOGUE)
