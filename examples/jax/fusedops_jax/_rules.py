"""Reads the sharding rules of fusedops/dist/sharding.hpp, through glue/rules.hpp."""

import ctypes
import enum
import functools
import json
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from ._loader import targets, units
from ._loader.calls import Shape
from ._loader.ops.scaling import blocks
from ._support import rules_unit

#: A function of `fusedops::sharding`, and its arguments.
Step = tuple[str | int, ...]
STEP_WORDS = 9
#: The most that a rule's tensor can have.
MOST_AXES = 8


class Recipe(NamedTuple):
    """How to get a call's rule. Tensors of the rule that the call lacks drop out."""

    steps: Sequence[Step]
    #: The rule's name for each of the op's outputs.
    outputs: Sequence[str]
    #: From the op's name for an input to the rule's, where they differ.
    renamed: Mapping[str, str] = MappingProxyType({})


class Split(enum.IntEnum):
    FREELY = 0
    WITH_OFFSET = 1
    NEVER = 2


class Combine(enum.IntEnum):
    NONE = 0
    SUM = 1
    MAX = 2


class Axis(NamedTuple):
    splits: Split
    block: int
    extent: int


class Dimension(NamedTuple):
    axis: str
    #: Empty without one.
    inner: str
    per: int


class Tensor(NamedTuple):
    #: Among the call's operands, or its results.
    place: int
    dimensions: list[Dimension]
    combines: Combine
    across: str


class Rule(NamedTuple):
    axes: dict[str, Axis]
    #: In the order of `shardy`.
    inputs: list[Tensor]
    outputs: list[Tensor]
    #: The keywords of `def_partition`.
    shardy: dict[str, Any]


def leading(tensor: Any) -> str:
    """A letter for each axis but the last. The rules' own axes have small letters."""
    return "ABCDEFGH"[: tensor.ndim - 1]


def broadcast(dimensions: Sequence[str], shape: Shape) -> str:
    """The dimensions of a mask or a bias, with an axis of its own for each extent of 1 before the last."""
    own = (spare if extent == 1 else name for name, spare, extent in zip(dimensions, "XYZ", shape, strict=False))
    return " ".join([*own, dimensions[-1]])


@functools.cache
def _ask(*steps: Step) -> list[Any]:
    signature = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int)
    answer = signature(("fusedops_rule", units.load(rules_unit(), targets.PLAIN)))
    packed = ctypes.c_char_p * STEP_WORDS
    words = (packed(*((word if isinstance(word, str) else f"{word:d}").encode() for word in step)) for step in steps)
    problem, *parts = json.loads(answer((packed * len(steps))(*words), len(steps)))
    if problem:
        raise RuntimeError(f"fusedops: the sharding rule {steps} is wrong: {problem}")
    return parts


def _extents(sized: Sequence[tuple[Dimension, int]]) -> dict[str, int] | None:
    """None if the dimensions contradict each other."""
    # The finest dimension decides. For the FP4 result of a packed gate, that is one of bytes.
    coarsest_first = sorted(sized, key=lambda pair: -pair[0].per)
    extents = {each.axis: size * each.per for each, size in coarsest_first if not each.inner}
    extents |= {each.inner: size // extents[each.axis] for each, size in sized if each.inner}
    agree = all(blocks(extents[each.axis], each.per) * extents.get(each.inner, 1) == size for each, size in sized)
    return extents if agree else None


def rule_of(recipe: Recipe, inputs: Mapping[str, Shape], outputs: Sequence[Shape | None]) -> Rule | None:
    """None for shapes that a rule cannot describe, such as empty ones, or ones that the kernel is about to refuse."""
    operands = {recipe.renamed.get(name, name): shape for name, shape in inputs.items()}
    results = {name: shape for name, shape in zip(recipe.outputs, outputs, strict=True) if shape is not None}
    shapes = operands | results
    if any(len(shape) > MOST_AXES or 0 in shape for shape in shapes.values()):
        return None
    steps = [*recipe.steps, *(("without", name) for name, *_ in _ask(*recipe.steps)[1] if name not in shapes)]
    axes, tensors = _ask(*steps)

    sides: tuple[list[Tensor], list[Tensor]] = ([], [])
    sized: list[tuple[Dimension, int]] = []
    for name, is_output, combines, across, listed in tensors:
        if len(listed) != len(shapes[name]):
            return None
        dimensions = [Dimension(*each) for each in listed]
        place = list(results if is_output else operands).index(name)
        sides[is_output].append(Tensor(place, dimensions, Combine(combines), across))
        sized += zip(dimensions, shapes[name], strict=True)
    if (extents := _extents(sized)) is None:
        return None

    text, reduced, whole, sizes = _ask(*steps, *(("extent", *each) for each in extents.items()))
    shardy = {"sharding_rule": text, "reduction_factors": tuple(reduced), "need_replication_factors": tuple(whole)}
    by_name = {name: Axis(Split(splits), block, extents.get(name, 1)) for name, splits, block in axes}
    return Rule(by_name, *sides, shardy | dict(sizes))
