import fusedops_torch as fo
import pytest
import torch

from .compare import F16, F32, assert_same_bits, leaf, values_and_gradients
from .scenarios import SCENARIOS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def captured(step):
    """Returns the graph, and the tensors that it writes. A first run compiles and loads the kernels."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = step()
    return graph, results


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_graph_replays_both_passes_on_new_values(device, scenario):
    function, inputs = scenario(device, 5)
    graph, results = captured(lambda: values_and_gradients(function, inputs))
    for each in inputs:
        each.detach().normal_()
    graph.replay()
    assert_same_bits(results, values_and_gradients(function, inputs))


def test_each_replay_draws_another_dropout(device):
    x, bias = leaf(device, F16, 1, 16, 1, 8).detach(), torch.zeros(16, device=device)
    slopes = torch.zeros(1, device=device)
    graph, out = captured(lambda: fo.attention(x, x, x, bias=bias, alibi_slopes=slopes, soft_cap=2.0, dropout=0.5))
    graph.replay()
    first = out.clone()
    graph.replay()
    assert out.isfinite().all() and not torch.equal(out, first)


def test_kernels_wait_for_the_current_stream(device):
    source = leaf(device, F16, 64, 256).detach()
    expected, x = fo.rms_norm(source), torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would run now, and read zeros
        y = fo.rms_norm(x.copy_(source))
    torch.cuda.synchronize()
    assert_same_bits(y, expected)


def test_a_weight_on_the_cpu_is_refused(device):
    with pytest.raises(ValueError, match="weight is on cpu, but x is on cuda"):
        fo.rms_norm(leaf(device, F16, 2, 8), leaf("cpu", F32, 8))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_tensors_on_a_device_that_is_not_current():
    x = leaf("cpu", F16, 3, 8)
    here, there = (values_and_gradients(fo.rms_norm, [x.to(f"cuda:{index}")]) for index in (0, 1))
    assert torch.cuda.current_device() == 0
    assert_same_bits([each.cpu() for each in there], [each.cpu() for each in here])
