"""The optimizers over fp32 parameter lists, and AdamW over bf16 ones."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from ..case import Call, Case, Contest
from ..library import Library
from ..lists import LISTS, DeviceList, in_batches

LR, BETA1, BETA2, EPS, WEIGHT_DECAY = 1e-3, 0.9, 0.999, 1e-8, 1e-2
MOMENTUM, ADAGRAD_EPS, LAMB_EPS, LARS_TRUST = 0.9, 1e-10, 1e-6, 0.5
# A first step does not read some of the states.
STEPS_DONE = 9
SMALLEST_MATRIX = 4096

Tensors = list[Tensor]


def adamw_step(
    g: Tensors, p: Tensors, m: Tensors, v: Tensors, step: Tensor, lr: Tensor, decay: float = WEIGHT_DECAY
) -> None:
    torch._foreach_lerp_(m, g, 1 - BETA1)
    torch._foreach_mul_(v, BETA2)
    torch._foreach_addcmul_(v, g, g, 1 - BETA2)
    denominators = torch._foreach_add(torch._foreach_sqrt(torch._foreach_div(v, 1 - BETA2**step)), EPS)
    torch._foreach_mul_(p, 1 - lr * decay)
    torch._foreach_sub_(p, torch._foreach_mul(torch._foreach_div(m, denominators), lr / (1 - BETA1**step)))


class Training:
    """A list for each role, and the scalars of a step. The roles in `halves` are bf16, and `v` is positive."""

    def __init__(self, library: Library, sizes: list[int], roles: str, halves: str = "") -> None:
        self.library = library
        self.lists = [
            DeviceList(library, sizes, role == "v", torch.bfloat16 if role in halves else torch.float32)
            for role in roles
        ]
        self.tensors = [each.tensors for each in self.lists]
        self.steps_done = torch.tensor([STEPS_DONE], device="cuda")
        self.step = torch.tensor(STEPS_DONE + 1.0, device="cuda")
        self.lr = torch.tensor(LR, device="cuda")

    def ours(self, name: str, *others: Tensor) -> Call:
        return partial(
            self.library.call, name, *(each.handle for each in self.lists), self.steps_done, self.lr, *others
        )

    def outputs(self) -> Tensors:
        return [each.joined() for each in self.lists[1:]]

    def contest(self, ours: Call, function: Callable[..., None], *others: Tensor, fused: Call | None = None) -> Contest:
        """`function` takes the lists, the step, the rate and `others`. Without `fused`, it is the eager peer."""
        shared = (self.step, self.lr, *others)

        def expected() -> Tensors:
            wide = [[tensor.double() for tensor in each] for each in self.tensors]
            function(*wide, *(each.double() for each in shared))
            return [torch.cat(each) for each in wide[1:]]

        peers: dict[str, Call] = {
            "PyTorch": fused or partial(function, *self.tensors, *shared),
            "torch.compile": in_batches(function, self.tensors, *shared),
        }
        return Contest(ours, peers, self.outputs, expected)

    def fused_adamw(self, lists: Sequence[Tensors], decay: float = WEIGHT_DECAY) -> None:
        g, p, m, v = lists
        settings = {"beta1": BETA1, "beta2": BETA2, "weight_decay": decay, "eps": EPS}
        torch._fused_adamw_(p, g, m, v, [], [self.step] * len(p), lr=self.lr, amsgrad=False, maximize=False, **settings)


def norms_of(tensors: Tensors) -> Tensor:
    return torch.stack(torch._foreach_norm(tensors))


def adamw(sizes: list[int], library: Library) -> Contest:
    run = Training(library, sizes, "gpmv")
    return run.contest(run.ours("adamw"), adamw_step, fused=partial(run.fused_adamw, run.tensors))


def sgd_step(g: Tensors, p: Tensors, buffer: Tensors, _: Tensor, lr: Tensor) -> None:
    torch._foreach_mul_(buffer, MOMENTUM)
    torch._foreach_add_(buffer, torch._foreach_add(g, p, alpha=WEIGHT_DECAY))
    torch._foreach_sub_(p, torch._foreach_mul(buffer, lr))


def sgd_momentum(sizes: list[int], library: Library) -> Contest:
    run = Training(library, sizes, "gpm")
    g, p, m = run.tensors
    flags = {"nesterov": False, "maximize": False, "is_first_step": False}
    fused = partial(
        torch._fused_sgd_, p, g, m, weight_decay=WEIGHT_DECAY, momentum=MOMENTUM, lr=run.lr, dampening=0, **flags
    )
    return run.contest(run.ours("sgd_momentum"), sgd_step, fused=fused)


def adagrad_step(g: Tensors, p: Tensors, sums: Tensors, _: Tensor, lr: Tensor) -> None:
    torch._foreach_addcmul_(sums, g, g)
    roots = torch._foreach_sqrt(sums)
    torch._foreach_add_(roots, ADAGRAD_EPS)
    torch._foreach_addcdiv_(p, torch._foreach_mul(g, -lr), roots)


def adagrad(sizes: list[int], library: Library) -> Contest:
    run = Training(library, sizes, "gpv")
    return run.contest(run.ours("adagrad"), adagrad_step)


def lamb_step(g: Tensors, p: Tensors, m: Tensors, v: Tensors, step: Tensor, lr: Tensor, grad_norm: Tensor) -> None:
    clipped = torch._foreach_mul(g, (1 / (grad_norm + 1e-6)).clamp(max=1))
    torch._foreach_lerp_(m, clipped, 1 - BETA1)
    torch._foreach_mul_(v, BETA2)
    torch._foreach_addcmul_(v, clipped, clipped, 1 - BETA2)
    roots = torch._foreach_div(v, 1 - BETA2**step)
    torch._foreach_sqrt_(roots)
    torch._foreach_add_(roots, LAMB_EPS)
    updates = torch._foreach_div(m, 1 - BETA1**step)
    torch._foreach_div_(updates, roots)
    torch._foreach_add_(updates, p, alpha=WEIGHT_DECAY)
    p_norms, u_norms = norms_of(p), norms_of(updates)
    rates = lr * torch.where((p_norms != 0) & (u_norms != 0), p_norms / u_norms, 1)
    torch._foreach_mul_(updates, list(rates.unbind()))
    torch._foreach_sub_(p, updates)


def lamb(sizes: list[int], library: Library) -> Contest:
    """All are given the gradients' norm."""
    run = Training(library, sizes, "gpmv")
    grad_norm = norms_of(run.tensors[0]).norm()
    return run.contest(run.ours("lamb", grad_norm), lamb_step, grad_norm)


def lars_step(g: Tensors, p: Tensors, buffer: Tensors, _: Tensor, lr: Tensor) -> None:
    p_norms, g_norms = norms_of(p), norms_of(g)
    ratios = LARS_TRUST * p_norms / (g_norms + WEIGHT_DECAY * p_norms)
    rates = lr * torch.where((p_norms != 0) & (g_norms != 0), ratios, 1)
    ascents = torch._foreach_add(g, p, alpha=WEIGHT_DECAY)
    torch._foreach_mul_(ascents, list(rates.unbind()))
    torch._foreach_mul_(buffer, MOMENTUM)
    torch._foreach_sub_(buffer, ascents)
    torch._foreach_add_(p, buffer)


def lars(sizes: list[int], library: Library) -> Contest:
    run = Training(library, sizes, "gpm")
    return run.contest(run.ours("lars"), lars_step)


def novograd_step(g: Tensors, p: Tensors, m: Tensors, step: Tensor, lr: Tensor, norms: Tensor) -> None:
    norms.copy_((BETA2 * norms**2 + (1 - BETA2) * norms_of(g) ** 2).sqrt())
    sizes = lr / (1 - BETA1**step) / (norms / (1 - BETA2**step).sqrt() + EPS)
    torch._foreach_lerp_(m, g, 1 - BETA1)
    torch._foreach_mul_(p, 1 - lr * WEIGHT_DECAY)
    torch._foreach_sub_(p, torch._foreach_mul(m, list(sizes.unbind())))


def novograd(sizes: list[int], library: Library) -> Contest:
    """For lists of one compiled batch, since all batches would share the norms."""
    run = Training(library, sizes, "gpm")
    norms = torch.ones(len(sizes), device="cuda")
    return run.contest(run.ours("novograd", norms), novograd_step, norms)


def floats_of(tensors: Tensors) -> Tensors:
    return [tensor.float() for tensor in tensors]


def adamw_results(run: Training, lists: Sequence[Tensors], decays: Sequence[float] = ()) -> Tensors:
    """The parameters and the moments after a step in float64. `decays` has one for each tensor."""
    wide = [[tensor.double() for tensor in each] for each in lists]
    for i, tensors in enumerate(zip(*wide, strict=True)):
        g, p, m, v = ([tensor] for tensor in tensors)
        adamw_step(g, p, m, v, run.step.double(), run.lr.double(), decays[i] if decays else WEIGHT_DECAY)
    return [torch.cat(each) for each in wide[1:]]


def master_step(
    g: Tensors, p: Tensors, w: Tensors, m: Tensors, v: Tensors, step: Tensor, lr: Tensor, decay: float
) -> None:
    adamw_step(floats_of(g), w, m, v, step, lr, decay)
    torch._foreach_copy_(p, w)


def adamw_master_groups(sizes: list[int], library: Library) -> Contest:
    """Matrices decay and vectors do not. Peers make a call for each group."""
    run = Training(library, sizes, "gpwmv", halves="gp")
    decays = [WEIGHT_DECAY, 0.0]
    groups = [int(size < SMALLEST_MATRIX) for size in sizes]
    members = [[[t for t, own in zip(each, groups, strict=True) if own == i] for each in run.tensors] for i in (0, 1)]
    wide_grads = [floats_of(lists[0]) for lists in members]
    optimized = torch.compile(master_step, dynamic=False, fullgraph=True)

    def eager() -> None:
        for (g, p, w, m, v), wide, decay in zip(members, wide_grads, decays, strict=True):
            torch._foreach_copy_(wide, g)
            run.fused_adamw([wide, w, m, v], decay)
            torch._foreach_copy_(p, w)

    def compiled() -> None:
        for (g, p, w, m, v), decay in zip(members, decays, strict=True):
            optimized(g, p, w, m, v, run.step, run.lr, decay)

    def expected() -> Tensors:
        results = adamw_results(run, [run.tensors[0], *run.tensors[2:]], [decays[group] for group in groups])
        return [results[0], *results]

    of_groups = torch.tensor([[LR, LR], decays], device="cuda")
    handles = [each.handle for each in run.lists]
    of_tensors = torch.tensor(groups, dtype=torch.int32, device="cuda")
    ours = partial(library.call, "adamw_master_groups", *handles, run.steps_done, *of_groups, of_tensors)
    return Contest(ours, {"PyTorch": eager, "torch.compile": compiled}, run.outputs, expected)


def joined(params: Tensors, remainders: Tensors) -> Tensors:
    pairs = zip(params, remainders, strict=True)
    return [(p.float().view(torch.int32) + r).view(torch.float32) for p, r in pairs]


def upper_half(bits: Tensor) -> Tensor:
    return (bits & -65536).view(torch.float32)


def remainder_step(g: Tensors, p: Tensors, r: Tensors, m: Tensors, v: Tensors, step: Tensor, lr: Tensor) -> None:
    masters = joined(p, r)
    adamw_step(floats_of(g), masters, m, v, step, lr)
    torch._foreach_copy_(p, [upper_half(master.view(torch.int32) + 0x8000) for master in masters])
    torch._foreach_copy_(r, [master.view(torch.int32).to(torch.int16) for master in masters])


def adamw_remainder(sizes: list[int], library: Library) -> Contest:
    run = Training(library, sizes, "gprmv", halves="gpr")
    g, p, stored, m, v = run.tensors
    # A parameter of zero has no negative remainder.
    r = [tensor.view(torch.int16).bitwise_and_(0x7FFF) for tensor in stored]
    return Contest(
        run.ours("adamw_remainder"),
        {"torch.compile": in_batches(remainder_step, [g, p, r, m, v], run.step, run.lr)},
        lambda: [torch.cat(each) for each in (joined(p, r), m, v)],
        lambda: adamw_results(run, [g, joined(p, r), m, v]),
    )


def stochastic_step(g: Tensors, p: Tensors, m: Tensors, v: Tensors, step: Tensor, lr: Tensor) -> None:
    wide_p, wide_m, wide_v = floats_of(p), floats_of(m), floats_of(v)
    adamw_step(floats_of(g), wide_p, wide_m, wide_v, step, lr)
    for stored, wide in zip(p + m + v, wide_p + wide_m + wide_v, strict=True):
        stored.copy_(upper_half(wide.view(torch.int32) + torch.randint_like(wide, 65536, dtype=torch.int32)))


def adamw_stochastic(sizes: list[int], library: Library) -> Contest:
    """All four lists are bf16. PyTorch's fused kernel moves the same bytes, but rounds to nearest."""
    run = Training(library, sizes, "gpmv", halves="gpmv")
    peers: dict[str, Call] = {
        "PyTorch": partial(run.fused_adamw, run.tensors),
        "torch.compile": in_batches(stochastic_step, run.tensors, run.step, run.lr),
    }
    return Contest(run.ours("adamw_stochastic"), peers, run.outputs, lambda: adamw_results(run, run.tensors))


def case(op: Callable[[list[int], Library], Contest], bytes_per_element: int, name: str = "gpt2-124M") -> Case:
    return Case(f"{op.__name__}/{name}", bytes_per_element * sum(LISTS[name]), partial(op, LISTS[name]))


CASES = [
    case(adamw, 28),
    case(adamw, 28, "4000x8192"),
    case(sgd_momentum, 20),
    case(sgd_momentum, 20, "4000x8192"),
    case(adagrad, 20),
    case(lamb, 40),
    case(lars, 28),
    case(novograd, 24),
    case(adamw_master_groups, 28),
    case(adamw_remainder, 26),
    case(adamw_stochastic, 14),
]
