"""The ops' descriptions, a module for each family. Importing this fills `calls.OPS`."""

from . import activation, attention, loss, moe, norm, products, quantize, rope, softmax

__all__ = ["activation", "attention", "loss", "moe", "norm", "products", "quantize", "rope", "softmax"]
