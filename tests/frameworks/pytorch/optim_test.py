"""The optimizers' steps."""

import pytest
import torch
from fusedops_torch import optim
from fusedops_torch.optim import _base

from .optim_pair import MOMENTUM, STATEFUL, Pair, assert_close, copies, parameters

each_optimizer = pytest.mark.parametrize("name", STATEFUL)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("AdamW", {"lr": 1e-3}),
        ("AdamW", {"lr": 0.02, "betas": (0.8, 0.9), "eps": 0.01, "weight_decay": 0.3, "maximize": True}),
        ("SGD", {"lr": 0.05, "weight_decay": 0.1, "maximize": True}),
        ("SGD", MOMENTUM),
        ("SGD", {"lr": 0.01, "momentum": 0.8, "nesterov": True}),
    ],
)
def test_follows_pytorch(device, name, options):
    pair = Pair(name, parameters(device), **options)
    pair.step(40)
    pair.assert_agree()


@each_optimizer
def test_more_tensors_than_one_upload_and_more_elements_than_one_block(device, name):
    long = 5_000_001 if device.type == "cuda" else 8200
    pair = Pair(name, parameters(device, [(long,), *[(index % 3,) for index in range(170)]]))
    pair.step(2)
    pair.assert_agree()


@pytest.mark.parametrize(
    "options", [{}, {"weight_decay": 0.0}, {"weight_decay": 0.0, "always_adapt": True, "maximize": True}]
)
def test_lamb_follows_its_formula(device, options):
    settings = {"lr": 0.02, "betas": (0.8, 0.95), "eps": 1e-3, "weight_decay": 0.1, **options}
    params = [*parameters(device), torch.zeros(4, device=device, requires_grad=True)]
    lamb = optim.LAMB(params, **settings)
    exact = [param.detach().double() for param in params]
    states = [{"step": 0, "exp_avg": torch.zeros_like(p), "exp_avg_sq": torch.zeros_like(p)} for p in exact]
    beta1, beta2 = settings["betas"]
    for step in range(25):
        for index, (param, p, state) in enumerate(zip(params, exact, states, strict=True)):
            param.grad = None if (index, step % 4) == (3, 1) else torch.randn_like(param)
            if param.grad is None:
                continue
            g = param.grad.double() * (-1 if settings.get("maximize") else 1)
            t = state["step"] = state["step"] + 1
            m = state["exp_avg"] = beta1 * state["exp_avg"] + (1 - beta1) * g
            v = state["exp_avg_sq"] = beta2 * state["exp_avg_sq"] + (1 - beta2) * g * g
            u = m / (1 - beta1**t) / ((v / (1 - beta2**t)).sqrt() + settings["eps"]) + settings["weight_decay"] * p
            adapts = (settings["weight_decay"] or settings.get("always_adapt")) and p.norm() > 0 and u.norm() > 0
            p -= settings["lr"] * (p.norm() / u.norm() if adapts else 1) * u
        lamb.step()
    assert_close(params, [p.float() for p in exact])
    for index, state in enumerate(states):
        assert_close(lamb.state_dict()["state"][index], {k: torch.as_tensor(v).float() for k, v in state.items()})


@each_optimizer
def test_groups_and_a_schedule_of_rate_and_momentum(device, name):
    def groups(params):
        return [{"params": params[:1], "weight_decay": 0.0, "maximize": True}, {"params": params[1:3]}]

    pair = Pair(name, parameters(device), groups)
    pair.step(3)
    pair.ours.add_param_group({"params": pair.params[3], "lr": 0.1})
    pair.theirs.add_param_group({"params": pair.twins[3], "lr": 0.1})
    cycles = [torch.optim.lr_scheduler.OneCycleLR(each, [0.01, 0.03, 0.1], 12) for each in (pair.ours, pair.theirs)]
    for _ in range(10):
        pair.step()
        for cycle in cycles:
            cycle.step()
    pair.assert_agree()


def test_momentum_that_comes_and_goes(device):
    pair = Pair("SGD", parameters(device))
    for momentum in (0, 0.9, 0, 0.5):
        pair.ours.param_groups[0]["momentum"] = pair.theirs.param_groups[0]["momentum"] = momentum
        pair.step(2)
        pair.assert_agree()


@each_optimizer
@pytest.mark.parametrize(("dtype", "on_device"), [(torch.float32, True), (torch.float64, True), (torch.float32, False)])
def test_a_tensor_as_the_rate(device, name, dtype, on_device):
    pair = Pair(name, parameters(device))
    rate = pair.ours.param_groups[0]["lr"] = torch.zeros((), dtype=dtype, device=device if on_device else "cpu")
    for value in (0.1, 0.02, 0.3):
        rate.fill_(value)
        pair.theirs.param_groups[0]["lr"] = value
        pair.step()
    pair.assert_agree()


@pytest.mark.parametrize(("name", "options"), [*STATEFUL.items(), ("SGD", {"lr": 0.1})])
def test_each_parameter_counts_its_own_steps(device, name, options):
    pair = Pair(name, parameters(device, [(3,)] * 5), **options)
    for resting in [(4,), (4,), (0, 4), (0, 1, 2, 3, 4), (1, 2), (), (0, 3), (2,), (), (0, 3)]:
        pair.step(resting=resting)
        pair.assert_agree()


def test_only_empty_parameters(device):
    pair = Pair("AdamW", parameters(device, [(0,), (2, 0)]))
    pair.step(2)
    pair.assert_agree()


def test_parameters_and_states_that_move(device):
    pair = Pair("AdamW", parameters(device))
    pair.step(2)
    pair.params[0].data = pair.params[0].data.t().contiguous().t()
    pair.step()
    for state in pair.ours.state.values():
        state.update({name: value.clone() for name, value in state.items()})
    pair.step()
    del pair.ours.state[pair.params[3]], pair.theirs.state[pair.twins[3]]
    pair.step(2)
    pair.assert_agree()


@each_optimizer
def test_any_layout_of_parameters_and_gradients(device, name):
    wide = torch.randn(6, 10, device=device)
    gaps = wide[:, ::2].clone()
    image = torch.randn(2, 3, 4, 5, device=device)
    unaligned = torch.randn(12, device=device)[1:]
    params = [image.to(memory_format=torch.channels_last), image, wide[:, 1::2], wide.clone().t(), unaligned]
    pair = Pair(name, [param.requires_grad_() for param in params])
    for rearrange in (
        torch.clone,
        torch.Tensor.contiguous,
        lambda grad: grad.transpose(0, -1).contiguous().transpose(0, -1),
        lambda grad: torch.stack([grad, grad], -1)[..., 0],
        lambda grad: grad[:1].expand_as(grad),
    ):
        for param, twin in zip(pair.params, pair.twins, strict=True):
            param.grad = rearrange(torch.randn_like(param))
            twin.grad = torch.empty_like(twin).copy_(param.grad)
        pair.ours.step()
        pair.theirs.step()
        pair.assert_agree()
    assert torch.equal(wide[:, ::2], gaps)


def test_a_gradient_that_is_negated_lazily(device):
    """PyTorch leaves its memory as it is, and sets a flag."""
    pair = Pair("AdamW", parameters(device, [(), ()]))
    pair.step()
    for optimizer, params in ((pair.ours, pair.params), (pair.theirs, pair.twins)):
        optimizer.zero_grad()
        (torch.complex(*params).conj() * (1 + 3j)).real.backward()
    pair.twins[1].grad = pair.twins[1].grad.resolve_neg()
    assert pair.params[1].grad.is_neg()
    pair.ours.step()
    pair.theirs.step()
    pair.assert_agree()


def test_mixed_dtypes(device):
    """A 16-bit step is the float32 step from the same values, rounded once."""
    params = [*parameters(device, [(40,)], torch.bfloat16), *parameters(device, [(3,), (7,)])]
    params[2].grad_dtype = torch.bfloat16
    ours = optim.AdamW(params, lr=0.1)
    twins = [param.detach().float().clone() for param in params]
    theirs = torch.optim.AdamW(twins, lr=0.1)
    for _ in range(5):
        for param, twin in zip(params, twins, strict=True):
            param.grad = torch.randn_like(param, dtype=param.grad_dtype)
            twin.grad = param.grad.float()
        ours.step()
        theirs.step()
        assert_close(params[1:], twins[1:])
        rounded = [(params[0], twins[0])]
        rounded += [(ours.state[params[0]][key], theirs.state[twins[0]][key]) for key in ("exp_avg", "exp_avg_sq")]
        for got, exact in rounded:
            assert got.dtype == torch.bfloat16
            torch.testing.assert_close(got.float(), exact, rtol=2**-8, atol=1e-6)
            exact.copy_(got.detach())


def test_a_closure_with_gradients_that_autograd_allocates(device):
    pair = Pair("AdamW", parameters(device))
    kept: list[torch.Tensor] = []  # so that no gradient gets the address of an earlier one

    def step(optimizer, params):
        def closure():
            kept.extend(param.grad for param in params)
            optimizer.zero_grad(set_to_none=True)
            loss = sum((param - 3).square().sum() for param in params)
            loss.backward()
            return loss

        with torch.no_grad():
            return optimizer.step(closure)

    for _ in range(5):
        assert_close(step(pair.ours, pair.params), step(pair.theirs, pair.twins))
    pair.assert_agree()


def test_autograd_notices_a_step_between_forward_and_backward(device):
    pair = Pair("AdamW", parameters(device))
    pair.step()
    for tensor in (pair.params[0], pair.ours.state[pair.params[0]]["exp_avg"]):
        loss = (tensor * pair.twins[0]).sum()
        pair.ours.step()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@each_optimizer
@pytest.mark.parametrize("unscales_first", [False, True])
def test_grad_scaler_unscales_and_skips(device, name, unscales_first):
    pair = Pair(name, parameters(device, [(5, 7), (3,)]))
    scalers = [torch.amp.GradScaler(device.type, init_scale=64.0, growth_interval=2) for _ in range(2)]
    for step in range(7):
        factors = [torch.randn_like(param) for param in pair.params]
        if step in (0, 4):
            factors[1][2] = torch.inf
        for scaler, optimizer, params in zip(scalers, (pair.ours, pair.theirs), (pair.params, pair.twins), strict=True):
            optimizer.zero_grad()
            scaler.scale(sum((p * factor).sum() for p, factor in zip(params, factors, strict=True))).backward()
            if unscales_first:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
        assert scalers[0].get_scale() == scalers[1].get_scale()
        # As PyTorch's fused AdamW does, ours has states of zeros after a skipped first step.
        if step > 0 or name == "SGD":
            pair.assert_agree()


def test_a_step_inside_a_compiled_function(device):
    pair = Pair("AdamW", parameters(device))

    @torch.compile(backend="eager")
    def step_between_sums(param):
        before = param.sum()
        pair.ours.step()
        return param.sum() - before

    for _ in range(3):
        pair.draw_gradients()
        before = pair.twins[0].sum()
        pair.theirs.step()
        torch.testing.assert_close(step_between_sums(pair.params[0]), pair.twins[0].sum() - before, rtol=0, atol=1e-4)
    pair.assert_agree()


def with_gradient(param, grad=None):
    param.grad = torch.ones_like(param) if grad is None else grad
    return param


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda x: with_gradient(x.double()), TypeError, "parameter is float64"),
        (lambda x: with_gradient(x.to(torch.complex64)), TypeError, "parameter is complex64"),
        (lambda x: with_gradient(x, x.to_sparse()), TypeError, "gradient has the layout torch.sparse_coo"),
        (lambda x: with_gradient(x.to_sparse(), x.to_sparse()), TypeError, "parameter has the layout"),
        (lambda x: with_gradient(x.to("meta")), ValueError, "is on meta"),
        (lambda x: with_gradient(x[:1].expand(3, 2)), ValueError, "elements that share memory"),
    ],
)
def test_a_refused_tensor_changes_nothing(device, make, error, message):
    good = [with_gradient(param) for param in parameters(device)]
    before = copies(good)
    adamw = optim.AdamW([{"params": good}, {"params": make(torch.ones(3, 2, device=device))}])
    with pytest.raises(error, match=message):
        adamw.step()
    assert all(map(torch.equal, good, before))
    assert not adamw.state


def overlap(pair):
    pair.params[3].data = pair.params[2].data


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda pair: pair.ours.param_groups[1].update(lr=-1), ValueError, "lr is -1"),
        (lambda pair: pair.ours.param_groups[1]["params"].append(pair.params[3]), ValueError, "listed twice"),
        (lambda pair: with_gradient(pair.params[3], pair.params[3].grad.to_sparse()), TypeError, "sparse"),
        (lambda pair: pair.ours.state[pair.params[3]].pop("exp_avg"), ValueError, "exp_avg is missing"),
        (lambda pair: pair.ours.state[pair.params[3]].update(exp_avg=pair.params[3][:1]), ValueError, r"\(1,\)"),
        (lambda pair: pair.ours.state[pair.params[3]].update(step=-1), ValueError, "no count"),
        (overlap, RuntimeError, "overlaps"),
    ],
)
def test_a_mistake_in_a_later_group_and_step_changes_nothing(device, spoil, error, message):
    pair = Pair(
        "AdamW", parameters(device, [(4,)] * 4), lambda params: [{"params": params[:2]}, {"params": params[2:]}]
    )
    pair.step(2)
    spoil(pair)
    before = copies(pair.params)
    with pytest.raises(error, match=message):
        pair.ours.step()
    assert all(map(torch.equal, pair.params, before))
    assert pair.ours.state[pair.params[0]]["step"] == 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("AdamW", {"amsgrad": True}, "amsgrad=True"),
        ("AdamW", {"differentiable": True}, "differentiable=True"),
        ("AdamW", {"lr": float("nan")}, "lr is nan"),
        ("AdamW", {"lr": torch.ones(2)}, "one element"),
        ("LAMB", {"betas": (0.9, 1.0)}, r"betas\[1\] is 1"),
        ("LAMB", {"eps": -1.0}, "eps is -1"),
        ("SGD", {"nesterov": True, "momentum": 0.9, "dampening": 0.5}, "nesterov needs"),
        ("SGD", {"dampening": 2}, "dampening is 2"),
    ],
)
def test_bad_options(device, name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(optim, name)(parameters(device), **options)
    with pytest.raises(ValueError, match=message):
        getattr(optim, name)([{"params": parameters(device), **options}])


def test_what_a_graph_cannot_replay_is_refused(device, monkeypatch):
    """Only the answer to whether a capture is on is faked, so this also runs on the CPU."""
    pair = Pair("AdamW", parameters(device))

    def step_as_captured():
        with monkeypatch.context() as patch:
            patch.setattr(_base, "capturing_device", lambda: pair.params[0].device)
            pair.ours.step()
        pair.theirs.step()

    pair.draw_gradients()
    with pytest.raises(ValueError, match="before capturing"):
        step_as_captured()
    pair.step()
    pair.draw_gradients(resting=(0,))
    with pytest.raises(ValueError, match="before capturing"):
        step_as_captured()
    pair.draw_gradients()
    step_as_captured()
    with pytest.raises(ValueError, match="a CUDA graph counts"):
        pair.step(resting=(0,))
    pair.ours.load_state_dict(pair.ours.state_dict())
    pair.step(resting=(0,))
    pair.assert_agree()
