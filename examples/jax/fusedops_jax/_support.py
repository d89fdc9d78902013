"""The two libraries that have no kernels. A build imports this without JAX itself."""

import functools
from importlib.util import find_spec
from pathlib import Path

from ._loader.ops.scaling import MODES
from ._loader.targets import BuildError
from ._loader.units import Unit

GLUE = Path(__file__).absolute().parent / "glue"


@functools.cache
def bridge_unit() -> Unit:
    jaxlib = find_spec("jaxlib")
    if jaxlib is None or not jaxlib.submodule_search_locations:
        raise BuildError("fusedops: the bridge to XLA needs a header of jaxlib, which is not installed")
    headers = Path(next(iter(jaxlib.submodule_search_locations)), "include")
    return Unit("xla_bridge", '#include "bridge.hpp"\n', (GLUE, headers))


def rules_unit() -> Unit:
    modes = ", ".join(f"fusedops::{mode.type}" for mode in MODES.values())
    entry = "GLUE_EXPORT const char* fusedops_rule(const glue::step* steps, int count)"
    source = f'#include "rules.hpp"\n{entry} {{ return glue::answer<{modes}>(steps, count); }}\n'
    return Unit("sharding_rules", source, (GLUE,))
