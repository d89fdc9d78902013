"""The optimizers with streams, graphs and several GPUs."""

import pytest
import torch
from fusedops_torch import optim
from fusedops_torch._loader.targets import BuildError

from .optim_pair import STATEFUL, Pair, copies, parameters

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
each_form = pytest.mark.parametrize(("name", "options"), [*STATEFUL.items(), ("SGD", {}), ("LAMB", {})])


@each_form
def test_replays_and_eager_steps_mix(device, name, options):
    params = [*parameters(device), torch.randn(4, 6, device=device)[:, ::2].requires_grad_()]
    twins = copies(params)
    rate = torch.tensor(0.01, device=device)
    graphed, eager = (getattr(optim, name)(each, **{**options, "lr": rate}) for each in (params, twins))
    static = [torch.zeros_like(param) for param in params]

    def give(grads):
        for param, twin, grad in zip(params, twins, grads, strict=True):
            param.grad, twin.grad = grad, grad.clone()

    give(static)
    graphed.step()
    eager.step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        graphed.step()
    for step in range(9):
        rate.mul_(1.2)
        if step % 3 == 1:
            give([torch.randn_like(grad) for grad in static])
            graphed.step()
        else:
            give([grad.normal_() for grad in static])
            graph.replay()
        eager.step()
    assert all(map(torch.equal, params, twins))
    torch.testing.assert_close(graphed.state_dict()["state"], eager.state_dict()["state"], rtol=0, atol=0)


def test_a_graph_of_backward_and_step(device):
    pair = Pair("AdamW", parameters(device, [(5, 7), (33,)]))

    def train(optimizer, params):
        optimizer.zero_grad(set_to_none=True)
        sum((param - 5).square().sum() for param in params).backward()
        optimizer.step()

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        train(pair.ours, pair.params)
    with torch.cuda.graph(graph, stream=stream):
        train(pair.ours, pair.params)
    for _ in range(5):
        graph.replay()
    for _ in range(6):
        train(pair.theirs, pair.twins)
    pair.assert_agree()


@each_form
def test_no_step_makes_pytorch_wait(device, name, options):
    params = parameters(device)
    optimizer = getattr(optim, name)(params, **{**options, "lr": torch.tensor(0.1, device=device)})
    before = copies(params)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for first in (0, 1, 0, 2):
            optimizer.zero_grad()
            for param in params[first:]:
                param.grad = torch.ones_like(param)
            optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (params[0] != before[0]).all()


def test_a_step_is_queued_on_the_current_stream(device):
    pair = Pair("AdamW", parameters(device))
    pair.step()
    pair.draw_gradients()
    for param in pair.params:
        param.grad.zero_()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)  # a step on another stream would overtake the copies
        for param, twin in zip(pair.params, pair.twins, strict=True):
            param.grad.copy_(twin.grad)
        pair.ours.step()
    torch.cuda.synchronize()
    pair.theirs.step()
    pair.assert_agree()


def test_parameters_on_a_gpu_and_on_the_cpu(device):
    pair = Pair("AdamW", [*parameters(device), *parameters("cpu")])
    try:
        pair.step(3)
    except BuildError as error:
        if "need Boost.Context" not in str(error):
            raise
        pytest.skip("CPU tensors need Boost.Context")
    pair.assert_agree()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_parameters_on_two_gpus():
    pair = Pair("AdamW", [*parameters("cuda:1"), *parameters("cuda:0")])
    pair.step(3)
    pair.assert_agree()
    assert torch.cuda.current_device() == 0
