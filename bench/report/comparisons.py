"""Each case of a result file beside its fastest peer and the memory limit."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[1] / "results"
CARDS = {"H100": RESULTS / "h100-80gb-hbm3.csv", "H200": RESULTS / "h200.csv"}
CEILING = "ceiling/stream"

#: A case belongs to the first family whose pattern starts its name.
FAMILIES = {
    "Norms, forward": r"(add_)?(rms|layer)_norm_fwd",
    "Norms, backward": r"(add_)?(rms|layer)_norm_bwd",
    "Activations": r"swiglu_(fwd|bwd)/|(bias_)?gelu",
    "Quantizing": r"fp8_|mxfp|nvfp|dequantize|transpose",
    "Norms and SwiGLU into FP8": r"(add_)?rms_norm_fp8|swiglu\w*_fp8",
    "Softmax": r"\w*softmax",
    "RoPE, dropout and merging": r"rope|(bias_)?dropout|merge_attention",
    "Cross entropy": r"cross_entropy",
    "Focal loss": r"focal",
    "Transducer": r"transducer",
    "Table lookups": r"embedding|index_mul",
    "Batch norm": r"batch_norm",
    "Optimizers": r"adam|sgd|adagrad|novograd|lamb|lars",
    "Lists of tensors": r"l2_norm|infinity_norm|check_finite|unscale|axpby|(un)?flatten",
    "MoE routing and permutation": r"moe_",
    "Dense products": r"gemm(?!_sm80)|linear_",
    "Grouped products": r"grouped_gemm(?!\w*_sm80)",
    "Attention": r"attention(?!_portable)",
    "Portable products and attention": r"\w*_sm80|attention_portable",
}


@dataclass(frozen=True)
class Comparison:
    family: str
    microseconds: float
    share: float  # of the memory limit
    tflops: float | None  # only where arithmetic is the limit
    peer: str
    speedup: float | None  # of a case that has peers


@dataclass(frozen=True)
class Card:
    name: str
    limit: float  # TB/s
    cases: dict[str, Comparison]


def family_of(case: str) -> str:
    for family, pattern in FAMILIES.items():
        if re.match(pattern, case):
            return family
    raise ValueError(f"{case} is in no family of {Path(__file__).name}")


def read_card(name: str) -> Card:
    rows: dict[str, dict[str, dict[str, str]]] = {}
    with CARDS[name].open(newline="") as file:
        for row in csv.DictReader(file):
            rows.setdefault(row["case"], {})[row["impl"]] = row
    limit = max(float(row["tb_per_s"]) for row in rows.pop(CEILING).values())
    cases = {}
    for case, peers in rows.items():
        ours = peers.pop("fusedops")
        time = float(ours["microseconds"])
        peer_time, peer = min(((float(row["microseconds"]), impl) for impl, row in peers.items()), default=(0, ""))
        tflops = float(ours["tflop_per_s"]) if ours["tflop_per_s"] else None
        speedup = peer_time / time if peers else None
        cases[case] = Comparison(family_of(case), time, float(ours["tb_per_s"]) / limit, tflops, peer, speedup)
    return Card(name, limit, cases)
