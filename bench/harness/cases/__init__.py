"""All cases, a module for each op family."""

from . import activation, ceiling, embedding, loss, norm, optim

CEILING = ceiling.CASE
CASES = [*norm.CASES, *activation.CASES, *loss.CASES, *embedding.CASES, *optim.CASES]
