"""One of our optimizers beside PyTorch's, on equal parameters and gradients."""

import torch
from fusedops_torch import optim

SHAPES = [(5, 7), (), (0, 3), (33,)]
MOMENTUM = {"lr": 0.05, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}
#: The options with which each optimizer's every state matters.
STATEFUL = {"AdamW": {"lr": 0.01, "weight_decay": 0.1}, "SGD": MOMENTUM}


def parameters(device, shapes=SHAPES, dtype=torch.float32):
    return [torch.randn(shape, device=device, dtype=dtype).requires_grad_() for shape in shapes]


def copies(params):
    return [param.detach().clone().requires_grad_() for param in params]


def assert_close(ours, theirs):
    """A few dozen steps of float32 arithmetic in another order. One wrong step is off by 1e-3 or more."""
    torch.testing.assert_close(ours, theirs, rtol=2e-5, atol=2e-6)


class Pair:
    def __init__(self, name, params, groups=list, **options):
        """`groups` turns a list of parameters into what the optimizers take."""
        options = options or STATEFUL[name]
        self.params, self.twins = params, copies(params)
        self.ours = getattr(optim, name)(groups(self.params), **options)
        self.theirs = getattr(torch.optim, name)(groups(self.twins), **options)

    def draw_gradients(self, resting=()):
        for index, (param, twin) in enumerate(zip(self.params, self.twins, strict=True)):
            param.grad = None if index in resting else torch.randn_like(param)
            twin.grad = None if index in resting else torch.empty_like(twin).copy_(param.grad)

    def step(self, count=1, resting=()):
        for _ in range(count):
            self.draw_gradients(resting)
            self.ours.step()
            self.theirs.step()

    def assert_agree(self):
        assert_close(self.params, self.twins)
        ours, theirs = (on_cpu(each.state_dict()["state"]) for each in (self.ours, self.theirs))
        assert_close(ours, theirs)


def on_cpu(states):
    """PyTorch's variants differ in where they keep `step`."""
    return {key: {name: value.cpu() for name, value in state.items()} for key, state in states.items()}
