"""Rotary position embedding."""

from ..calls import Call, Dense, Heads, Rows, exported, op
from .checks import INDICES, Checks


@op
def rope(
    q: Heads,
    k: Heads | None,
    cos: Rows,
    sin: Rows,
    positions: Rows | None,
    starts: Dense | None,
    *,
    interleaved: bool,
    backward: bool,
) -> Call:
    """-> q, k. They are [batch, tokens, heads, size], the tables [positions, pairs], `positions` [(batch,) tokens]."""
    check = Checks("rope")
    kind = check.type_of("q", q, rank=4)
    if k:
        check.type_of("k", k, {q.dtype: kind}, rank=4)
    table_kind = check.type_of("cos", cos, rank=2)
    check.like("sin", sin, cos)
    check.has("positions", positions, INDICES)
    check.starts("starts", starts)
    unit = exported("rope", f"rope<{kind}, {table_kind}>", "rope", q.dtype, f"{cos.dtype}_table")
    position_bytes = 8 if positions and positions.dtype == "int64" else 4
    return Call(unit, (q, k), (interleaved, backward, k is not None, position_bytes))
