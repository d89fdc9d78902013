"""The router, the sort, and the moves between tokens and experts. Peers get their indices ready-made, as int64."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .. import formats
from ..case import Call, Case, Contest, compiled, eager_and_compiled, poisoned, random, same_bytes, within_rounding
from ..library import Library
from .fused_fp8 import mostly_equal

# As in bench/calls/moe_routing.cpp.
AUX_LOSS_COEFF, SCALING_FACTOR, GROUPS, CHOSEN_GROUPS = 0.01, 2.5, 8, 4


def distinct_logits(tokens: int, experts: int) -> Tensor:
    """In [-4, 4). PyTorch's top-k breaks ties in no fixed way."""
    places = torch.rand(tokens, experts, device="cuda").argsort(1)
    return (places + torch.rand(tokens, experts, device="cuda") / 2) * (8 / experts) - 4


def count(chosen: Tensor, experts: int) -> Tensor:
    """`bincount` would wait for the device."""
    flat = chosen.flatten()
    return flat.new_zeros(experts).scatter_add_(0, flat, torch.ones_like(flat))


def route(logits: Tensor, k: int) -> list[Tensor]:
    best, chosen = logits.topk(k)
    return [chosen, best.softmax(1)]


def route_aux(logits: Tensor, k: int) -> list[Tensor]:
    tokens, experts = logits.shape
    chosen, weights = route(logits, k)
    counts = count(chosen, experts).to(logits.dtype)
    loss = (logits.softmax(1).sum(0) * counts).sum() * (AUX_LOSS_COEFF * experts / (k * tokens**2))
    return [chosen, weights, counts, loss]


def route_aux_backward(dweights: Tensor, logits: Tensor, chosen: Tensor, counts: Tensor) -> list[Tensor]:
    (tokens, experts), k = logits.shape, chosen.shape[1]
    weights, probabilities = logits.gather(1, chosen).softmax(1), logits.softmax(1)
    upstream = counts * (AUX_LOSS_COEFF * experts / (k * tokens**2))
    dlogits = probabilities * (upstream - (probabilities * upstream).sum(1, keepdim=True))
    return [dlogits.scatter_add_(1, chosen, weights * (dweights - (weights * dweights).sum(1, keepdim=True)))]


def route_grouped(logits: Tensor, bias: Tensor, k: int) -> list[Tensor]:
    scores = logits.sigmoid()
    ranked = (scores + bias).view(len(logits), GROUPS, -1)
    group_scores = ranked.topk(k // CHOSEN_GROUPS).values.sum(2)
    best_groups = group_scores.topk(CHOSEN_GROUPS, sorted=False).indices
    penalty = torch.full_like(group_scores, -torch.inf).scatter_(1, best_groups, 0)
    chosen = (ranked + penalty[:, :, None]).flatten(1).topk(k).indices
    weights = scores.gather(1, chosen)
    return [chosen, weights * (SCALING_FACTOR / (weights.sum(1, keepdim=True) + 1e-20))]


def sort_choices(chosen: Tensor, experts: int) -> list[Tensor]:
    # Narrow keys save the radix sort passes.
    keys, choices = chosen.flatten().to(torch.uint8 if experts <= 256 else torch.int16).sort(stable=True)
    rows = torch.empty_like(choices).scatter_(0, choices, torch.arange(len(choices), device="cuda"))
    ends = torch.searchsorted(keys, torch.arange(experts, device="cuda").to(keys.dtype), right=True)
    return [rows.view_as(chosen), choices, ends.diff(prepend=ends.new_zeros(1))]


def same_integers(got: Tensor, want: Tensor) -> str:
    return same_bytes(got, want.to(got.dtype))


def outputs_like(results: list[Tensor]) -> list[Tensor]:
    return [
        poisoned(each.numel(), dtype=torch.float32 if each.is_floating_point() else torch.int32) for each in results
    ]


def router(has_aux: bool, tokens: int, k: int, experts: int, library: Library) -> Contest:
    function = route_aux if has_aux else route
    logits = distinct_logits(tokens, experts)
    expected = function(logits.double(), k)
    outputs = outputs_like(expected)
    ours = partial(library.call, "router_aux" if has_aux else "router", tokens, k, experts, logits, *outputs)
    comparisons = [same_integers, *[within_rounding] * (len(outputs) - 1)]
    return Contest(ours, eager_and_compiled(function, logits, k), lambda: outputs, lambda: expected, comparisons)


def grouped_router(tokens: int, k: int, experts: int, library: Library) -> Contest:
    """Rounding reorders a few biased scores."""
    inputs = [distinct_logits(tokens, experts), random(experts, dtype=torch.float32) / 50]
    expected = [each.flatten().float() for each in route_grouped(inputs[0].double(), inputs[1].double(), k)]
    chosen, weights = poisoned(tokens * k, dtype=torch.int32), poisoned(tokens * k, dtype=torch.float32)
    ours = partial(library.call, "router_grouped", tokens, k, experts, *inputs, chosen, weights)
    peers = eager_and_compiled(route_grouped, *inputs, k)
    return Contest(ours, peers, lambda: [chosen.float(), weights], lambda: expected, [mostly_equal] * 2)


def router_backward(tokens: int, k: int, experts: int, library: Library) -> Contest:
    # As small as under a mean loss, so that the auxiliary loss's part counts in the check.
    logits, dweights = distinct_logits(tokens, experts), random(tokens, k, dtype=torch.float32) * (0.01 / tokens)
    chosen, _, counts, _ = route_aux(logits, k)
    dlogits = poisoned(tokens, experts, dtype=torch.float32)

    def by_autograd() -> list[Tensor]:
        leaf = logits.double().requires_grad_()
        _, weights, _, loss = route_aux(leaf, k)
        return list(torch.autograd.grad((weights * dweights).sum() + loss, leaf))

    arguments = [tokens, k, experts, dweights, logits, chosen.int(), counts, dlogits]
    peers = eager_and_compiled(route_aux_backward, dweights, logits, chosen, counts)
    return Contest(partial(library.call, "router_aux_backward", *arguments), peers, lambda: [dlogits], by_autograd)


def sort(tokens: int, k: int, experts: int, library: Library) -> Contest:
    chosen = route(distinct_logits(tokens, experts), k)[0]
    expected = sort_choices(chosen, experts)
    outputs = outputs_like(expected)
    ours = partial(library.call, "sort", tokens, k, experts, chosen.int(), *outputs)
    peers = eager_and_compiled(sort_choices, chosen, experts)
    return Contest(ours, peers, lambda: outputs, lambda: expected, [same_integers] * 3)


class Routing:
    """A random row map, and our calls on it."""

    def __init__(self, tokens: int, k: int, experts: int, cols: int, library: Library) -> None:
        self.rows, self.choices, _ = sort_choices(route(distinct_logits(tokens, experts), k)[0], experts)
        self.token_of_row = self.choices // k
        self.library = library
        self.arguments = [tokens, k, cols, self.rows.int(), self.choices.int()]
        self.tokens_shape, self.permuted_shape = (tokens, cols), (tokens * k, cols)

    def ours(self, entry: str, *tensors: Tensor) -> Call:
        return partial(self.library.call, entry, *self.arguments, *tensors)


def gather(x: Tensor, token_of_row: Tensor) -> list[Tensor]:
    return [x.index_select(0, token_of_row)]


def scatter(x: Tensor, rows: Tensor) -> list[Tensor]:
    """It reads each token once."""
    return [x.new_empty(rows.numel(), x.shape[1]).index_put_((rows,), x[:, None])]


def combine(yp: Tensor, rows: Tensor, weights: Tensor | None) -> list[Tensor]:
    terms = yp[rows] if weights is None else yp[rows] * weights[:, :, None]
    return [terms.sum(1).to(yp.dtype)]


def combine_backward(dy: Tensor, yp: Tensor, rows: Tensor, weights: Tensor) -> list[Tensor]:
    dyp = torch.empty_like(yp).index_put_((rows,), (dy[:, None] * weights[:, :, None]).to(yp.dtype))
    return [dyp, (dy[:, None].float() * yp[rows]).sum(2)]


def permute(routing: Routing) -> Contest:
    x, xp = random(*routing.tokens_shape), poisoned(*routing.permuted_shape)
    by_scatter = {f"{name} scatter": call for name, call in eager_and_compiled(scatter, x, routing.rows).items()}
    peers = eager_and_compiled(gather, x, routing.token_of_row) | by_scatter
    expected = partial(gather, x, routing.token_of_row)
    return Contest(routing.ours("permute", x, xp), peers, lambda: [xp], expected, [same_bytes])


def permute_fp8(both_directions: bool, routing: Routing) -> Contest:
    def function(x: Tensor, token_of_row: Tensor) -> list[Tensor]:
        # A token's blocks are the same in all of its copies, so they are quantized before they move.
        codes, scales = formats.fp8_1x128(x)
        outputs = [codes.view(torch.uint8)[token_of_row], scales[token_of_row]]
        if both_directions:
            codes, scales = formats.quantized(x[token_of_row], 128, 1, formats.power_of_two_rule)
            outputs += [codes.t().contiguous(), scales.t()]
        return outputs

    x = random(*routing.tokens_shape)
    expected = function(x, routing.token_of_row)
    expected[1::2] = map(formats.transposed_layout, expected[1::2])
    outputs = [poisoned(want.numel() * want.element_size(), dtype=torch.uint8) for want in expected]
    ours = routing.ours("permute_fp8_1x128" + "_both_directions" * both_directions, x, *outputs)
    peers = eager_and_compiled(function, x, routing.token_of_row)
    return Contest(ours, peers, lambda: outputs, lambda: expected, [same_bytes] * len(outputs))


def unpermute(is_weighted: bool, routing: Routing) -> Contest:
    yp, y = random(*routing.permuted_shape), poisoned(*routing.tokens_shape)
    weights = torch.rand(routing.rows.shape, device="cuda") if is_weighted else None
    ours = routing.ours("permute_backward", yp, y) if weights is None else routing.ours("unpermute", yp, weights, y)
    # This is PyTorch's one fused kernel for it, which takes its weights rounded.
    rounded = None if weights is None else weights.bfloat16()
    peers: dict[str, Call] = {
        "PyTorch": partial(torch.nn.functional.embedding_bag, routing.rows, yp, mode="sum", per_sample_weights=rounded),
        "torch.compile": compiled(combine, yp, routing.rows, weights),
    }
    return Contest(ours, peers, lambda: [y], lambda: combine(yp.float(), routing.rows, weights))


def unpermute_backward(routing: Routing) -> Contest:
    dy, yp, dyp = random(*routing.tokens_shape), random(*routing.permuted_shape), poisoned(*routing.permuted_shape)
    weights = torch.rand(routing.rows.shape, device="cuda")
    dweights = poisoned(*weights.shape, dtype=torch.float32)
    return Contest(
        routing.ours("unpermute_backward", dy, yp, weights, dyp, dweights),
        eager_and_compiled(combine_backward, dy, yp, routing.rows, weights),
        lambda: [dyp, dweights],
        lambda: combine_backward(dy.float(), yp.float(), routing.rows, weights),
    )


def routing_case(name: str, make: Callable[[int, int, int, Library], Contest], experts: int, passes: int = 1) -> Case:
    """`passes` counts the fp32 matrices of logits."""
    tokens, k = 16384, 8
    size = 4 * tokens * (passes * experts + (2 if passes else 3) * k)
    return Case(f"{name}/T{tokens}_top{k}_E{experts}", size, partial(make, tokens, k, experts))


def move_case(
    name: str, make: Callable[[Routing], Contest], row_bytes: int, tokens: int = 16384, k: int = 8, experts: int = 128
) -> Case:
    """`row_bytes` is what moves for each element of a permuted row. Tokens count once, and scales not at all."""
    cols = 4096
    return Case(
        f"{name}/T{tokens}_top{k}_E{experts}_H{cols}",
        tokens * cols * (2 + k * row_bytes),
        lambda library: make(Routing(tokens, k, experts, cols, library)),
    )


CASES = [
    routing_case("moe_router", partial(router, False), 128),
    routing_case("moe_router_aux", partial(router, True), 128),
    routing_case("moe_router_aux_bwd", router_backward, 128, passes=2),
    routing_case("moe_router_grouped", grouped_router, 256),
    routing_case("moe_sort", sort, 128, passes=0),
    move_case("moe_permute", permute, 2),
    move_case("moe_permute", permute, 2, tokens=32768, k=2, experts=8),
    move_case("moe_permute_fp8_1x128", partial(permute_fp8, False), 1),
    move_case("moe_permute_fp8_both_directions", partial(permute_fp8, True), 2),
    move_case("moe_permute_bwd", partial(unpermute, False), 2),
    move_case("moe_unpermute", partial(unpermute, True), 2),
    move_case("moe_unpermute", partial(unpermute, True), 2, tokens=32768, k=2, experts=8),
    move_case("moe_unpermute_bwd", unpermute_backward, 4),
]
