"""What can be precompiled. A build imports this where JAX is not installed."""

from ._loader.precompile import Catalogue
from ._loader.recipes import RECIPES
from ._support import bridge_unit, rules_unit

CATALOGUE = Catalogue(
    RECIPES, index_dtype="int32", support=lambda: (bridge_unit(), rules_unit()), support_needs=["jaxlib"]
)
