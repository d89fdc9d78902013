"""Sorts the parameters that have gradients into cohorts, and gives them their states.

A call of the library has one step counter, but PyTorch counts for each parameter. So parameters with equal counts have
the same tensor as their `step`, and those that take a step without the others get a copy of it. The counts stay on
the device, where a graph's replay or a GradScaler's skip decides about them.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch

from .._kernels import name_of
from .._loader.ops.checks import FLOATS, Checks, either
from ._cohort import Cohort, Member, State
from ._layouts import dense_strides, empty_for, has_strides, overlaps_itself

Group = dict[str, Any]
Names = tuple[str, ...]


class Turn(NamedTuple):
    group: int
    cohort: Cohort
    members: list[Member]


class Kind(NamedTuple):
    """What the members of a cohort share."""

    group: int
    device: torch.device
    dtype: torch.dtype
    grad_dtype: torch.dtype
    #: The cohort whose counter they have, or else their count.
    origin: Cohort | int


def check_tensors(check: Checks, param: torch.Tensor, grad: torch.Tensor) -> None:
    for role, tensor in (("a parameter", param), ("a gradient", grad)):
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            problem = f"is a {type(tensor).__name__}, it must be a plain tensor"
        elif tensor.layout != torch.strided:
            problem = f"has the layout {tensor.layout}, it must be dense"
        elif name_of(tensor.dtype) not in FLOATS:
            problem = f"is {name_of(tensor.dtype)}, it must be {either(FLOATS)}"
        else:
            continue
        raise TypeError(f"fusedops: {check.op}: {role} {problem}")
    check.require(param.is_cpu or param.is_cuda, f"a parameter is on {param.device}, it must be on a GPU or the CPU")
    check.require(not overlaps_itself(param), "a parameter has elements that share memory")
    check_fit(check, "a gradient", grad, param, grad.dtype)


def check_fit(check: Checks, name: str, tensor: Any, param: torch.Tensor, dtype: torch.dtype) -> None:
    check.require(isinstance(tensor, torch.Tensor), f"{name} is missing from a parameter's state")
    if (tensor.shape, tensor.dtype, tensor.device) != (param.shape, dtype, param.device):
        own, wanted = (f"{t.dtype} {tuple(t.shape)} on {t.device}" for t in (tensor, param))
        check.require(False, f"{name} is {own}, but its parameter is {wanted}")


def is_started(state: State, names: Names) -> bool:
    return any(state.get(name) is not None for name in names)


def is_in_order(state: State, names: Names, param: torch.Tensor) -> bool:
    return is_started(state, names) and all(has_strides(state[name], dense_strides(param)) for name in names)


class Roster:
    def __init__(self, rule: str, default_count: int | None) -> None:
        """`default_count` stands in for a `step` that a started state lacks. None refuses such a state."""
        self.rule, self.default_count, self.check = rule, default_count, Checks(rule)
        #: By the id of their counter. Those that have none are here by their `Kind`.
        self.cohorts: dict[Hashable, Cohort] = {}

    def turns(
        self, groups: Sequence[Group], names: Sequence[Names], states: dict[Any, State], capturing: bool
    ) -> list[Turn]:
        """`names` has those of each group's states. What is refused changes nothing."""
        turns, strays = [], []
        key: Hashable
        for index, group in enumerate(groups):
            has_states = bool(names[index])
            found: defaultdict[Hashable, list[Member]] = defaultdict(list)
            for param in group["params"]:
                if (grad := param.grad) is None:
                    continue
                if grad.is_neg():  # after a complex conjugate, its memory may have the other sign
                    grad = grad.resolve_neg()
                state = states.get(param) or {}
                key = id(state.get("step")) if has_states else (index, param.device, param.dtype, grad.dtype, 0)
                found[key].append((param, grad, state))
            for key, members in found.items():
                cohort = self.cohorts.get(key)
                if cohort is not None and cohort.consists_of(members):
                    turns.append(Turn(index, cohort, members))
                else:
                    strays += [(index, member) for member in members]
        return turns + self.enrol(strays, names, states, capturing) if strays else turns

    def enrol(
        self, strays: list[tuple[int, Member]], names: Sequence[Names], states: dict[Any, State], capturing: bool
    ) -> list[Turn]:
        kinds: defaultdict[Kind, list[Member]] = defaultdict(list)
        distinct = {id(member[0]) for _, member in strays}
        self.check.require(len(distinct) == len(strays), "a parameter is listed twice")
        for index, member in strays:
            param, grad, _ = member
            check_tensors(self.check, param, grad)
            origin = self.origin_of(member, names[index], capturing) if names[index] else 0
            kinds[Kind(index, param.device, param.dtype, grad.dtype, origin)].append(member)

        holders = Counter(id(state.get("step")) for state in states.values() if isinstance(state, dict))
        parting = set()
        for kind, members in kinds.items():
            if isinstance(kind.origin, Cohort) and len(members) != holders[id(kind.origin.counter)]:
                self.require_eager(capturing)
                self.check.require(
                    not kind.origin.is_captured,
                    "a CUDA graph counts the steps of several parameters together, but only some of them have a "
                    "gradient now. To give that graph up, call load_state_dict(state_dict())",
                )
                parting.add(kind)

        turns = [
            self.found(kind, members, names[kind.group], states, kind in parting) for kind, members in kinds.items()
        ]
        held = {id(state.get("step")) for state in states.values() if isinstance(state, dict)}
        self.cohorts = {key: each for key, each in self.cohorts.items() if each.counter is None or key in held}
        return turns

    def require_eager(self, capturing: bool) -> None:
        """A graph would set the states up again in each replay."""
        problem = "before capturing step() in a CUDA graph, take a step in which the same parameters have gradients"
        self.check.require(not capturing, problem)

    def origin_of(self, member: Member, names: Names, capturing: bool) -> Cohort | int:
        param, _, state = member
        if not is_started(state, names):
            self.require_eager(capturing)
            return 0
        for name in names:
            check_fit(self.check, name, state.get(name), param, param.dtype)
        cohort = self.cohorts.get(id(state.get("step")))
        is_counted = cohort is not None and cohort.device == param.device
        if not (is_counted and is_in_order(state, names, param)):
            self.require_eager(capturing)
        if cohort is not None and is_counted:
            return cohort
        count: Any = state.get("step", self.default_count)
        self.check.require(count is not None, "step is missing from a parameter's state")
        self.check.require(float(count) >= 0 and float(count).is_integer(), "a parameter's step is no count")
        return int(count)

    def found(self, kind: Kind, members: list[Member], names: Names, states: dict[Any, State], parts: bool) -> Turn:
        if not names:
            cohort = self.cohorts[kind] = Cohort(self.rule, members, names, None)
            return Turn(kind.group, cohort, members)
        if isinstance(kind.origin, Cohort):
            counter: Any = kind.origin.counter
            counter = counter.clone() if parts else counter
        else:
            counter = torch.full((), kind.origin, dtype=torch.int64, device=kind.device)
        members = [(param, grad, states[param]) for param, grad, _ in members]
        for param, _, state in members:
            state["step"] = counter
            for name in names:
                if state.get(name) is None:
                    state[name] = empty_for(param).zero_()
                elif not has_strides(state[name], dense_strides(param)):
                    state[name] = empty_for(param).copy_(state[name])
        cohort = self.cohorts[id(counter)] = Cohort(self.rule, members, names, counter)
        cohort.is_captured = isinstance(kind.origin, Cohort) and kind.origin.is_captured
        return Turn(kind.group, cohort, members)
