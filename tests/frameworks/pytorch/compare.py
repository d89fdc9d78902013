"""Holds an op against a float64 reference, with bounds that follow from the dtypes."""

import torch

BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32
#: What a few dozen float32 operations and a fast exponential may add, relative to a tensor's largest magnitude.
FLOAT32_NOISE = 32 * torch.finfo(F32).eps


def leaf(device, dtype, *shape, scale=1.0):
    """Drawn on the CPU, so that every device sees the same numbers."""
    return (torch.randn(shape) * scale).to(device, dtype).requires_grad_()


def assert_rounded(actual, exact):
    """Each element is the exact one, computed in float32 and rounded once."""
    finite = exact[exact.isfinite()]
    largest = finite.abs().max().item() if finite.numel() else 0.0
    kind = torch.finfo(actual.dtype)
    atol = FLOAT32_NOISE * largest + kind.smallest_normal * kind.eps
    torch.testing.assert_close(actual.double(), exact, rtol=kind.eps / 2, atol=atol)


def within_roundings(count, dtype):
    """For a result with `count` roundings to `dtype` on its way. Its sums cancel, so the bound is on the norm."""

    def check(actual, exact):
        assert actual.shape == exact.shape
        finite = exact.isfinite()
        assert torch.equal(actual[~finite].double(), exact[~finite])
        error = (actual.double() - exact)[finite].norm()
        assert error <= count * torch.finfo(dtype).eps / 2 * exact[finite].norm()

    return check


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_matches(fused, reference, *inputs, check=assert_rounded, check_gradient=None):
    """Compares the values and all gradients, and returns the fused values."""
    doubles = [each.detach().double().requires_grad_() for each in inputs]
    actual, exact = as_tuple(fused(*inputs)), as_tuple(reference(*doubles))
    for own, other in zip(actual, exact, strict=True):
        check(own.detach(), other.detach())
    upstream = [torch.randn(each.shape).to(each) for each in actual]
    gradients = torch.autograd.grad(actual, inputs, upstream)
    exact_gradients = torch.autograd.grad(exact, doubles, [each.double() for each in upstream])
    for own, other in zip(gradients, exact_gradients, strict=True):
        (check_gradient or check)(own, other)
    return actual


def values_and_gradients(function, inputs):
    """With upstream gradients that depend only on the shapes."""
    outputs = as_tuple(function(*inputs))
    upstream = [torch.arange(each.numel(), device=each.device).cos().view(each.shape).to(each) for each in outputs]
    return [*(each.detach() for each in outputs), *torch.autograd.grad(outputs, inputs, upstream)]


def assert_same_bits(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
