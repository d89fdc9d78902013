"""All cases, a module for each op family."""

from . import (
    activation,
    attention,
    batch_norm,
    ceiling,
    dropout,
    embedding,
    focal,
    fused_fp8,
    gemm,
    linear_loss,
    loss,
    merge,
    moe,
    multi_tensor,
    norm,
    optim,
    quantize,
    rope,
    softmax,
    transducer,
)

CEILING = ceiling.CASE
#: By the name of the library in bench/CMakeLists.txt that has their entry points.
FAMILIES = {
    "norm": norm.CASES,
    "batch_norm": batch_norm.CASES,
    "activation": activation.CASES,
    "quantize": quantize.CASES,
    "fused_fp8": fused_fp8.CASES,
    "loss": loss.CASES,
    "focal": focal.CASES,
    "softmax": softmax.CASES,
    "dropout": dropout.CASES,
    "embedding": embedding.CASES,
    "multi_tensor": multi_tensor.CASES,
    "optim": optim.CASES,
    "moe": moe.CASES,
    "rope": rope.CASES,
    "merge": merge.CASES,
    "gemm": gemm.CASES,
    "linear_loss": linear_loss.CASES,
    "gemm_sm80": gemm.SM80_CASES,
    "attention": attention.CASES,
    # Last, because its peer is timed by the profiler, which may slow the launches that come after it.
    "transducer": transducer.CASES,
}
