"""Holds attention's error against float64 to at most twice that of PyTorch in the same dtype, in every result.

PyTorch runs its fused `scaled_dot_product_attention` where that takes the option, and else the formula in eager mode.
"""

import argparse
import ctypes
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, product

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

LIMIT = 2
SKIPPED = 77
DEVICE = "cuda"
WORKSPACE_BYTES = 1 << 26
#: cuDNN comes last, because it compiles a kernel for each shape.
FUSED = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Option:
    name: str
    batch: int = 2
    queries: int = 517
    keys: int = 517
    heads: int = 8
    group: int = 1
    size: int = 64
    value_size: int = 0
    #: Keys to the left and to the right. -1 is all of them.
    window: tuple[int, int] = (-1, 0)
    is_top_left: bool = True
    #: Of packed sequences, which fill the one sample.
    lengths: tuple[int, ...] = ()
    #: The deviation of the scores.
    spread: float = 1
    bias_batch: int = 0
    alibi: bool = False
    soft_cap: float = 0
    sinks: bool = False
    dropout: float = 0

    @property
    def is_fused_in_pytorch(self) -> bool:
        """It has dropout too, but not with our mask."""
        return not (self.soft_cap or self.sinks or self.dropout)

    @property
    def starts(self) -> list[int]:
        return [0, *accumulate(self.lengths)]


ALL_KEYS = (-1, -1)
OPTIONS = [
    Option("no mask", window=ALL_KEYS),
    Option("causal"),
    Option("causal, size 128", size=128),
    Option("4096 tokens", batch=1, queries=4096, keys=4096, heads=2, size=128),
    Option("sharp scores", size=128, spread=8),
    Option("size 80", size=80),
    Option("size 192/128", size=192, value_size=128),
    Option("size 256", size=256),
    Option("cross", queries=200, keys=1111, size=128, window=ALL_KEYS),
    Option("grouped queries", group=4, size=128),
    Option("one key head", group=8),
    Option("top left", queries=300),
    Option("bottom right", queries=300, is_top_left=False),
    Option("sliding window", window=(100, 20), size=128),
    Option("packed", batch=1, queries=1200, keys=1200, lengths=(300, 17, 754, 129), size=128),
    Option("bias", window=ALL_KEYS, bias_batch=2),
    Option("shared bias", bias_batch=1),
    Option("ALiBi", alibi=True),
    Option("soft cap", size=128, spread=4, soft_cap=10),
    Option("sinks", heads=16, window=(127, 0), sinks=True),
    Option("dropout", dropout=0.2),
]


class Arguments(ctypes.Structure):
    SHAPE = ("batch", "queries", "keys", "heads", "key_heads", "size", "value_size")
    NUMBERS = (*SHAPE, "left", "right", "is_top_left", "sequences", "bias_batch", "workspace_bytes")
    TENSORS = ("q", "k", "v", "dout", "bias", "out", "d_q", "d_k", "d_v", "d_bias")
    POINTERS = (*TENSORS, "lse", "sinks", "d_sinks", "slopes", "starts", "workspace")
    _fields_ = (
        *((name, ctypes.c_int64) for name in NUMBERS),
        *((name, ctypes.c_double) for name in ("soft_cap", "dropout")),
        *((name, ctypes.c_void_p) for name in POINTERS),
    )


def draw(option: Option, dtype: torch.dtype) -> tuple[Tensors, Tensor]:
    """The inputs that have gradients, and dout. All are [batch, tokens, heads, size], but for the sinks."""
    random = partial(torch.randn, device=DEVICE)
    of_queries = (option.batch, option.queries, option.heads)
    of_keys = (option.batch, option.keys, option.heads // option.group)
    values = option.value_size or option.size
    inputs = {
        "q": random(*of_queries, option.size) * option.spread,
        "k": random(*of_keys, option.size),
        "v": random(*of_keys, values),
    }
    if option.bias_batch:
        inputs["bias"] = random(option.bias_batch, *of_queries[1:], option.keys)
    if option.sinks:
        inputs["sinks"] = random(option.heads) + 3
    return {name: tensor.to(dtype) for name, tensor in inputs.items()}, random(*of_queries, values).to(dtype)


def slopes_of(option: Option) -> Tensor:
    return 2 ** (-8 * torch.arange(1, option.heads + 1, device=DEVICE) / option.heads)


def ours(library: ctypes.CDLL, option: Option, inputs: Tensors, dout: Tensor, *, aligned: bool = True) -> Tensors:
    """A misaligned q makes a call take the portable kernels on every GPU."""
    q, k, v = inputs["q"], inputs["k"], inputs["v"]
    given = {name: tensor.float() if name == "sinks" else tensor for name, tensor in inputs.items()}
    results = {f"d_{name}": torch.full_like(tensor, math.nan) for name, tensor in given.items()}
    results["out"] = torch.full_like(dout, math.nan)
    given["dout"] = dout
    given["lse"] = torch.empty(q.shape[:3], device=DEVICE)
    given["workspace"] = torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device=DEVICE)
    if not aligned:
        given["q"] = torch.cat([q.new_zeros(1), q.flatten()])[1:]
    if option.alibi:
        given["slopes"] = slopes_of(option)
    if option.lengths:
        given["starts"] = torch.tensor(option.starts, dtype=torch.int32, device=DEVICE)
    arguments = Arguments(
        *(option.batch, option.queries, option.keys, option.heads, k.shape[2], option.size, v.shape[3]),
        *(*option.window, option.is_top_left, len(option.lengths), option.bias_batch, WORKSPACE_BYTES),
        *(option.soft_cap, option.dropout),
        **{name: tensor.data_ptr() for name, tensor in (given | results).items()},
    )
    function = getattr(library, str(q.dtype).removeprefix("torch."))
    function.restype = ctypes.c_char_p
    if problem := function(ctypes.byref(arguments)):
        sys.exit(f"failed: {problem.decode()}")
    return results


def kept_scores(library: ctypes.CDLL, option: Option, inputs: Tensors, dout: Tensor) -> Tensor:
    """[batch, heads, queries, keys]. With equal scores and values from the identity, `out` shows them."""
    v = inputs["v"]
    identity = torch.eye(option.keys, option.keys + -option.keys % v.shape[3], dtype=v.dtype, device=DEVICE)
    blocks = []
    for columns in identity.split(v.shape[3], dim=1):
        probe = {"q": torch.zeros_like(inputs["q"]), "v": columns[:, None].expand_as(v).contiguous()}
        blocks.append(ours(library, option, inputs | probe, dout)["out"].transpose(1, 2) != 0)
    return torch.cat(blocks, dim=-1)[..., : option.keys]


def additive_mask(option: Option, inputs: Tensors) -> Tensor:
    """Window, bias and ALiBi as one term. The tensors of `inputs` have their heads before their tokens."""
    dtype, queries, keys = inputs["q"].dtype, inputs["q"].shape[2], inputs["k"].shape[2]
    shift = 0 if option.is_top_left else keys - queries
    ahead = torch.arange(keys, device=DEVICE) - torch.arange(queries, device=DEVICE)[:, None] - shift
    left, right = (reach if reach >= 0 else math.inf for reach in option.window)
    mask = inputs.get("bias", torch.zeros(1, 1, queries, keys, dtype=dtype, device=DEVICE))
    if option.alibi:
        mask = mask - (slopes_of(option).double()[:, None, None] * ahead.abs()).to(dtype)
    return mask.masked_fill((ahead < -left) | (ahead > right), -math.inf)


def eager(option: Option, kept: Tensor | None, inputs: Tensors) -> Tensor:
    k, v = (inputs[name].repeat_interleave(option.group, dim=1) for name in "kv")
    scores = inputs["q"] @ k.mT * option.size**-0.5
    if option.soft_cap:
        scores = option.soft_cap * (scores / option.soft_cap).tanh()
    scores = scores + additive_mask(option, inputs)
    if option.sinks:
        scores = torch.cat([scores, inputs["sinks"][:, None, None].expand(*scores.shape[:3], 1)], dim=-1)
    weights = scores.softmax(-1)[..., : k.shape[2]]
    return (weights if kept is None else weights * kept / (1 - option.dropout)) @ v


def fused(option: Option, inputs: Tensors) -> Tensor:
    is_causal = option.window == (-1, 0) and option.is_top_left
    needs_mask = option.alibi or option.bias_batch or not (is_causal or option.window == ALL_KEYS)
    mask = additive_mask(option, inputs).contiguous() if needs_mask else None
    with sdpa_kernel(FUSED, set_priority=True):
        return scaled_dot_product_attention(
            *(inputs[name] for name in "qkv"), mask, is_causal=is_causal and not needs_mask, enable_gqa=option.group > 1
        )


def by_autograd(attend: Callable[[Tensors], Tensor], option: Option, inputs: Tensors, dout: Tensor) -> Tensors:
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in inputs.items()}
    turned = {name: leaf if name == "sinks" else leaf.transpose(1, 2) for name, leaf in leaves.items()}
    sequences = [{name: turned[name][:, :, first:end] for name in "qkv"} for first, end in pairwise(option.starts)]
    out = torch.cat([attend(sequence) for sequence in sequences or [turned]], dim=2).transpose(1, 2)
    gradients = torch.autograd.grad(out, list(leaves.values()), dout)
    return {"out": out.detach(), **{f"d_{name}": gradient for name, gradient in zip(leaves, gradients, strict=True)}}


def error_ratios(got: Tensors, peer: Tensors, exact: Tensors, order: float) -> dict[str, float]:
    def error(results: Tensors, name: str) -> Tensor:
        return torch.linalg.vector_norm(results[name].double() - exact[name], order)

    ratios = torch.stack([error(got, name) / error(peer, name) for name in exact]).nan_to_num(math.inf)
    return dict(zip(exact, ratios.tolist(), strict=True))


def worst_ratios(library: ctypes.CDLL, option: Option, dtype: torch.dtype) -> list[tuple[float, str]]:
    """With the result that has it: for the native and the portable kernels, of the RMS and of the largest error."""
    torch.manual_seed(0)
    inputs, dout = draw(option, dtype)
    formula = partial(eager, option, kept_scores(library, option, inputs, dout) if option.dropout else None)
    exact = by_autograd(formula, option, {name: tensor.double() for name, tensor in inputs.items()}, dout.double())
    peer = by_autograd(partial(fused, option) if option.is_fused_in_pytorch else formula, option, inputs, dout)
    kernels = [ours(library, option, inputs, dout, aligned=aligned) for aligned in (True, False)]
    return [
        max((ratio, name) for name, ratio in error_ratios(got, peer, exact, order).items())
        for got, order in product(kernels, (2, math.inf))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="built from the sources beside this script")
    library = ctypes.CDLL(parser.parse_args().library)
    if not torch.cuda.is_available():
        print("skipped: this PyTorch has no GPU")
        return SKIPPED

    print("Our error over PyTorch's, in the worst result: of the RMS error, and of the largest.")
    print(
        f"{'':24}" + "".join(f"{f'{dtype} {kind}':16}" for dtype in ("f16", "bf16") for kind in ("native", "portable"))
    )
    failures = []
    for option in OPTIONS:
        worst = [each for dtype in (torch.float16, torch.bfloat16) for each in worst_ratios(library, option, dtype)]
        cells = "".join(
            f"{rms:4.2f} {top:4.2f}       " for (rms, _), (top, _) in zip(worst[::2], worst[1::2], strict=True)
        )
        print(f"{option.name:17}{'fused' if option.is_fused_in_pytorch else 'eager':7}{cells}".rstrip(), flush=True)
        failures += [f"{name} of '{option.name}'" for ratio, name in worst if ratio > LIMIT]
    if failures:
        sys.exit(f"failed: the limit is {LIMIT}, which these pass: {', '.join(dict.fromkeys(failures))}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
