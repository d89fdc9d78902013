import fusedops_torch as fo
import pytest
import torch

from .compare import BF16, F16, F32, assert_same_bits, leaf, values_and_gradients
from .scenarios import SCENARIOS


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_one_graph_serves_all_lengths(device, scenario):
    function, inputs = scenario(device, 5)
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same_bits(values_and_gradients(compiled, inputs), values_and_gradients(function, inputs))
    _, inputs = scenario(device, 13)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_bits(values_and_gradients(compiled, inputs), values_and_gradients(function, inputs))


def test_a_quantized_tensor_passes_between_graphs(device):
    def layer(wrap):
        first, second = wrap(lambda x: fo.swiglu(x, scaling="block_1x128")), wrap(lambda q, w: fo.fp8_linear(q, w))
        return lambda x, weight: second(first(x), weight)

    inputs = leaf(device, BF16, 3, 32), leaf(device, F32, 8, 16)
    compiled = layer(torch.compile(fullgraph=True, backend="aot_eager"))
    assert_same_bits(values_and_gradients(compiled, inputs), values_and_gradients(layer(lambda f: f), inputs))


def test_dropout_under_autocast(device):
    slopes = torch.ones(1, device=device)

    def function(x, bias):
        with torch.autocast(device.type, F16):
            return fo.attention(x, x, x, bias=bias, alibi_slopes=slopes, soft_cap=2.0, dropout=0.5)

    inputs = leaf(device, F32, 1, 6, 1, 8), leaf(device, F32, 6)
    results = []
    for each in (function, torch.compile(function, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(1)
        results.append(values_and_gradients(each, inputs))
    torch.testing.assert_close(*results)


def test_inductor(device):
    norm = fo.LayerNorm(24, device=device)

    def function(x, residual, up):
        y, total = fo.layer_norm(x, norm.weight, residual=residual, scaling="block_1x128")
        return fo.swiglu(fo.fp8_linear(y, up)), total

    inputs = leaf(device, BF16, 5, 24), leaf(device, BF16, 5, 24), leaf(device, F32, 32, 24)
    # Finding the CPU's vector instructions compiles programs for many seconds, and this graph needs none.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False}):
        actual = values_and_gradients(torch.compile(function, fullgraph=True), inputs)
    assert_same_bits(actual, values_and_gradients(function, inputs))
