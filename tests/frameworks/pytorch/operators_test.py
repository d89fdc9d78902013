"""What PyTorch expects of any operator."""

import functools
import importlib.util
import subprocess
import sys
from pathlib import Path

import fusedops_torch as fo
import pytest
import torch
from fusedops_torch._catalogue import CATALOGUE
from fusedops_torch._kernels import describe
from fusedops_torch._loader.calls import OPS
from fusedops_torch._loader.precompile import Request, jobs_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from .compare import BF16, F16, F32, assert_same_bits, leaf, values_and_gradients
from .scenarios import SCENARIOS, rows

each_scenario = pytest.mark.parametrize("scenario", SCENARIOS)


class Recorder(TorchDispatchMode):
    """Keeps the name and the arguments of each call of the package's operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "fusedops_torch":
            self.calls.append((operator.name().partition("::")[2], arguments))
        return operator(*arguments, **keywords or {})


@functools.cache
def calls_on(device):
    with Recorder() as recorder:
        for scenario in SCENARIOS:
            values_and_gradients(*scenario(device, 5))
    return recorder.calls


#: How many of an operator's first arguments may have a gradient. The others here have no derivative.
DIFFERENTIABLE = {
    **dict.fromkeys(["quantize", "cross_entropy", "moe_router", "moe_permute"], 1),
    **dict.fromkeys(["activate", "gated", "softmax", "rope", "linear_cross_entropy", "grouped_gemm"], 2),
    **dict.fromkeys(["norm", "attention", "moe_unpermute"], 4),
}


@pytest.fixture
def arithmetic_on_codes(monkeypatch):
    """opcheck compares inputs with allclose and adds up all outputs, which PyTorch cannot do for FP8 or indices."""
    total, allclose = torch.Tensor.sum, torch.allclose

    def widened(x):
        return x.float() if x.dtype.itemsize == 1 or not x.is_floating_point() else x

    monkeypatch.setattr(torch.Tensor, "sum", lambda x, *others, **options: total(widened(x), *others, **options))
    monkeypatch.setattr(torch, "allclose", lambda a, b, **options: allclose(widened(a), widened(b), **options))


@pytest.mark.usefixtures("arithmetic_on_codes")
@pytest.mark.parametrize("name", OPS)
def test_opcheck(device, name):
    def fresh(index, argument):
        if not isinstance(argument, torch.Tensor):
            return argument
        return argument.detach().requires_grad_(index < DIFFERENTIABLE.get(name, 0) and argument.is_floating_point())

    operator = getattr(torch.ops.fusedops_torch, name).default
    own_calls = [arguments for called, arguments in calls_on(device) if called == name]
    assert own_calls
    for arguments in own_calls[:2]:
        report = torch.library.opcheck(operator, [fresh(*each) for each in enumerate(arguments)])
        assert list(report.values()) == ["SUCCESS"] * 4


@each_scenario
def test_inference_mode(device, scenario):
    function, inputs = scenario(device, 5)
    expected = function(*inputs)
    with torch.inference_mode():
        actual = function(*(each.clone() for each in inputs))
    assert_same_bits(actual, expected)


@each_scenario
def test_meta_tensors(device, scenario):
    def forms(device):
        return [(each.shape, each.dtype) for each in values_and_gradients(*scenario(device, 3))]

    assert forms("meta") == forms(device)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_draw_the_same_dropout(device, reentrant):
    slopes = torch.ones(1, device=device)

    def function(x, bias):
        return fo.attention(x, x, x, bias=bias, alibi_slopes=slopes, soft_cap=2.0, dropout=0.5)

    def gradients(run):
        torch.manual_seed(1)
        inputs = leaf(device, F16, 1, 6, 1, 8), leaf(device, F32, 6, 6)
        run(*inputs).square().sum().backward()
        return [each.grad for each in inputs]

    actual = gradients(lambda *inputs: checkpoint(function, *inputs, use_reentrant=reentrant))
    assert_same_bits(actual, gradients(function))


@each_scenario
def test_checkpoints(device, scenario):
    function, inputs = scenario(device, 3)
    actual = values_and_gradients(lambda *inputs: checkpoint(function, *inputs, use_reentrant=False), inputs)
    assert_same_bits(actual, values_and_gradients(function, inputs))


@each_scenario
def test_double_backward_is_refused(device, scenario):
    function, inputs = scenario(device, 3)
    total = sum(each.sum() for each in function(*inputs))
    with pytest.raises(NotImplementedError, match="has no second derivative"):
        torch.autograd.grad(total, inputs, create_graph=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_is_refused(device):
    x = torch.randn(2, 8).to(device, F16)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        fo.rms_norm(torch.autograd.forward_ad.make_dual(x, x))


def test_fx_traces_the_modules_as_leaves(device):
    class Tracer(torch.fx.Tracer):
        def is_leaf_module(self, module, name):
            return isinstance(module, fo.LayerNorm | fo.RMSNorm) or super().is_leaf_module(module, name)

    model = torch.nn.Sequential(fo.RMSNorm(8), fo.LayerNorm(8)).to(device)
    x = leaf(device, BF16, 3, 8)
    assert_same_bits(torch.fx.GraphModule(model, Tracer().trace(model))(x), model(x))


def test_an_unused_sum_costs_no_zeros(device):
    x = leaf(device, BF16, 3, 8)
    y, _ = fo.layer_norm(x, leaf(device, F32, 8), residual=x)
    with Recorder() as recorder:
        y.sum().backward()
    _, dsum, *_ = dict(recorder.calls)["norm_backward"]
    assert dsum is None


def test_precompiling_covers_what_the_functions_call():
    def rows_of_one_dtype(x, weight, bias):
        y = fo.activate(fo.rms_norm(x, weight), "gelu", bias)
        return fo.softmax(y, causal=True), fo.log_softmax(y)

    recipes = [
        "layer_norm",
        "rms_norm",
        "gelu",
        "swiglu",
        "softmax",
        "log_softmax",
        "fp8_linear",
        "rope",
        "attention",
        "cross_entropy",
        "linear_cross_entropy",
        "moe",
    ]
    request = Request(recipes, ["host"], ["bfloat16"], ["block_1x128"])
    precompiled = {unit for unit, _ in jobs_of(CATALOGUE, request)}
    with Recorder() as recorder:
        for scenario in set(SCENARIOS) - {rows}:  # which mixes dtypes
            values_and_gradients(*scenario("meta", 5))
        values_and_gradients(rows_of_one_dtype, [leaf("meta", BF16, *shape) for shape in ((5, 8), (8,), (8,))])
    for name, arguments in recorder.calls:
        count = len(OPS[name].forms)
        assert describe(OPS[name], arguments[:count], arguments[count:])[0].unit in precompiled, name


def test_a_renamed_copy_lives_beside_the_package(device):
    spec = importlib.util.spec_from_file_location("renamed_copy", fo.__file__)
    assert spec and spec.loader
    copy = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    x = leaf(device, F16, 3, 8)
    assert_same_bits(copy.rms_norm(x), fo.rms_norm(x))
    assert_same_bits(torch.ops.renamed_copy.gated(x.bfloat16(), None, None, "silu", "", "")[0], fo.swiglu(x.bfloat16()))


def test_eager_use_does_not_import_the_compiler(device):
    """That takes seconds."""
    script = f"""
import sys, torch, fusedops_torch
x = torch.ones(2, 8, dtype=torch.float16, device="{device}", requires_grad=True)
fusedops_torch.rms_norm(x).sum().backward()
print("torch._dynamo" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(fo.__file__).parents[1], text=True)
    assert output == "False\n"
