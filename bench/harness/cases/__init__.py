"""All cases, a module for each op family."""

from . import activation, ceiling, embedding, fused_fp8, gemm, linear_loss, loss, moe, norm, optim, quantize

CEILING = ceiling.CASE
#: By the name of the library in bench/CMakeLists.txt that has their entry points.
FAMILIES = {
    "norm": norm.CASES,
    "activation": activation.CASES,
    "quantize": quantize.CASES,
    "fused_fp8": fused_fp8.CASES,
    "loss": loss.CASES,
    "embedding": embedding.CASES,
    "optim": optim.CASES,
    "moe": moe.CASES,
    "gemm": gemm.CASES,
    "linear_loss": linear_loss.CASES,
    "gemm_sm80": gemm.SM80_CASES,
}
