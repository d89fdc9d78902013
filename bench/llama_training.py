"""Trains a Hugging Face Llama as it is, with Liger and with fusedops, and updates bench/results/<card>-llama.csv.

All sides have the same random weights and tokens, and PyTorch's attention and fused AdamW, in bfloat16.
"""

import argparse
import gc
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from harness.results import Row, results_file, update
from transformers import AutoModelForCausalLM, LlamaConfig

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples" / "pytorch"))
from fusedops_torch._catalogue import CATALOGUE
from fusedops_torch._kernels import target_of
from fusedops_torch._loader.precompile import Request, precompile
from llama import fuse

#: Llama 3.2 1B
SHAPE = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
BATCH, CONTEXT = 4, 2048
WARM_UP_STEPS, TIMED_STEPS = 3, 10
DEVICE = "cuda"
#: Liger's loss takes this many times its default memory for logits, and so has fewer and larger products.
LIGER_LARGE_CHUNKS = 8
LOSS_TOLERANCE = 0.01

#: Turns a stock model into what is called for a step's loss.
Patch = Callable[[Any], Any]


def with_liger(model: Any, **loss_options: int) -> Any:
    from liger_kernel.transformers import apply_liger_kernel_to_llama

    apply_liger_kernel_to_llama(rope=True, fused_linear_cross_entropy=True, rms_norm=True, swiglu=True, model=model)
    return partial(model, **loss_options)


def sides() -> dict[str, Patch]:
    """Liger is last, because it also changes the module that all Llamas come from."""
    found: dict[str, Patch] = {"stock": lambda model: model, "fusedops": fuse}
    if find_spec("liger_kernel") is None:
        print("Liger is not installed, so it is left out")
        return found
    return {**found, "Liger": with_liger, "Liger large chunks": partial(with_liger, chunk_mem_const=LIGER_LARGE_CHUNKS)}


def measure(side: str, patch: Patch, batches: torch.Tensor) -> Row:
    gc.collect()  # a patched model refers to itself, and the last side's must not count
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    config = LlamaConfig(**SHAPE, max_position_embeddings=CONTEXT, use_cache=False)
    with torch.device(DEVICE):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, attn_implementation="sdpa").train()
    forward = patch(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    for step, tokens in enumerate(batches):
        if step == WARM_UP_STEPS:
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
            start = time.perf_counter()
        loss = forward(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()
    speed = batches[WARM_UP_STEPS:].numel() / (time.perf_counter() - start)
    peak_mib = torch.cuda.max_memory_allocated() >> 20
    print(f"{side:20} {speed:8.0f} tokens/s {peak_mib:7} MiB   last loss {loss.item():.4f}", flush=True)
    return {"impl": side, "tokens_per_s": f"{speed:.0f}", "peak_mib": str(peak_mib), "last_loss": f"{loss.item():.4f}"}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not torch.cuda.is_available():
        sys.exit("the benchmark needs an NVIDIA GPU, and PyTorch with CUDA")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    # First use would compile one at a time.
    ops = ["linear_cross_entropy", "rms_norm", "swiglu", "rope"]
    precompile(CATALOGUE, Request(ops, [target_of(torch.device(DEVICE))]))
    torch.manual_seed(1)
    batches = torch.randint(SHAPE["vocab_size"], (WARM_UP_STEPS + TIMED_STEPS, BATCH, CONTEXT), device=DEVICE)
    rows = [measure(side, patch, batches) for side, patch in sides().items()]
    for row in rows:
        if not abs(float(row["last_loss"]) / float(rows[0]["last_loss"]) - 1) < LOSS_TOLERANCE:
            sys.exit(f"the loss of {row['impl']} is not the stock model's, and no result was written")
    update(results_file("-llama"), rows)


if __name__ == "__main__":
    main()
