"""The ops on lists beside PyTorch's foreach ops, its flattening and its gradient scaler."""

import math

import torch
from library import Library, poisoned_like, run
from lists import TensorList
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors
from torch.testing import assert_close

SIZES = [768, 1, 50257, 3, 8192, 8193, 130, 24576, 7]


class DeviceList(TensorList):
    """Random tensors, a copy of them for PyTorch, and the fusedops list of them."""

    def __init__(self, library: Library, sizes: list[int] = SIZES) -> None:
        self.tensors = [torch.randn(size) for size in sizes]
        self.copies = [tensor.clone() for tensor in self.tensors]
        super().__init__(library, self.tensors)


def assert_equal(got: object, want: object) -> None:
    assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def unscaling(library: Library) -> None:
    factor = torch.tensor(1 / 3000)
    for special in (1.0, math.inf, -math.inf, math.nan):
        grads = DeviceList(library)
        grads.tensors[5][-1] = grads.copies[5][-1] = special
        alone, fused = torch.full((2,), -1, dtype=torch.int32)
        found = torch.zeros(())
        library.call("check_finite", grads.handle, alone)
        library.call("scale_tensors", grads.handle, factor, fused)
        torch._amp_foreach_non_finite_check_and_unscale_(grads.copies, found, factor)
        assert_equal(grads.tensors, grads.copies)
        assert int(alone) == int(fused) == int(found)


def axpby(library: Library) -> None:
    x, y = DeviceList(library), DeviceList(library)
    library.call("axpby", 0.3, x.handle, -1.7, y.handle)
    torch._foreach_mul_(y.copies, -1.7)
    torch._foreach_add_(y.copies, x.copies, alpha=0.3)
    # PyTorch may round 0.3 x, which is below 2, and then the sum rounds the other way.
    assert_close(y.tensors, y.copies, rtol=2**-23, atol=2**-23)


def norms(library: Library) -> None:
    grads = DeviceList(library)
    for name, order, tolerance in (("l2_norm", 2, 2**-21), ("infinity_norm", math.inf, 0)):
        each = torch.stack(torch._foreach_norm([tensor.double() for tensor in grads.copies], order))
        norm, per_tensor = poisoned_like(each[0].float()), poisoned_like(each.float())
        library.call(name, grads.handle, norm, per_tensor)
        assert_close(per_tensor.double(), each, rtol=tolerance, atol=0)
        assert_close(norm.double(), torch.linalg.vector_norm(each, order), rtol=tolerance, atol=0)


def flattening(library: Library) -> None:
    grads = DeviceList(library, [0, *SIZES, 0, 5])
    wanted = _flatten_dense_tensors(grads.copies).bfloat16()
    flat = poisoned_like(wanted)
    library.call("flatten", grads.handle, flat)
    assert_equal(flat, wanted)
    library.call("unflatten", flat, grads.handle, 1 / 3)
    assert_equal(grads.tensors, _unflatten_dense_tensors(flat.float() * (1 / 3), grads.copies))


def loss_scale(library: Library) -> None:
    for start, growth, backoff, interval in ((65536, 2.0, 0.5, 4), (1000, 1.1, 0.7, 3), (1e38, 16.0, 0.9, 1)):
        scale, their_scale = torch.full((2, 1), float(start))
        state, tracker = torch.zeros(2, dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
        for overflow in (torch.rand(200, 1) < 0.2).int():
            library.call("update_loss_scale", overflow, scale, state, growth, backoff, interval)
            torch._amp_update_scale_(their_scale, tracker, overflow.float(), growth, backoff, interval)
            assert_equal((scale, state[:1]), (their_scale, tracker))


if __name__ == "__main__":
    run(unscaling, axpby, norms, flattening, loss_scale)
