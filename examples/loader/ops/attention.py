"""Attention on [batch, tokens, heads, size].

`bias` is [batch, heads, queries, keys], of which the first three may be 1. `key` holds dropout's seed and offset, as
two 64-bit numbers or their four halves. A side of the window that is -1 is open, and a `soft_cap` of 0 is none.
"""

from ..calls import Call, Dense, Heads, Spec, exported, op
from .checks import FLOAT32, HALVES, INT32, Checks, flag, floats

#: The sizes of a head and of its values that are compiled. A call takes the first pair that holds its own.
SIZES = ((64, 64), (128, 128), (192, 128), (256, 256))
KEYS = (Spec((2,), "int64"), Spec((4,), "uint32"))


def form_of(
    check: Checks, inputs: tuple[Spec, Spec, Spec], extras: tuple[Spec | None, ...], soft_cap: float, dropout: float
) -> tuple[str, tuple[str, ...]]:
    """The instance of `glue::attention_form`, and its label."""
    q, k, v = inputs
    bias, alibi_slopes, sinks, *sequences, key = extras
    kind = check.type_of("q", q, HALVES, rank=4)
    check.type_of("k", k, {q.dtype: kind}, rank=4)
    check.type_of("v", v, {q.dtype: kind}, rank=4)
    bias_kind = check.type_of("bias", bias, rank=4) if bias else "void"
    check.has("alibi_slopes", alibi_slopes, FLOAT32, q.shape[2:3])
    check.has("sinks", sinks, FLOAT32, q.shape[2:3])
    for side, tokens, (starts, lengths) in (("query", q, sequences[:2]), ("key", k, sequences[2:])):
        check.starts(f"{side}_starts", starts)
        check.has(f"{side}_lengths", lengths, INT32, (starts.shape[0] - 1,) if starts else tokens.shape[:1])
    check.require(key is None or key in KEYS, "the key must be 2 int64 or 4 uint32")
    check.require(key or not dropout, "dropout needs a key")
    fitting = [(a, b) for a, b in SIZES if q.shape[3] <= a and v.shape[3] <= b]
    check.require(fitting, "the size of a head must be at most 256")
    size, value_size = fitting[0]
    rules = {"soft_cap": soft_cap, f"{bias and bias.dtype}_bias": bias, "alibi": alibi_slopes, "dropout": key}
    arguments = f"{size}, {value_size}, {kind}, {flag(soft_cap)}, {bias_kind}, {flag(alibi_slopes)}, {flag(key)}"
    label = (check.op, q.dtype, str(size), *(name for name, given in rules.items() if given))
    return f"glue::attention_form<{arguments}>", label


def results_of(q: Spec, v: Spec) -> tuple[Spec, Spec]:
    batch, tokens, heads, _ = q.shape
    return Spec((batch, tokens, heads, v.shape[3]), q.dtype), floats(batch, heads, tokens)


@op
def attention(
    q: Heads,
    k: Heads,
    v: Heads,
    bias: Heads | None,
    alibi_slopes: Dense | None,
    sinks: Dense | None,
    query_starts: Dense | None,
    query_lengths: Dense | None,
    key_starts: Dense | None,
    key_lengths: Dense | None,
    key: Dense | None,
    *,
    left: int,
    right: int,
    bottom_right: bool,
    scale: float,
    soft_cap: float,
    dropout: float,
) -> Call:
    """-> out, and the log-sum-exp as [batch, heads, queries]"""
    extras = (bias, alibi_slopes, sinks, query_starts, query_lengths, key_starts, key_lengths, key)
    form, label = form_of(Checks("attention"), (q, k, v), extras, soft_cap, dropout)
    numbers = (left, right, bottom_right, scale, soft_cap, dropout)
    return Call(exported("attention", f"attention<{form}>", *label), results_of(q, v), numbers)


@op
def attention_backward(
    dout: Heads,
    out: Heads,
    dlse: Dense | None,
    lse: Dense,
    q: Heads,
    k: Heads,
    v: Heads,
    bias: Heads | None,
    alibi_slopes: Dense | None,
    sinks: Dense | None,
    query_starts: Dense | None,
    query_lengths: Dense | None,
    key_starts: Dense | None,
    key_lengths: Dense | None,
    key: Dense | None,
    *,
    left: int,
    right: int,
    bottom_right: bool,
    scale: float,
    soft_cap: float,
    dropout: float,
    bias_grad: bool,
) -> Call:
    """-> dq, dk, dv, dbias, dsinks. For `bias_grad`, the bias must have all queries."""
    check = Checks("attention_backward")
    extras = (bias, alibi_slopes, sinks, query_starts, query_lengths, key_starts, key_lengths, key)
    form, label = form_of(check, (q, k, v), extras, soft_cap, dropout)
    values, sums = results_of(q, v)
    for name, tensor, model in (("dout", dout, values), ("out", out, values), ("dlse", dlse, sums), ("lse", lse, sums)):
        check.like(name, tensor, model)
    unit = exported("attention", f"attention_backward<{form}>", *label)
    numbers = (left, right, bottom_right, scale, soft_cap, dropout)
    return Call(unit, (q, k, v, bias if bias_grad else None, sinks), numbers)
