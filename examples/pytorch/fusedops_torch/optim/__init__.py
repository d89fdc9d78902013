"""Optimizers in the style of `torch.optim`, which update many tensors in one launch."""

from ._optimizers import LAMB, SGD, AdamW

__all__ = ["LAMB", "SGD", "AdamW"]
