"""Fused training kernels for JAX, each compiled on first use."""

from ._activation import activate, gated, swiglu
from ._attention import attention
from ._linear import fp8_linear
from ._loader.targets import BuildError
from ._loss import cross_entropy, linear_cross_entropy
from ._moe import grouped_linear, moe, moe_experts, moe_router
from ._norm import layer_norm, rms_norm
from ._quantize import Quantized, dequantize, quantize
from ._rope import rope
from ._softmax import log_softmax, softmax

__all__ = [
    "BuildError",
    "Quantized",
    "activate",
    "attention",
    "cross_entropy",
    "dequantize",
    "fp8_linear",
    "gated",
    "grouped_linear",
    "layer_norm",
    "linear_cross_entropy",
    "log_softmax",
    "moe",
    "moe_experts",
    "moe_router",
    "quantize",
    "rms_norm",
    "rope",
    "softmax",
    "swiglu",
]
