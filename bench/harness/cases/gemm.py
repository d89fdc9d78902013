"""Matrix products. Weights are [N, K], or [E, N, K] for E experts that share T tokens unevenly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from .. import formats
from ..case import Call, Case, Contest, poisoned, random
from ..library import Library

GROUP_MULTIPLE = 16


@dataclass(frozen=True)
class Dense:
    m: int
    n: int
    k: int

    def case(self, name: str, make: Callable[["Dense", Library], Contest], factor_bytes: int = 2) -> Case:
        m, n, k = self.m, self.n, self.k
        return Case(f"{name}/{m}x{n}x{k}", factor_bytes * (m + n) * k + 2 * m * n, partial(make, self), 2 * m * n * k)

    def ours(self, library: Library, entry: str, *tensors: Tensor) -> Call:
        return partial(library.call, entry, self.m, self.n, self.k, *tensors)


@dataclass(frozen=True)
class Grouped:
    experts: int
    tokens: int
    n: int
    k: int

    def case(
        self, name: str, make: Callable[["Grouped", Library], Contest], sizes: tuple[int, ...] = (2, 2, 2)
    ) -> Case:
        """`sizes` are the bytes moved for each element of [T, K], [E, N, K] and [T, N]."""
        e, t, n, k = self.experts, self.tokens, self.n, self.k
        traffic = sum(size * count for size, count in zip(sizes, (t * k, e * n * k, t * n), strict=True))
        return Case(f"{name}/E{e}_T{t}_N{n}_K{k}", traffic, partial(make, self), 2 * t * n * k)


class Groups:
    """Sizes in proportion to squared uniform numbers. The ends are what is rounded, so that the sizes add up."""

    def __init__(self, shape: Grouped) -> None:
        shares = torch.rand(shape.experts, dtype=torch.float64).square().cumsum(0)
        ends = (shares / shares[-1] * (shape.tokens // GROUP_MULTIPLE)).round().long() * GROUP_MULTIPLE
        self.shape = shape
        self.rows = [slice(first, end) for first, end in pairwise([0, *ends.tolist()])]
        self.sizes = ends.diff(prepend=ends.new_zeros(1)).cuda()
        self.ends = ends.int().cuda()

    def ours(self, library: Library, entry: str, *tensors: Tensor) -> Call:
        shape = self.shape
        return partial(library.call, entry, shape.experts, shape.tokens, shape.n, shape.k, self.sizes, *tensors)

    def split(self, matrix: Tensor) -> list[Tensor]:
        return [matrix[rows] for rows in self.rows]

    def transposes(self, matrix: Tensor) -> list[Tensor]:
        return [matrix[rows].t() for rows in self.rows]


class Fp8:
    """A random matrix in FP8, with its scales where cuBLASLt and the entry points expect them."""

    def __init__(self, values: Tensor, quantize: Callable[[Tensor], list[Tensor]]) -> None:
        self.codes, self.grid = quantize(values)
        layouts = {formats.fp8_1x128: formats.transposed_layout, formats.fp8_128x128: formats.padded_layout}
        self.scales = layouts[quantize](self.grid) if quantize in layouts else self.grid

    def values(self) -> Tensor:
        (rows, cols), (down, across) = self.codes.shape, self.grid.shape
        blocks = self.codes.float().view(down, rows // down, across, cols // across)
        return (blocks * self.grid[:, None, :, None]).view(rows, cols)


def products(a: list[Tensor], b: list[Tensor]) -> list[Tensor]:
    """The reference, in fp32. Each group is an output of its own, so that an error in a small one shows."""
    return [left.float() @ right.float() for left, right in zip(a, b, strict=True)]


def cublas_loop(a: list[Tensor], b: list[Tensor], c: list[Tensor]) -> None:
    """It knows the sizes on the host, and so its graph holds for these sizes alone."""
    for left, right, result in zip(a, b, c, strict=True):
        torch.mm(left, right, out=result)


def dense(shape: Dense, library: Library) -> Contest:
    x, w, y = random(shape.m, shape.k), random(shape.n, shape.k), poisoned(shape.m, shape.n)
    peers: dict[str, Call] = {"cuBLAS": lambda: torch.mm(x, w.t(), out=y)}
    return Contest(shape.ours(library, "gemm", x, w, y), peers, lambda: [y], lambda: products([x], [w.t()]))


def bias_gelu(shape: Dense, library: Library) -> Contest:
    x, w, bias = random(shape.m, shape.k), random(shape.n, shape.k) * shape.k**-0.5, random(shape.n)
    y = poisoned(shape.m, shape.n)

    def unfused(x: Tensor, w: Tensor, bias: Tensor) -> list[Tensor]:
        return [functional.gelu(functional.linear(x, w, bias), approximate="tanh")]

    peers: dict[str, Call] = {
        "cuBLASLt": lambda: torch._addmm_activation(bias, x, w.t(), use_gelu=True),
        "PyTorch": lambda: unfused(x, w, bias),
    }
    ours = shape.ours(library, "linear_bias_gelu", x, w, bias, y)
    return Contest(ours, peers, lambda: [y], lambda: unfused(x.float(), w.float(), bias.float()))


def dense_wgrad(shape: Dense, library: Library) -> Contest:
    """K is the number of tokens."""
    dy, x, dw = random(shape.k, shape.m), random(shape.k, shape.n), poisoned(shape.m, shape.n)
    peers: dict[str, Call] = {"cuBLAS": lambda: torch.mm(dy.t(), x, out=dw)}
    ours = shape.ours(library, "linear_wgrad", dy, x, dw)
    return Contest(ours, peers, lambda: [dw], lambda: products([dy.t()], [x]))


def dense_fp8(shape: Dense, library: Library, *, blocks: bool = False, fast: bool = False) -> Contest:
    """With `fast`, cuBLASLt never moves its sums to fp32, which is less accurate than ours."""
    x = Fp8(random(shape.m, shape.k), formats.fp8_1x128 if blocks else formats.fp8_current)
    w = Fp8(random(shape.n, shape.k), formats.fp8_128x128 if blocks else formats.fp8_current)
    y = poisoned(shape.m, shape.n)
    ours = shape.ours(
        library, "gemm_fp8_block" if blocks else "gemm_fp8_tensor", x.codes, x.scales, w.codes, w.scales, y
    )

    def peer() -> Tensor:
        return torch._scaled_mm(
            x.codes, w.codes.t(), x.scales.t(), w.scales.t(), out_dtype=y.dtype, use_fast_accum=fast
        )

    return Contest(ours, {"cuBLASLt": peer}, lambda: [y], lambda: [x.values() @ w.values().t()])


def grouped_rows(shape: Grouped, library: Library, *, forward: bool) -> Contest:
    groups, w = Groups(shape), random(shape.experts, shape.n, shape.k)
    b = w.transpose(1, 2) if forward else w
    a, c = random(shape.tokens, b.shape[1]), poisoned(shape.tokens, b.shape[2])
    left, right, results = groups.split(a), list(b), groups.split(c)
    peers: dict[str, Call] = {
        "torch._grouped_mm": lambda: torch._grouped_mm(a, b, offs=groups.ends),
        "cuBLAS loop": lambda: cublas_loop(left, right, results),
    }
    ours = groups.ours(library, "grouped_gemm_fwd" if forward else "grouped_gemm_dgrad", a, w, c)
    return Contest(ours, peers, lambda: results, lambda: products(left, right))


def grouped_wgrad(shape: Grouped, library: Library) -> Contest:
    groups, dy, x = Groups(shape), random(shape.tokens, shape.n), random(shape.tokens, shape.k)
    dw = poisoned(shape.experts, shape.n, shape.k)
    left, right, results = groups.transposes(dy), groups.split(x), list(dw)
    peers: dict[str, Call] = {
        "torch._grouped_mm": lambda: torch._grouped_mm(dy.t(), x, offs=groups.ends),
        "cuBLAS loop": lambda: cublas_loop(left, right, results),
    }
    ours = groups.ours(library, "grouped_gemm_wgrad", dy, x, dw)
    return Contest(ours, peers, lambda: results, lambda: products(left, right))


def grouped_wgrad_accumulate(shape: Grouped, library: Library) -> Contest:
    groups, dy, x = Groups(shape), random(shape.tokens, shape.n), random(shape.tokens, shape.k)
    dw = random(shape.experts, shape.n, shape.k, dtype=torch.float32)
    left, right, results = groups.transposes(dy), groups.split(x), list(dw)

    def loop() -> None:
        for a, b, c in zip(left, right, results, strict=True):
            if len(b) > 0:
                torch.addmm(c, a, b, out_dtype=torch.float32, out=c)

    def expected() -> list[Tensor]:
        return [product + before for product, before in zip(products(left, right), results, strict=True)]

    peers: dict[str, Call] = {
        "torch._grouped_mm and add": lambda: dw.add_(torch._grouped_mm(dy.t(), x, offs=groups.ends)),
        "cuBLAS loop": loop,
    }
    return Contest(groups.ours(library, "grouped_gemm_wgrad_accumulate", dy, x, dw), peers, lambda: results, expected)


def grouped_fwd_fp8(shape: Grouped, library: Library) -> Contest:
    """PyTorch has no block-scaled grouped product on Hopper, so here and below the peer multiplies bf16."""
    groups, x, w = Groups(shape), random(shape.tokens, shape.k), random(shape.experts, shape.n, shape.k)
    xq, wq = Fp8(x, formats.fp8_1x128), Fp8(w.flatten(0, 1), formats.fp8_128x128)
    y = poisoned(shape.tokens, shape.n)
    return Contest(
        groups.ours(library, "grouped_gemm_fwd_fp8_block", xq.codes, xq.scales, wq.codes, wq.scales, y),
        {"torch._grouped_mm in bf16": lambda: torch._grouped_mm(x, w.transpose(1, 2), offs=groups.ends)},
        lambda: groups.split(y),
        lambda: products(groups.split(xq.values()), list(wq.values().view_as(w).transpose(1, 2))),
    )


def grouped_wgrad_fp8(shape: Grouped, library: Library) -> Contest:
    groups, dy, x = Groups(shape), random(shape.tokens, shape.n), random(shape.tokens, shape.k)
    dyq, xq = (Fp8(values.t().contiguous(), formats.fp8_1x128) for values in (dy, x))
    dw = poisoned(shape.experts, shape.n, shape.k)
    return Contest(
        groups.ours(library, "grouped_gemm_wgrad_fp8_block", dyq.codes, dyq.scales, xq.codes, xq.scales, dw),
        {"torch._grouped_mm in bf16": lambda: torch._grouped_mm(dy.t(), x, offs=groups.ends)},
        lambda: list(dw),
        lambda: products(groups.transposes(dyq.values().t()), groups.split(xq.values().t())),
    )


def for_sm80(case: Case) -> Case:
    """Without peers: the case that it comes from has them."""

    def make(library: Library) -> Contest:
        return replace(case.make(library), peers={})

    return replace(case, name=case.name.replace("/", "_sm80/"), make=make)


def passes(shape: Grouped) -> list[Case]:
    return [
        shape.case("grouped_gemm_fwd", partial(grouped_rows, forward=True)),
        shape.case("grouped_gemm_dgrad", partial(grouped_rows, forward=False)),
        shape.case("grouped_gemm_wgrad", grouped_wgrad),
    ]


SQUARE = Dense(8192, 8192, 8192)
COARSE = Grouped(8, 32768, 14336, 4096)
FINE = [Grouped(128, 65536, 1536, 2048), Grouped(256, 32768, 2048, 7168), Grouped(256, 65536, 512, 2048)]
BF16_CASES = [SQUARE.case("gemm", dense), *(case for shape in FINE for case in passes(shape))]

CASES = [
    *BF16_CASES,
    *passes(COARSE),
    SQUARE.case("gemm_fp8_tensor", dense_fp8, factor_bytes=1),
    SQUARE.case("gemm_fp8_block", partial(dense_fp8, blocks=True), factor_bytes=1),
    SQUARE.case("gemm_fp8_tensor_against_fast_sums", partial(dense_fp8, fast=True), factor_bytes=1),
    Dense(16384, 8192, 2048).case("gemm_bias_gelu", bias_gelu),
    Dense(768, 768, 32768).case("gemm_weight_grad", dense_wgrad),
    FINE[0].case("grouped_gemm_wgrad_into_fp32", grouped_wgrad_accumulate, sizes=(2, 8, 2)),
    FINE[0].case("grouped_gemm_fwd_fp8_block", grouped_fwd_fp8, sizes=(1, 1, 2)),
    FINE[0].case("grouped_gemm_wgrad_fp8_block", grouped_wgrad_fp8, sizes=(1, 2, 1)),
]
SM80_CASES = [for_sm80(case) for case in BF16_CASES]
