from ._catalogue import CATALOGUE
from ._loader.command import main

main(__package__, CATALOGUE)
