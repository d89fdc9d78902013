"""What precompiling an op stands for: the forms of it that a model usually meets, in both passes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from .calls import OPS, Spec
from .ops.activation import FUNCTIONS
from .ops.checks import HALVES, Checks, floats
from .ops.scaling import MODES, default_element, format_of
from .targets import native_e4m3
from .units import Unit


class Choice(NamedTuple):
    target: str
    dtype: str
    #: The modes to quantize in. Norms and activations also get those of them that they fuse.
    scalings: tuple[str, ...]
    #: The dtype of the framework's own labels.
    index_dtype: str

    def tensor(self, *shape: int) -> Spec:
        return Spec(shape, self.dtype)

    def parameters(self, *shape: int) -> list[Spec]:
        """Mixed precision leaves them in float32."""
        return [Spec(shape, dtype) for dtype in dict.fromkeys([self.dtype, "float32"])]

    def element(self, scaling: str) -> str:
        return default_element(scaling, native_e4m3(self.target))

    def fused_outputs(self) -> Iterator[dict[str, Any]]:
        yield {}
        for scaling in filter(lambda name: MODES[name].fuses, self.scalings):
            multiplier = floats() if MODES[scaling].state else None
            yield {"scaling": scaling, "element": self.element(scaling), "multiplier": multiplier}


Recipe = Callable[[Choice], Iterable[Unit]]


def unit(op_name: str, **given: Any) -> Unit:
    """Leaves out the other tensors, and gives the other options their type's zero."""
    op = OPS[op_name]
    return op.describe(**dict.fromkeys(op.optional) | {name: kind() for name, kind in op.options.items()} | given).unit


def norm(centered: bool, choice: Choice) -> Iterator[Unit]:
    x = choice.tensor(1)
    for weight in choice.parameters(1):
        for residual in (None, x):
            for output in choice.fused_outputs():
                yield unit("norm", x=x, residual=residual, weight=weight, centered=centered, **output)
            mean = floats() if centered else None
            yield unit("norm_backward", dy=x, dsum=residual, x=x, weight=weight, mean=mean, rstd=floats())


def activate(function: str, choice: Choice) -> Iterator[Unit]:
    x = choice.tensor(1)
    for bias in (None, *choice.parameters(1)):
        for output in choice.fused_outputs():
            yield unit("activate", x=x, bias=bias, function=function, **output)
        yield unit("activate_backward", dy=x, x=x, bias=bias, function=function)


def gated(function: str, choice: Choice) -> Iterator[Unit]:
    x = choice.tensor(1)
    for output in choice.fused_outputs():
        yield unit("gated", gate=x, up=x, function=function, **output)
    yield unit("gated_backward", dy=x, gate=x, up=x, function=function)


def quantize(choice: Choice) -> Iterator[Unit]:
    x = choice.tensor(2, 2)
    for scaling in choice.scalings or MODES:
        mode = {"scaling": scaling, "element": choice.element(scaling)}
        if MODES[scaling].state == "amax":
            yield unit("amax", x=x)
        yield unit("quantize", x=x, state=floats() if MODES[scaling].state else None, **mode)
        form = format_of(Checks("dequantize"), x.shape, **mode)
        amax = floats() if scaling.startswith("nvfp4") else None
        yield unit("dequantize", codes=form.codes, scales=form.scales, amax=amax, dtype=x.dtype, **mode)


def fp8_linear(choice: Choice) -> Iterator[Unit]:
    element = native_e4m3(choice.target)
    codes, scales = Spec((1, 1), MODES["block_1x128"].elements[element]), floats(1, 1)
    factors = {"x": codes, "x_scales": scales, "weight": codes, "weight_scales": scales, "element": element}
    yield unit("quantize_both", x=choice.tensor(1, 1), scaling="block_1x128", element=element)
    yield unit("scaled_linear", **factors, weight_scaling="block_128x128", dtype=choice.dtype)
    for weight in choice.parameters(1, 1):
        yield unit("quantize_both", x=weight, scaling="block_128x128", element=element)
        yield unit("scaled_linear", **factors, weight_scaling="block_1x128", dtype=weight.dtype)
    yield from quantize(choice._replace(scalings=("block_1x128",)))


def softmax(log: bool, choice: Choice) -> Iterator[Unit]:
    x = choice.tensor(1, 1, 1, 1)
    for mask in (None, x, Spec(x.shape, "bool")):
        yield unit("softmax", x=x, mask=mask, log=log)
    yield unit("softmax_backward", dy=x, y=x, log=log)


def rope(choice: Choice) -> Iterator[Unit]:
    for table in choice.parameters(1, 1):
        yield unit("rope", q=choice.tensor(1, 1, 1, 2), cos=table, sin=table)


def cross_entropy(choice: Choice) -> Iterator[Unit]:
    common = {"logits": choice.tensor(1), "labels": Spec((), choice.index_dtype), "reduction": "mean"}
    yield unit("cross_entropy", **common)
    yield unit("cross_entropy_backward", dloss=floats(), logsumexp=floats(), **common)


def linear_cross_entropy(choice: Choice) -> Iterator[Unit]:
    tensors = {"x": choice.tensor(1), "weight": choice.tensor(1, 1), "labels": Spec((), choice.index_dtype)}
    for with_grad in (False, True):
        yield unit("linear_cross_entropy", **tensors, with_grad=with_grad, reduction="mean")


def attention(choice: Choice) -> Iterator[Unit]:
    for size in (64, 128):
        x = choice.tensor(1, 1, 1, size)
        yield unit("attention", q=x, k=x, v=x)
        yield unit("attention_backward", dout=x, out=x, lse=floats(1, 1, 1), q=x, k=x, v=x)


def grouped_gemm(choice: Choice) -> Iterator[Unit]:
    x, sizes = choice.tensor(1, 1), Spec((1,), "int32")
    for transposed in (False, True):
        yield unit("grouped_gemm", a=x, b=choice.tensor(1, 1, 1), group_sizes=sizes, transposed=transposed)
    yield unit("grouped_gemm_weight_grad", dy=x, x=x, group_sizes=sizes)


def moe(choice: Choice) -> Iterator[Unit]:
    x, weights, experts = choice.tensor(1, 1), floats(1, 1), Spec((1, 1), "int32")
    for logits in choice.parameters(1, 1):
        yield unit("moe_router", logits=logits, top_k=1, score="sigmoid")
        yield unit("moe_router_backward", dweights=weights, logits=logits, experts=experts, score="sigmoid")
    row_map = {"rows": experts, "choices": Spec((1,), "int32")}
    yield unit("moe_sort", experts=experts, expert_count=1)
    yield unit("moe_permute", x=x, **row_map)
    yield unit("moe_permute_backward", dpermuted=x, **row_map)
    yield unit("moe_unpermute", permuted=x, weights=weights, **row_map)
    yield unit("moe_unpermute_backward", dy=x, permuted=x, weights=weights, **row_map)
    yield from grouped_gemm(choice)
    yield from gated("silu", choice._replace(scalings=()))


def in_halves(recipe: Recipe) -> Recipe:
    """For an op that has no float32 form."""
    return lambda choice: recipe(choice) if choice.dtype in HALVES else ()


GATED_NAMES = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh", "reglu": "relu", "glu": "sigmoid"}
RECIPES: dict[str, Recipe] = {
    "rms_norm": partial(norm, False),
    "layer_norm": partial(norm, True),
    **{name: partial(activate, name) for name in FUNCTIONS},
    **{name: partial(gated, function) for name, function in GATED_NAMES.items()},
    "quantize": quantize,
    "fp8_linear": fp8_linear,
    "softmax": partial(softmax, False),
    "log_softmax": partial(softmax, True),
    "rope": rope,
    "cross_entropy": cross_entropy,
    "linear_cross_entropy": in_halves(linear_cross_entropy),
    "attention": in_halves(attention),
    "grouped_gemm": in_halves(grouped_gemm),
    "moe": in_halves(moe),
}
