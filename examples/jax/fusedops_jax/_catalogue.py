"""What can be precompiled. A build imports this where JAX is not installed."""

from ._loader.precompile import Catalogue
from ._loader.recipes import RECIPES

CATALOGUE = Catalogue(RECIPES, index_dtype="int32")
