"""All cases, a module for each op family."""

from . import activation, ceiling, embedding, fused_fp8, loss, norm, optim, quantize

CEILING = ceiling.CASE
CASES = [*norm.CASES, *activation.CASES, *quantize.CASES, *fused_fp8.CASES, *loss.CASES, *embedding.CASES, *optim.CASES]
