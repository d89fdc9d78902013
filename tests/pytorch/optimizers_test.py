"""Our optimizers beside torch.optim's: 100 steps with parameter groups, a schedule and clipping."""

import ctypes
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import torch
from library import Library, run
from lists import TensorList
from torch import Tensor

STEPS = 100
SIZES = [4100, 33, 1, 768, 7]
GROUPS = [0, 1, 0, 2, 1]
# The gradients' norm is about 70, so some steps are clipped and some are not.
MAX_GRAD_NORM = 70.0

Group = dict[str, Any]
POINTER = ctypes.c_void_p


class Training(ctypes.Structure):
    _fields_ = (
        *((name, POINTER) for name in ("grads", "params", "first", "second", "step", "groups")),
        ("group_count", ctypes.c_int64),
        ("hyperparameters", POINTER),
        ("grad_norm", POINTER),
        ("max_grad_norm", ctypes.c_double),
        ("maximize", ctypes.c_int64),
    )


class DeviceList(TensorList):
    """Slices of one tensor of zeros, so that some are misaligned."""

    def __init__(self, library: Library) -> None:
        self.flat = torch.zeros(sum(SIZES))
        super().__init__(library, self.flat.split(SIZES))


class Theirs:
    def __init__(self, kind: Callable[..., torch.optim.Optimizer], groups: list[Group], start: Tensor) -> None:
        self.params = [part.clone() for part in start.split(SIZES)]
        members = [[p for p, own in zip(self.params, GROUPS, strict=True) if own == i] for i in range(len(groups))]
        self.optimizer = kind([{"params": own, **group} for own, group in zip(members, groups, strict=True)])
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, STEPS)

    def step(self, grads: Tensor) -> None:
        for param, grad in zip(self.params, grads.split(SIZES), strict=True):
            param.grad = grad.to(param.dtype, copy=True)
        torch.nn.utils.clip_grad_norm_(self.params, MAX_GRAD_NORM)
        self.optimizer.step()
        self.schedule.step()

    def results(self, states: Sequence[str]) -> list[Tensor]:
        """A state that PyTorch never made is still zeros in ours."""
        of = self.optimizer.state
        columns = [[of[p].get(name, torch.zeros_like(p)) for p in self.params] for name in states]
        return [torch.cat(each).double() for each in (self.params, *columns)]


def compare(
    library: Library,
    kind: Callable[..., torch.optim.Optimizer],
    groups: list[Group],
    states: Sequence[str],
    other_rows: Callable[[Group], Sequence[float]],
    call: Sequence[Any],
) -> None:
    """Ours must be about as close to PyTorch's result in float64 as PyTorch's own in float32 is."""
    grads, params, first, second = lists = [DeviceList(library) for _ in range(4)]
    params.flat.normal_()
    single, double = (Theirs(kind, groups, params.flat.to(dtype)) for dtype in (torch.float32, torch.float64))
    step, norm = torch.zeros(1, dtype=torch.int64), torch.empty(1)
    of_tensors = torch.tensor(GROUPS, dtype=torch.int32)
    rows = torch.empty(2 + len(other_rows(single.optimizer.param_groups[0])), len(groups))
    pointers = [*(ctypes.addressof(each.handle) for each in lists), step.data_ptr(), of_tensors.data_ptr()]
    maximize = groups[0].get("maximize", False)
    training = Training(*pointers, len(groups), rows.data_ptr(), norm.data_ptr(), MAX_GRAD_NORM, maximize)

    for _ in range(STEPS):
        grads.flat.normal_()
        now = single.optimizer.param_groups
        rows.copy_(torch.tensor([(group["lr"], group["weight_decay"], *other_rows(group)) for group in now]).T)
        library.call("l2_norm", grads.handle, norm)
        library.call(call[0], ctypes.byref(training), *call[1:])
        single.step(grads.flat)
        double.step(grads.flat)

    assert int(step) == STEPS
    results = zip(
        ("params", *states), (params, first, second), single.results(states), double.results(states), strict=False
    )
    for name, ours, theirs, exact in results:
        error, their_error = (float((each - exact).abs().max() / exact.abs().max()) for each in (ours.flat, theirs))
        print(f"  {name}: relative error {error:.2g}, PyTorch's {their_error:.2g}")
        assert error <= 4 * their_error


def adam(library: Library) -> None:
    # A beta on the device is a float, so these are numbers that a float holds.
    groups: list[Group] = [
        {"lr": 1e-2, "weight_decay": 0.1, "betas": (0.875, 1 - 2**-10)},
        {"lr": 3e-3, "betas": (0.0, 0.9375), "eps": 1e-3},
        {"lr": 1e-3, "weight_decay": 0.01, "betas": (0.5, 1 - 2**-14)},
    ]
    states = ["exp_avg", "exp_avg_sq"]
    compare(library, torch.optim.Adam, groups, states, lambda group: (*group["betas"], group["eps"]), ["adam"])


def adamw(library: Library) -> None:
    groups: list[Group] = [{"lr": 1e-2, "weight_decay": 0.1}, {"lr": 3e-3, "weight_decay": 0}, {}]
    for maximize in (False, True):
        signed = [{**group, "maximize": maximize} for group in groups]
        compare(library, torch.optim.AdamW, signed, ["exp_avg", "exp_avg_sq"], lambda _: (), ["adamw"])


def sgd(library: Library) -> None:
    for nesterov in (False, True):
        groups: list[Group] = [
            {"lr": 1e-2, "momentum": 0.9, "weight_decay": 0.1, "nesterov": nesterov},
            {"lr": 0.1, "momentum": 0.5, "dampening": 0 if nesterov else 0.25, "nesterov": nesterov},
            {"lr": 3e-2, "weight_decay": 0.01},
        ]
        rows = itemgetter("momentum", "dampening")
        compare(library, torch.optim.SGD, groups, ["momentum_buffer"], rows, ["sgd", int(nesterov)])


def adagrad(library: Library) -> None:
    groups: list[Group] = [{"lr": 0.1, "weight_decay": 0.1, "lr_decay": 0.05}, {"eps": 1e-2}, {}]
    compare(library, torch.optim.Adagrad, groups, ["sum"], itemgetter("lr_decay", "eps"), ["adagrad"])


if __name__ == "__main__":
    # Its tensors are too small for threads to help.
    torch.set_num_threads(1)
    run(adam, adamw, sgd, adagrad)
