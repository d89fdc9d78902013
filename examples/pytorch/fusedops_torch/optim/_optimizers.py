"""The optimizers' arguments. `foreach`, `capturable` and `fused` change nothing here, but go into the state dict."""

from collections.abc import Iterable
from typing import Any

from .._loader.ops.checks import Checks
from ._base import FusedOptimizer, check_number
from ._cohort import Settings
from ._lists import Number
from ._roster import Group, Names

MOMENTS = ("exp_avg", "exp_avg_sq")


def refuse(check: Checks, group: Group, *options: str) -> None:
    for option in options:
        check.require(not group.get(option), f"{option}=True is not supported")


def adam_numbers(check: Checks, group: Group) -> tuple[Number, ...]:
    refuse(check, group, "amsgrad", "differentiable")
    beta1, beta2 = group["betas"]
    for name in ("lr", "eps", "weight_decay"):
        check_number(check, name, group[name])
    check_number(check, "betas[0]", beta1, below=1)
    check_number(check, "betas[1]", beta2, below=1)
    return (group["lr"], beta1, beta2, group["eps"], group["weight_decay"])


class AdamW(FusedOptimizer):
    """`torch.optim.AdamW` without AMSGrad. Each of the two loads the other's state dict."""

    _rule = "adamw"
    _all_names = MOMENTS
    _required_keys = ("lr", "betas", "eps", "weight_decay")

    def __init__(
        self,
        params: Iterable[Any],
        lr: Number = 1e-3,
        betas: tuple[Number, Number] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        rule = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        variant = {"foreach": foreach, "capturable": capturable, "differentiable": differentiable, "fused": fused}
        super().__init__(params, {**rule, "maximize": maximize, **variant, "decoupled_weight_decay": True})

    def _completed(self, saved: Group) -> Group:
        """As in PyTorch, a state dict of Adam's continues with decoupled decay."""
        return {**super()._completed(saved), "decoupled_weight_decay": True}

    def _settings_of(self, group: Group) -> Settings:
        check = Checks(self._rule)
        check.require(group["decoupled_weight_decay"], "decoupled_weight_decay=False is not supported")
        return Settings(adam_numbers(check, group), group["maximize"])


class LAMB(FusedOptimizer):
    """AdamW's update u, scaled for each tensor by |p| / |u|. Its state is AdamW's.

    The ratio is 1 where a norm is 0, and in a group without weight decay unless `always_adapt` is set.
    """

    _rule = "lamb"
    _all_names = MOMENTS
    _required_keys = ("lr", "betas", "eps", "weight_decay")

    def __init__(
        self,
        params: Iterable[Any],
        lr: Number = 1e-3,
        betas: tuple[Number, Number] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 1e-2,
        *,
        always_adapt: bool = False,
        maximize: bool = False,
    ) -> None:
        rule = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**rule, "always_adapt": always_adapt, "maximize": maximize})

    def _settings_of(self, group: Group) -> Settings:
        return Settings(adam_numbers(Checks(self._rule), group), group["maximize"], group["always_adapt"])


class SGD(FusedOptimizer):
    """`torch.optim.SGD` for dense gradients. Each of the two loads the other's state dict."""

    _rule = "sgd"
    _all_names = ("momentum_buffer",)
    _required_keys = ("lr", "momentum", "dampening", "weight_decay")
    # Only the first step differs from the others.
    _implied_count = 1

    def __init__(
        self,
        params: Iterable[Any],
        lr: Number = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: Number = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        rule = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        variant = {"foreach": foreach, "differentiable": differentiable, "fused": fused}
        has_pure_momentum = momentum > 0 and dampening == 0
        Checks(self._rule).require(has_pure_momentum or not nesterov, "nesterov needs a momentum and no dampening")
        super().__init__(params, {**rule, "nesterov": nesterov, "maximize": maximize, **variant})

    def _names_in(self, group: Group) -> Names:
        return self._all_names if group["momentum"] != 0 else ()

    def _settings_of(self, group: Group) -> Settings:
        check = Checks(self._rule)
        refuse(check, group, "differentiable")
        for name in ("lr", "momentum", "weight_decay"):
            check_number(check, name, group[name])
        momentum, dampening = float(group["momentum"]), float(group["dampening"])
        check.require(0 <= dampening <= 1, f"dampening is {dampening}, it must be in [0, 1]")
        # A group or a schedule may set the momentum to 0, and PyTorch then takes plain steps.
        nesterov = bool(group["nesterov"] and momentum)
        check.require(not (nesterov and dampening), "nesterov needs a momentum and no dampening")
        return Settings((group["lr"], momentum, dampening, group["weight_decay"]), group["maximize"], nesterov)
