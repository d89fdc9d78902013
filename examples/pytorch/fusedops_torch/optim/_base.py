"""What the optimizers share: the step, and state dicts in PyTorch's format."""

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import torch

from .._loader.ops.checks import Checks
from ._cohort import Settings, State
from ._layouts import empty_for
from ._roster import Group, Names, Roster, check_fit, is_started

StateDict = dict[str, Any]


def check_number(check: Checks, name: str, number: Any, below: float = math.inf) -> None:
    """The library checks again, but by then an earlier group would have taken its step."""
    if isinstance(number, torch.Tensor):
        check.require(number.numel() == 1, f"{name} is a tensor, so it must have one element")
        if not number.is_cpu:  # reading it would wait for the GPU
            return
    if not 0 <= number < below:
        check.require(False, f"{name} is {float(number)}, it must be in [0, {below})")


def capturing_device() -> torch.device | None:
    is_capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    return torch.device("cuda", torch.cuda.current_device()) if is_capturing else None


def current(device: torch.device) -> contextlib.AbstractContextManager[None]:
    is_current = device.type == "cpu" or device.index == torch.cuda.current_device()
    return contextlib.nullcontext() if is_current else torch.cuda.device(device)


class FusedOptimizer(torch.optim.Optimizer):
    #: The name of its glue.
    _rule: ClassVar[str]
    _all_names: ClassVar[Names]
    #: What a parameter group in any version's state dict has.
    _required_keys: ClassVar[Names]
    #: Where state dicts have no `step`, the count that a parameter with a state is taken to have.
    _implied_count: ClassVar[int | None] = None
    #: GradScaler then leaves `grad_scale` and `found_inf` on the optimizer, instead of waiting for the device.
    _step_supports_amp_scaling = True

    def __init__(self, params: Iterable[Any], defaults: Group) -> None:
        self._settings_of(defaults)
        super().__init__(params, defaults)
        self._roster = Roster(self._rule, self._implied_count)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._roster = Roster(self._rule, self._implied_count)

    def _settings_of(self, group: Group) -> Settings:
        """Raises if the group is bad."""
        raise NotImplementedError

    def _names_in(self, group: Group) -> Names:
        return self._all_names

    def _completed(self, saved: Group) -> Group:
        """With the keys that older versions of PyTorch did not save."""
        return {**self.defaults, **saved}

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict):
            self._settings_of({**self.defaults, **param_group})
        super().add_param_group(param_group)

    # The public `torch.compiler.disable` would import the whole compiler with this module.
    @torch._disable_dynamo
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            self._update(getattr(self, "grad_scale", None), getattr(self, "found_inf", None))
        return loss

    def _update(self, loss_scale: torch.Tensor | None, overflow: torch.Tensor | None) -> None:
        settings = [self._settings_of(group) for group in self.param_groups]
        names = [self._names_in(group) for group in self.param_groups]
        graphs_device = capturing_device()
        capturing = graphs_device is not None
        turns = self._roster.turns(self.param_groups, names, self.state, capturing)
        prepared = []
        for _, cohort, members in turns:
            if capturing and cohort.device != graphs_device:
                Checks(self._rule).require(False, f"this CUDA graph would leave out the parameters on {cohort.device}")
            with current(cohort.device):
                prepared.append(cohort.prepare(members, capturing))
        for (index, cohort, members), step in zip(turns, prepared, strict=True):
            with current(cohort.device):
                step.run(settings[index], loss_scale, overflow)
            written = [param for param, _, _ in members]
            written += [state[name] for name in cohort.names for _, _, state in members]
            torch.autograd.graph.increment_version(written)

    # The conversions are hooks, placed so that the user's own hooks see PyTorch's format.

    def state_dict(self) -> StateDict:
        with self.register_state_dict_post_hook(FusedOptimizer._exported, prepend=True):
            return super().state_dict()

    def load_state_dict(self, state_dict: StateDict) -> None:
        with self.register_load_state_dict_pre_hook(FusedOptimizer._imported):
            super().load_state_dict(state_dict)

    def _exported(self, packed: StateDict) -> StateDict:
        """PyTorch adds to each `step` in place, so they cannot stay shared."""
        counts: dict[int, float] = {}
        states = {}
        for key, state in packed["state"].items():
            if not isinstance(state, dict) or "step" not in state:
                states[key] = state
                continue
            if id(step := state["step"]) not in counts:
                counts[id(step)] = float(step)
            if self._implied_count is None:
                states[key] = {**state, "step": torch.tensor(counts[id(step)], dtype=torch.float32, device="cpu")}
            elif counts[id(step)] != 0:  # else a GradScaler has skipped all of its steps
                states[key] = {name: value for name, value in state.items() if name != "step"}
        return {**packed, "state": states}

    def _imported(self, saved: StateDict) -> StateDict:
        """A checked copy. PyTorch's own loading would share the tensors that need no conversion."""
        check = Checks(self._rule)
        for group in saved["param_groups"]:
            missing = [key for key in self._required_keys if key not in group]
            check.require(not missing, f"the state dict is another optimizer's: it has no {', '.join(missing)}")
        groups = [self._completed(group) for group in saved["param_groups"]]
        for group in groups:
            self._settings_of(group)
        sizes, own_sizes = ([len(group["params"]) for group in each] for each in (groups, self.param_groups))
        check.require(sizes == own_sizes, f"the state dict's groups have {sizes} parameters, these have {own_sizes}")
        states = dict(saved["state"])
        for group, own in zip(groups, self.param_groups, strict=True):
            for key, param in zip(group["params"], own["params"], strict=True):
                if key in states:
                    states[key] = self._copy_for(param, states[key])
        return {**saved, "state": states, "param_groups": groups}

    def _copy_for(self, param: torch.Tensor, saved: State) -> State:
        check, state = Checks(self._rule), dict(saved)
        if isinstance(state.get("step"), torch.Tensor):
            state["step"] = state["step"].detach().clone()
        if not is_started(state, self._all_names):
            return state
        check.require("step" in state or self._implied_count is not None, "step is missing from a parameter's state")
        for name in self._all_names:
            value = state.get(name)
            if isinstance(value, torch.Tensor) and value.shape == param.shape:
                state[name] = empty_for(param).copy_(value.detach())
            check_fit(check, name, state.get(name), param, param.dtype)
        return state
