"""Self-attention in bf16, on tensors in the order [batch, tokens, heads, size]. Backward is timed by itself."""

import ctypes
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise, product

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from ..case import Call, Case, Contest, poisoned, random
from ..library import Library
from ..timing import capture_stream

#: As in calls/attention_dropout.cpp.
DROPOUT = 0.1
#: Relative, in norm. A gradient passes three roundings to bf16: of the output, of the scores' gradients, and its own.
TOLERANCE = 2**-7

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


class Arguments(ctypes.Structure):
    NUMBERS = ("batch", "tokens", "heads", "key_heads", "size", "value_size", "is_causal", "packed_sequences")
    POINTERS = ("q", "k", "v", "out", "dout", "dq", "dk", "dv", "lse", "starts", "workspace")
    _fields_ = (
        *((name, ctypes.c_int64) for name in NUMBERS),
        *((name, ctypes.c_void_p) for name in POINTERS),
        ("workspace_bytes", ctypes.c_size_t),
    )


@dataclass(frozen=True)
class Shape:
    batch: int
    tokens: int
    heads: int
    size: int
    group: int = 1
    value_size: int = 0
    causal: bool = True
    #: Of the sequences that are packed into the tokens of the only sample.
    lengths: tuple[int, ...] = ()
    #: "dropout" or "portable"
    form: str = ""

    @property
    def key_heads(self) -> int:
        return self.heads // self.group

    @property
    def values(self) -> int:
        return self.value_size or self.size

    @property
    def starts(self) -> list[int]:
        return [0, *accumulate(self.lengths or [self.tokens])]

    def name(self, direction: str) -> str:
        kind = "_".join(filter(None, ["attention", self.form, "causal" if self.causal else "", direction]))
        batch = f"packed{len(self.lengths)}" if self.lengths else f"b{self.batch}"
        keys = f"_k{self.key_heads}" if self.group > 1 else ""
        values = f"_v{self.value_size}" if self.value_size else ""
        return f"{kind}/{batch}_s{self.tokens}_h{self.heads}{keys}_d{self.size}{values}"

    def cases(self) -> list[Case]:
        """A causal mask halves the operations. Backward has five products to forward's two."""
        traffic = 2 * self.batch * self.tokens * (self.heads + self.key_heads) * (self.size + self.values)
        scores = self.batch * self.heads * sum(length**2 for length in self.lengths or [self.tokens])
        per_column = scores if self.causal else 2 * scores
        return [
            Case(self.name("fwd"), traffic, partial(forward, self), per_column * (self.size + self.values)),
            Case(
                self.name("bwd"), 2 * traffic, partial(backward, self), per_column * (3 * self.size + 2 * self.values)
            ),
        ]


class Problem:
    def __init__(self, shape: Shape, library: Library) -> None:
        self.shape, self.library = shape, library
        tokens = (shape.batch, shape.tokens)
        self.inputs = [
            random(*tokens, shape.heads, shape.size),
            random(*tokens, shape.key_heads, shape.size),
            random(*tokens, shape.key_heads, shape.values),
        ]
        self.dout = random(*tokens, shape.heads, shape.values)
        self.out = poisoned(*self.dout.shape)
        self.gradients = [poisoned(*tensor.shape) for tensor in self.inputs]
        self.lse = poisoned(shape.batch * shape.heads, shape.tokens, dtype=torch.float32)
        self.starts = torch.tensor(shape.starts, dtype=torch.int32, device="cuda")
        self.arguments = Arguments(
            *(*tokens, shape.heads, shape.key_heads, shape.size, shape.values, shape.causal, len(shape.lengths)),
            *(tensor.data_ptr() for tensor in (*self.inputs, self.out, self.dout, *self.gradients, self.lse)),
            self.starts.data_ptr() if shape.lengths else None,
        )
        self.run(backward=False)
        self.run(backward=True)
        self.workspace = torch.empty(self.arguments.workspace_bytes + 1, dtype=torch.uint8, device="cuda")
        self.arguments.workspace = self.workspace.data_ptr()

    def run(self, backward: bool) -> None:
        entry = "_".join(filter(None, ["attention", self.shape.form, str(self.shape.size)]))
        self.library.call(entry, ctypes.byref(self.arguments), int(backward))

    def kept_scores(self) -> Tensor:
        """[batch, heads, queries, keys]. With equal scores and values from the identity, `out` shows them."""
        # Through `data`, or autograd takes the peers' saved inputs for changed.
        (q, _, v), size = (tensor.data for tensor in self.inputs), self.shape.values
        saved = [tensor.clone() for tensor in (q, v, self.out, self.lse)]
        q.zero_()
        blocks = []
        for identity in torch.eye(self.shape.tokens, device="cuda").split(size, dim=1):
            v.copy_(identity[:, None])
            self.run(backward=False)
            blocks.append(self.out.transpose(1, 2) != 0)
        for tensor, copy in zip((q, v, self.out, self.lse), saved, strict=True):
            tensor.copy_(copy)
        return torch.cat(blocks, dim=-1)

    def expected(self, backward: bool) -> list[Tensor]:
        """In fp32, one head of the keys at a time."""
        shape = self.shape
        kept = self.kept_scores() if shape.form == "dropout" else None
        results = [torch.empty_like(like, dtype=torch.float32) for like in (self.inputs if backward else [self.out])]
        for sample, (first, end), head in product(range(shape.batch), pairwise(shape.starts), range(shape.key_heads)):
            of_queries = (sample, slice(first, end), slice(head * shape.group, (head + 1) * shape.group))
            of_keys = (sample, slice(first, end), slice(head, head + 1))
            places = [of_queries, of_keys, of_keys]
            q, k, v = leaves = [
                tensor[place].transpose(0, 1).float().requires_grad_(backward)
                for tensor, place in zip(self.inputs, places, strict=True)
            ]
            scores = q * shape.size**-0.5 @ k.mT
            if shape.causal:
                scores.masked_fill_(torch.ones_like(scores[0], dtype=torch.bool).triu(1), -torch.inf)
            weights = scores.softmax(-1)
            out = (weights if kept is None else weights * kept[sample, of_queries[2]] / (1 - DROPOUT)) @ v
            dout = self.dout[of_queries].transpose(0, 1).float()
            parts = torch.autograd.grad(out, leaves, dout) if backward else [out]
            for result, place, part in zip(results, places, parts, strict=False):
                result[place] = part.transpose(0, 1)
        return results

    def peers(self) -> dict[str, tuple[Attend, list[Tensor]]]:
        """Each with q, k, v and dout as it takes them. cuDNN also gets them with the heads before the tokens."""
        shape, tensors = self.shape, [*self.inputs, self.dout]
        if shape.lengths:
            layout = (self.starts, self.starts, max(shape.lengths), max(shape.lengths))

            def attend_packed(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
                """As `torch.nn.attention.varlen` does, which does not use cuDNN."""
                return torch.ops.aten._flash_attention_forward(q, k, v, *layout, 0.0, shape.causal, False)[0]

            return {"FlashAttention-2": (attend_packed, [tensor[0] for tensor in tensors])}

        def attend(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            dropout = DROPOUT if shape.form == "dropout" else 0
            with sdpa_kernel(backend):
                return scaled_dot_product_attention(q, k, v, None, dropout, shape.causal, enable_gqa=shape.group > 1)

        views = [tensor.transpose(1, 2) for tensor in tensors]
        return {
            "cuDNN": (partial(attend, SDPBackend.CUDNN_ATTENTION), views),
            "cuDNN heads first": (partial(attend, SDPBackend.CUDNN_ATTENTION), [view.contiguous() for view in views]),
            "FlashAttention-2": (partial(attend, SDPBackend.FLASH_ATTENTION), views),
        }


def forward_call(attend: Attend, leaves: Sequence[Tensor], _dout: Tensor) -> Call:
    return lambda: attend(*leaves)


def backward_call(attend: Attend, leaves: Sequence[Tensor], dout: Tensor) -> Call:
    out = attend(*leaves)
    return lambda: torch.autograd.grad(out, leaves, dout, retain_graph=True)


def peer_calls(problem: Problem, make: Callable[[Attend, Sequence[Tensor], Tensor], Call]) -> dict[str, Call]:
    """The inputs need gradients, so forward saves its log-sum-exp as ours does. A peer that refuses is left out."""
    peers, calls = problem.peers(), {}
    torch.cuda.synchronize()
    # Autograd runs backward in the stream that ran forward, which must be the one that is captured.
    with torch.cuda.stream(capture_stream()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, (attend, (*inputs, dout)) in peers.items():
            try:
                call = make(attend, [tensor.detach().requires_grad_() for tensor in inputs], dout)
                call()
                calls[name] = call
            except RuntimeError as error:
                print(f"  {name} does not take the next case: {str(error).splitlines()[0][:80]}")
    torch.cuda.synchronize()
    return calls


def within_tolerance(got: Tensor, want: Tensor) -> str:
    """For each head by itself, so that one wrong head shows among many."""
    error = float(((got.float() - want).square().sum((1, 3)) / want.square().sum((1, 3))).max().sqrt())
    return "" if error <= TOLERANCE else f"has the relative error {error:.3g} in a head, the limit is {TOLERANCE:.3g}"


def forward(shape: Shape, library: Library) -> Contest:
    problem = Problem(shape, library)
    ours, expected = partial(problem.run, backward=False), partial(problem.expected, backward=False)
    return Contest(ours, peer_calls(problem, forward_call), lambda: [problem.out], expected, [within_tolerance])


def backward(shape: Shape, library: Library) -> Contest:
    problem = Problem(shape, library)
    problem.run(backward=False)
    ours, expected = partial(problem.run, backward=True), partial(problem.expected, backward=True)
    return Contest(
        ours, peer_calls(problem, backward_call), lambda: problem.gradients, expected, [within_tolerance] * 3
    )


SMALL = Shape(16, 1024, 12, 64)
MEDIUM = Shape(4, 4096, 32, 128)
DOCUMENTS = tuple(100 + 1237 * i**2 % 3900 for i in range(16))
SHAPES = [
    SMALL,
    MEDIUM,
    Shape(1, 16384, 32, 128),
    replace(SMALL, tokens=1001),
    replace(MEDIUM, causal=False),
    replace(MEDIUM, group=4),
    Shape(4, 4096, 16, 192, value_size=128),
    Shape(4, 4096, 8, 256),
    replace(SMALL, form="dropout"),
    replace(SMALL, form="portable"),
    replace(MEDIUM, form="portable"),
    Shape(1, sum(DOCUMENTS), 16, 128, lengths=DOCUMENTS),
]
CASES = [case for shape in SHAPES for case in shape.cases()]
