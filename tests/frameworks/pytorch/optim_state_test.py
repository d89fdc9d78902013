"""The optimizers' state dicts, copies and pickles."""

import copy
import io
import pickle

import pytest
import torch
from fusedops_torch import optim

from .optim_pair import STATEFUL, Pair, assert_close, copies, on_cpu, parameters

each_optimizer = pytest.mark.parametrize("name", STATEFUL)


def through_a_file(state_dict):
    file = io.BytesIO()
    torch.save(state_dict, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def assert_same(states, expected):
    torch.testing.assert_close(on_cpu(states), on_cpu(expected), rtol=0, atol=0)


@each_optimizer
def test_the_format_is_pytorchs(device, name):
    pair = Pair(name, parameters(device), lambda params: [(f"p{i}", param) for i, param in enumerate(params)])
    seen = []
    pair.ours.register_state_dict_post_hook(lambda _, state_dict: seen.append(state_dict["state"]))
    pair.step(2, resting=(1,))
    ours, theirs = pair.ours.state_dict(), pair.theirs.state_dict()
    assert ours["param_groups"] == theirs["param_groups"]
    assert_close(ours["state"], theirs["state"])  # which compares keys, shapes, dtypes and devices too
    assert_close(seen, [theirs["state"]])


@pytest.mark.parametrize(
    ("name", "variant"),
    [*((name, variant) for name in STATEFUL for variant in ("", "foreach", "fused")), ("AdamW", "capturable")],
)
def test_swapping_states_in_the_middle_of_a_run(device, name, variant):
    if variant == "capturable" and device.type == "cpu":
        pytest.skip("PyTorch's capturable AdamW needs a GPU")
    shapes = [(5, 7), (1,), (9,), (33,)]
    options = {**STATEFUL[name], **({variant: True} if variant else {})}
    pair = Pair(name, parameters(device, shapes), **options)
    undisturbed = copies(pair.params)
    reference = getattr(torch.optim, name)(undisturbed, **STATEFUL[name])
    # PyTorch's fused SGD cannot start some buffers later than others.
    late = () if (name, variant) == ("SGD", "fused") else (3,)
    for resting in (late, (0, *late), (), (1,)):
        for _ in range(3):
            pair.step(resting=resting)
            for param, source in zip(undisturbed, pair.params, strict=True):
                param.grad = source.grad
            reference.step()
        ours, theirs = through_a_file(pair.ours.state_dict()), through_a_file(pair.theirs.state_dict())
        pair.ours = getattr(optim, name)(pair.params, lr=9.0)
        pair.theirs = getattr(torch.optim, name)(pair.twins, lr=9.0)
        pair.ours.load_state_dict(theirs)
        pair.theirs.load_state_dict(ours)
        pair.assert_agree()
    assert_close(pair.params, undisturbed)


@each_optimizer
def test_loading_shares_nothing_with_its_source(device, name):
    pair = Pair(name, parameters(device))
    pair.step(2)
    source = pair.theirs.state_dict()
    before = copy.deepcopy(source)
    pair.ours.load_state_dict(source)
    pair.ours.step()
    pair.ours.param_groups[0]["lr"] = 7.0
    assert_same(source["state"], before["state"])
    assert source["param_groups"] == before["param_groups"]
    pair.theirs.step()
    pair.assert_agree()


def test_pytorch_can_count_on_from_a_state_dict_that_was_never_saved(device):
    pair = Pair("AdamW", parameters(device))
    pair.step(2)
    pair.theirs.load_state_dict(pair.ours.state_dict())
    pair.theirs.step()
    assert [state["step"] for state in pair.theirs.state.values()] == [3] * 4
    assert [state["step"] for state in pair.ours.state.values()] == [2] * 4


def test_an_old_state_dict_in_another_layout_dtype_and_place(device):
    image = torch.randn(2, 3, 4, 5, device=device).to(memory_format=torch.channels_last)
    pair = Pair("AdamW", [image.requires_grad_()])
    pair.step(2)
    saved = pair.theirs.state_dict()
    moments = {name: saved["state"][0][name].cpu().double().contiguous() for name in ("exp_avg", "exp_avg_sq")}
    group = {key: saved["param_groups"][0][key] for key in ("params", "lr", "betas", "eps", "weight_decay")}
    pair.ours = optim.AdamW(pair.params)
    pair.ours.load_state_dict({"state": {0: {"step": 2, **moments}}, "param_groups": [group]})
    pair.step(2)
    pair.assert_agree()


def test_a_momentum_buffer_of_none_starts_anew(device):
    pair = Pair("SGD", parameters(device))
    pair.step(2)
    pair.theirs.state[pair.twins[0]]["momentum_buffer"] = None
    pair.ours.load_state_dict(pair.theirs.state_dict())
    pair.step(2)
    pair.assert_agree()


def stepped(kind, params, **options):
    for param in params:
        param.grad = torch.ones_like(param)
    optimizer = kind(params, **options)
    optimizer.step()
    return optimizer


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda params: stepped(torch.optim.AdamW, params, amsgrad=True), "amsgrad=True is not supported"),
        (lambda params: stepped(torch.optim.SGD, params, momentum=0.9), "another optimizer's"),
        (lambda params: stepped(torch.optim.AdamW, params[:2]), r"have \[2\] parameters"),
        (lambda params: stepped(torch.optim.AdamW, params[::-1]), r"exp_avg is torch.float32 \(33,\)"),
    ],
)
def test_a_refused_state_dict_changes_nothing(device, source, message):
    pair = Pair("AdamW", parameters(device))
    pair.step(2)
    with pytest.raises(ValueError, match=message):
        pair.ours.load_state_dict(source(parameters(device)).state_dict())
    pair.step()
    pair.assert_agree()


def reloaded(optimizer):
    fresh = type(optimizer)(copies(optimizer.param_groups[0]["params"]))
    fresh.load_state_dict(through_a_file(optimizer.state_dict()))
    return fresh


@pytest.mark.parametrize(("name", "options"), [*STATEFUL.items(), ("LAMB", {"weight_decay": 0, "always_adapt": True})])
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda optimizer: pickle.loads(pickle.dumps(optimizer)), reloaded]
)
def test_a_duplicate_goes_on_alone_with_the_same_bits(device, name, options, duplicate):
    params = parameters(device)
    original = stepped(getattr(optim, name), params, **options)
    params[0].grad = None
    original.step()
    second = duplicate(original)
    twins = second.param_groups[0]["params"]
    for _ in range(3):
        for param, twin in zip(params, twins, strict=True):
            param.grad = twin.grad = torch.randn_like(param)
        original.step()
        second.step()
    assert all(map(torch.equal, params, twins))
    assert_same(second.state_dict()["state"], original.state_dict()["state"])
