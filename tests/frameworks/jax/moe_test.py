import fusedops_jax as fo
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from . import formulas
from .compare import BF16, F32, assert_matches, normal

EXPERTS, WIDTH, HIDDEN = 4, 16, 8
#: Of the three activations between the kernels, and of their gradients.
ROUNDINGS = 6


def route(logits, top_k, coefficient):
    """-> each expert's weight or 0, and the auxiliary loss"""
    chosen = jax.nn.one_hot(jax.lax.top_k(logits, top_k)[1], EXPERTS).sum(-2) > 0
    shares = (each.reshape(-1, EXPERTS).mean(0) for each in (chosen / top_k, jax.nn.softmax(logits)))
    return jax.nn.softmax(logits, where=chosen), coefficient * EXPERTS * jnp.vdot(*shares)


def spread(experts, weights):
    return (jax.nn.one_hot(experts, EXPERTS) * weights[..., None]).sum(-2)


def all_experts(x, weights, up, down):
    hidden = formulas.swiglu(jnp.einsum("...w,ehw->...eh", x, up))
    return jnp.einsum("...e,...eh,ewh->...w", weights, hidden, down)


def expert_weights():
    return normal(BF16, EXPERTS, 2 * HIDDEN, WIDTH, scale=0.25), normal(BF16, EXPERTS, WIDTH, HIDDEN, scale=0.25)


def test_the_router_and_its_auxiliary_loss():
    def fused(logits):
        experts, weights, aux_loss = fo.moe_router(logits, 2, aux_loss_coeff=0.5)
        return spread(experts, weights), aux_loss

    assert_matches(fused, lambda logits: route(logits, 2, 0.5), normal(F32, 2, 5, EXPERTS))


def test_the_router_with_groups_and_a_bias_that_only_chooses():
    def fused(logits, bias):
        experts, weights, aux_loss = fo.moe_router(
            logits, 2, score="sigmoid", scaling_factor=2.5, expert_bias=bias, groups=2, chosen_groups=1
        )
        return spread(experts, weights), aux_loss

    def reference(logits, bias):
        scores = jax.nn.sigmoid(logits)
        chosen = scores * (np.arange(EXPERTS) // 2 == (scores + bias).reshape(-1, 2, 2).sum(-1).argmax(-1)[:, None])
        return 2.5 * chosen / chosen.sum(-1, keepdims=True), jnp.zeros(())

    assert_matches(fused, reference, normal(F32, 9, EXPERTS), normal(F32, EXPERTS, scale=0.3))


def test_grouped_linear_with_an_empty_group_and_rows_after_the_last():
    membership = np.eye(4, 3, dtype=F32)[[0, 0, 0, 2, 2, 2, 2, 3, 3]]
    assert_matches(
        fo.grouped_linear,
        lambda x, weight, _: jnp.einsum("tg,ti,goi->to", membership, x, weight),
        *(normal(BF16, 9, 13), normal(BF16, 3, 11, 13), np.array([3, 0, 4], np.int32)),
    )


@pytest.mark.parametrize("tokens", [3, 0])
def test_experts_of_which_some_are_none(tokens):
    assert_matches(
        fo.moe_experts,
        lambda x, experts, weights, *both: all_experts(x, spread(experts, weights), *both),
        normal(BF16, tokens, WIDTH),
        np.array([[3, 0], [-1, 3], [-1, -1]], np.int32)[:tokens],
        *(normal(F32, tokens, 2), *expert_weights()),
        roundings=ROUNDINGS,
    )


@pytest.mark.parametrize("tokens", [(2, 5), (3,)])
def test_the_layer(tokens):
    def reference(x, router, up, down):
        weights, aux_loss = route(x @ router.T, 2, 0.5)
        return all_experts(x, weights, up, down), aux_loss

    assert_matches(
        lambda x, router, up, down: fo.moe(x, router, up, down, 2, aux_loss_coeff=0.5),
        reference,
        *(normal(BF16, *tokens, WIDTH), normal(BF16, EXPERTS, WIDTH, scale=0.25), *expert_weights()),
        roundings=ROUNDINGS,
    )


def test_a_float32_router_is_not_rounded_to_tf32():
    inputs = (normal(BF16, 3, WIDTH), normal(F32, EXPERTS, WIDTH), *expert_weights())
    program = jax.make_jaxpr(lambda x, router, up, down: fo.moe(x, router, up, down, 2))(*inputs)
    (product,) = (each for each in program.eqns if each.primitive.name == "dot_general")
    assert product.params["precision"] == (jax.lax.Precision.HIGHEST,) * 2
