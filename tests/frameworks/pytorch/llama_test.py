"""A Hugging Face Llama with our ops, beside the stock one."""

import copy
from collections import Counter

import pytest
import torch

transformers = pytest.importorskip("transformers")

from llama import fuse  # noqa: E402

ON_GPU = torch.cuda.is_available()
VOCABULARY, WIDTH, LAYERS, BATCH, TOKENS = (4000, 256, 4, 8, 128) if ON_GPU else (48, 32, 2, 2, 12)
# Each precision has kernels of its own, which take long to compile for the CPU.
each_precision = pytest.mark.parametrize("precision", ["autocast", "float32", "bfloat16"] if ON_GPU else ["autocast"])


def models(device, precision="autocast", **changes):
    """The stock one, and a fused copy. The weights are large enough for attention to depend on the positions."""
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=WIDTH * 3 // 2,
        num_hidden_layers=LAYERS,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=WIDTH**-0.5,
        **changes,
    )
    stock = transformers.LlamaForCausalLM(config)
    for param in stock.parameters():
        if param.dim() == 1:
            param.data.uniform_(0.5, 1.5)
    stock.to(device, torch.bfloat16 if precision == "bfloat16" else torch.float32)
    return stock, fuse(copy.deepcopy(stock))


def run(model, precision="autocast", **inputs):
    with torch.autocast(model.device.type, torch.bfloat16, enabled=precision == "autocast"):
        return model(**inputs)


def counting(device):
    """Sequences that can be learnt."""
    return ((torch.randint(48, (BATCH, 1)) + 5 * torch.arange(TOKENS)) % 48).to(device)


def distance(ours, theirs):
    return ((ours.float() - theirs.float()).norm() / theirs.float().norm()).item()


@each_precision
def test_follows_the_stock_loss_for_50_steps(device, precision):
    batches = [counting(device) for _ in range(50)]

    def losses_of(model):
        # At higher rates, rounding alone takes the stock model percents away from its own float32 run.
        optimizer, losses = torch.optim.AdamW(model.parameters(), lr=0.04 / WIDTH), []
        for tokens in batches:
            loss = run(model, precision, input_ids=tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        return torch.tensor(losses)

    stock, fused = map(losses_of, models(device, precision))
    assert stock[-1] < stock[0] / 2
    tolerance = 1e-3 if precision == "float32" else 2e-2
    torch.testing.assert_close(fused, stock, rtol=tolerance, atol=tolerance / 10)


@each_precision
def test_gradients_with_padding_own_positions_accumulation_and_checkpointing(device, precision):
    tokens = torch.randint(VOCABULARY, (BATCH, TOKENS), device=device)
    mask = torch.ones_like(tokens)
    mask[0, -3:] = 0
    inputs = {
        "input_ids": tokens,
        "attention_mask": mask,
        "position_ids": torch.randint(1, 4, tokens.shape, device=device).cumsum(1),
        "labels": tokens.masked_fill(mask == 0, -100),
        "num_items_in_batch": torch.tensor(3 * tokens.numel()),
    }
    stock, fused = models(device, precision, tie_word_embeddings=True)
    exact = copy.deepcopy(stock).float()
    fused.gradient_checkpointing_enable()
    loss, exact_loss = run(fused, precision, **inputs).loss, exact(**inputs).loss
    (loss + exact_loss + run(stock, precision, **inputs).loss).backward()
    assert distance(loss, exact_loss) < (1e-5 if precision == "float32" else 5e-3)
    for name, ours in fused.named_parameters():
        wanted = exact.get_parameter(name).grad
        assert distance(ours.grad, wanted) < 2 * distance(stock.get_parameter(name).grad, wanted) + 1e-4, name


def test_only_the_fused_instance_runs_our_ops(device):
    stock, fused = models(device)
    tokens = counting(device)

    def our_ops(model):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            run(model, input_ids=tokens, labels=tokens)
        return Counter(event.name.partition("::")[2] for event in profile.events() if event.name.startswith("fusedops"))

    assert our_ops(fused) == {"norm": 2 * LAYERS + 1, "gated": LAYERS, "rope": LAYERS, "linear_cross_entropy": 1}
    assert not our_ops(stock)
    assert fused.state_dict().keys() == stock.state_dict().keys()


@torch.no_grad()
def test_evaluation_has_logits_and_continues_from_a_cache(device):
    stock, fused = (model.eval() for model in models(device))
    tokens = counting(device)
    expected = run(stock, input_ids=tokens, labels=tokens)
    loss, logits, _ = run(fused, input_ids=tokens, labels=tokens, return_dict=False)
    assert distance(loss, expected.loss) < 5e-3
    assert distance(logits, expected.logits) < 3e-2
    cache = run(fused, input_ids=tokens[:, :-1]).past_key_values
    last = run(fused, input_ids=tokens[:, -1:], past_key_values=cache).logits
    assert distance(last, expected.logits[:, -1:]) < 3e-2


def test_another_activation_is_refused(device):
    with pytest.raises(ValueError, match="SwiGLU needs silu"):
        models(device, hidden_act="gelu")
