"""Fused training kernels for PyTorch, each compiled on first use."""

from . import optim
from ._activation import activate, gated, swiglu
from ._attention import attention
from ._fp8_linear import fp8_linear
from ._loss import cross_entropy, linear_cross_entropy
from ._moe import grouped_linear, moe, moe_experts, moe_router
from ._norm import LayerNorm, RMSNorm, layer_norm, rms_norm
from ._quantize import Quantized, dequantize, quantize
from ._rope import rope
from ._softmax import log_softmax, softmax

__all__ = [
    "LayerNorm",
    "Quantized",
    "RMSNorm",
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
    "optim",
    "quantize",
    "rms_norm",
    "rope",
    "softmax",
    "swiglu",
]
