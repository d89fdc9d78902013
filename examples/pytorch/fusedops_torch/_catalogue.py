"""What can be precompiled. A build imports this where PyTorch is not installed."""

from functools import partial
from pathlib import Path

from ._loader.ops.checks import FLOATS
from ._loader.precompile import Catalogue
from ._loader.recipes import RECIPES, Choice
from ._loader.units import Unit

GLUE = Path(__file__).absolute().parent / "glue"


def optimizer_unit(name: str, dtype: str, grad_dtype: str) -> Unit:
    instance = f"glue::{name}<{FLOATS[dtype]}, {FLOATS[grad_dtype]}>"
    source = f'#include "{name}.hpp"\nusing optimizer = {instance};\n#include "export_optimizer.hpp"\n'
    return Unit(f"{name}-{dtype}" + (f"-{grad_dtype}_grad" if grad_dtype != dtype else ""), source, (GLUE,))


def optimizer_recipe(name: str, choice: Choice) -> list[Unit]:
    return [optimizer_unit(name, parameter.dtype, parameter.dtype) for parameter in choice.parameters()]


OPTIMIZERS = {name: partial(optimizer_recipe, name) for name in ("adamw", "sgd", "lamb")}
CATALOGUE = Catalogue({**RECIPES, **OPTIMIZERS}, index_dtype="int64")
