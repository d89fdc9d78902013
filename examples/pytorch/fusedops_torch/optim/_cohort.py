"""Parameters that one call updates: they share a group, a device, their dtypes and their count of steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .._catalogue import optimizer_unit
from .._kernels import name_of, target_of
from ._layouts import dense_strides, empty_for, has_strides
from ._lists import Lists, Number, library_of

State = dict[str, Any]
#: A parameter, its gradient and its state. A cohort keeps none of them, so that their memory stays the user's to free.
Member = tuple[torch.Tensor, torch.Tensor, State]


class Settings(NamedTuple):
    """A parameter group's, as the optimizer's glue takes them."""

    numbers: Sequence[Any]
    maximize: bool
    option: bool = False


class Prepared(NamedTuple):
    """A cohort's step with all that can be refused behind it."""

    lists: Lists
    counter: torch.Tensor
    #: Parameters that have gaps, each with the dense copy that is updated in its place.
    stand_ins: list[tuple[torch.Tensor, torch.Tensor]]
    #: Gradients, copied into their parameters' order. They must live until the launch.
    reordered: list[torch.Tensor]

    def run(self, settings: Settings, loss_scale: torch.Tensor | None, overflow: torch.Tensor | None) -> None:
        device = self.counter.device
        numbers = [number_on(device, number) for number in settings.numbers]
        loss_scale = None if loss_scale is None else loss_scale.to(device, torch.float32)
        skip = None if overflow is None else torch.as_tensor(overflow).to(device, torch.int32)
        self.lists.step(self.counter, loss_scale, skip, settings.maximize, settings.option, numbers)
        for param, stand_in in self.stand_ins:
            param.copy_(stand_in)


def number_on(device: torch.device, number: Any) -> Number:
    """Reads no GPU's memory, which would wait for it."""
    if isinstance(number, torch.Tensor) and (number.device == device or not number.is_cpu):
        return number.to(device, torch.float32)
    return float(number)


def fingerprint_of(members: list[Member], names: tuple[str, ...]) -> object:
    """All that a cohort relies on. Only the gradients' addresses are expected to change between steps."""
    params, grads, states = zip(*members, strict=True)
    kept = [*params, *(state[name] for name in names for state in states)]
    both = params + grads
    # This is most of a step's time on the host, and flat lists are the cheapest. `nbytes` refuses a sparse tensor.
    return (
        list(map(id, kept)),
        list(map(torch.Tensor.data_ptr, kept)),
        list(map(torch.Tensor.stride, both)),
        [tensor.nbytes for tensor in both],
        [tensor.dtype for tensor in both],
        list(map(torch.Tensor.get_device, grads)),
    )


class Cohort:
    def __init__(self, rule: str, members: list[Member], names: tuple[str, ...], counter: torch.Tensor | None) -> None:
        """The members have passed all checks. Only an optimizer without states has no counter."""
        params = [param for param, _, _ in members]
        self.names, self.counter, self.device = names, counter, params[0].device
        unit = optimizer_unit(rule, name_of(params[0].dtype), name_of(members[0][1].dtype))
        self.library = library_of(unit, target_of(self.device))
        self.fingerprint = fingerprint_of(members, names)
        self.sizes = [param.numel() for param in params]
        self.param_addresses = [param.data_ptr() for param in params]
        self.state_addresses = [[state[name].data_ptr() for _, _, state in members] for name in names]
        orders = [dense_strides(param) for param in params]
        self.with_gaps = [i for i, param in enumerate(params) if not has_strides(param, orders[i])]
        self.out_of_order = [i for i, (_, grad, _) in enumerate(members) if not has_strides(grad, orders[i])]
        self.lists: Lists | None = None
        #: Whether a CUDA graph advances the counter.
        self.is_captured = False

    def consists_of(self, members: list[Member]) -> bool:
        try:
            return fingerprint_of(members, self.names) == self.fingerprint
        except (KeyError, TypeError, RuntimeError):  # a state is missing or no tensor, or a tensor is sparse
            return False

    def lists_for(self, capturing: bool) -> Lists:
        """A graph writes tables of its own, in its own memory, so replays and eager steps cannot mislead each other."""
        stream = torch._C._cuda_getCurrentRawStream(self.device.index) if self.device.type == "cuda" else 0
        if not capturing and self.lists is not None and self.lists.stream == stream:
            return self.lists
        lists = Lists(self.library, self.sizes, 2 + len(self.names), self.device, stream)
        if not capturing:
            self.lists = lists
        return lists

    def prepare(self, members: list[Member], capturing: bool) -> Prepared:
        grads = [grad for _, grad, _ in members]
        for i in self.out_of_order:
            grads[i] = empty_for(members[i][0], grads[i].dtype).copy_(grads[i])
        param_addresses, stand_ins = self.param_addresses.copy(), []
        for i in self.with_gaps:
            param = members[i][0]
            stand_in = empty_for(param).copy_(param)
            param_addresses[i] = stand_in.data_ptr()
            stand_ins.append((param, stand_in))
        lists = self.lists_for(capturing)
        lists.point_at([[grad.data_ptr() for grad in grads], param_addresses, *self.state_addresses])
        self.is_captured |= capturing
        counter = self.counter if self.counter is not None else lists.tables.new_zeros((), dtype=torch.int64)
        return Prepared(lists, counter, stand_ins, [grads[i] for i in self.out_of_order])
