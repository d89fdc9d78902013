"""Prints the tables of docs/distributed_cost.md. This is a model: it measures nothing, and needs no GPU."""

import argparse
import csv
from dataclasses import dataclass
from math import ceil, log2
from pathlib import Path

RANKS = (8, 64, 1024)
TRAINER_RESULTS = Path(__file__).parent / "results" / "h100-80gb-hbm3-trainer.csv"

# The trainer's gpt2 preset.
LAYERS, WIDTH, HIDDEN, VOCABULARY, TOKENS = 12, 768, 2048, 50304, 32 * 1024
EMBEDDING = VOCABULARY * WIDTH
PARAMETERS = 2 * EMBEDDING + LAYERS * (4 * WIDTH + 3 * HIDDEN + 2) * WIDTH + WIDTH
BUCKETS = LAYERS + 2
GRADIENT_BYTES, PARAMETER_BYTES = 4, 2

# An expert layer.
MOE_TOKENS, MOE_WIDTH, CHOICES = 4096, 7168, 8


@dataclass(frozen=True)
class Network:
    """Rates are for each GPU and direction, in bytes a microsecond. Times are microseconds."""

    node_size: int
    inside: float
    outside: float
    hop: float

    def gather(self, ranks: int, whole_bytes: float) -> float:
        """Also a reduce-scatter. It runs within nodes, and then between them on all their links."""
        local = min(ranks, self.node_size)
        within = whole_bytes * (1 - 1 / local) / self.inside
        between = whole_bytes / local * (1 - local / ranks) / self.outside
        return self.hop * ceil(log2(ranks)) + within + between

    def all_reduce(self, ranks: int, whole_bytes: float) -> float:
        return 2 * self.gather(ranks, whole_bytes)

    def all_to_all(self, ranks: int, sent_bytes: float) -> float:
        local = min(ranks, self.node_size)
        within, between = (local - 1) / ranks / self.inside, (1 - local / ranks) / self.outside
        return self.hop * ceil(log2(ranks)) + sent_bytes * max(within, between)

    def neighbour(self, ranks: int, sent_bytes: float) -> float:
        """Of the slowest pair."""
        return self.hop + sent_bytes / (self.inside if ranks <= self.node_size else self.outside)


def optimizer_time(network: Network, ranks: int, elements: float, buckets: int) -> float:
    each = sum(network.gather(ranks, size * elements / buckets) for size in (GRADIENT_BYTES, PARAMETER_BYTES))
    return buckets * each + network.all_reduce(ranks, 8)


def expert_time(network: Network, ranks: int, row_bytes: float) -> float:
    """The choices fall on the ranks uniformly and independently."""
    rows = MOE_TOKENS * ranks * (1 - (1 - 1 / ranks) ** CHOICES)
    return network.all_to_all(ranks, rows * row_bytes)


def op_times(network: Network, ranks: int) -> dict[str, float]:
    scales, routing = 4 * ceil(MOE_WIDTH / 128), 8 * CHOICES
    return {
        "`sync_batch_norm`, 256 channels": network.gather(ranks, ranks * (12 * 256 + 16)),
        "`sync_batch_norm_backward`": network.all_reduce(ranks, 8 * 256 + 16),
        "`vocab_parallel_cross_entropy`, 4096 rows": network.gather(ranks, ranks * 16 * 4096),
        "`reduce_amax`, 1000 tensors": network.all_reduce(ranks, 4000),
        "`halo_exchange`, 1 MiB to a neighbour": network.neighbour(ranks, 1 << 20),
        "`moe_dispatch` in bf16": expert_time(network, ranks, 2 * MOE_WIDTH + routing),
        "`moe_dispatch` in FP8": expert_time(network, ranks, MOE_WIDTH + scales + routing),
        "`moe_combine`": expert_time(network, ranks, 2 * MOE_WIDTH),
        "a sharded Adam step of the model below": optimizer_time(network, ranks, PARAMETERS, BUCKETS),
    }


def step_times(network: Network, ranks: int, alone: float) -> dict[str, float]:
    everything = optimizer_time(network, ranks, PARAMETERS, BUCKETS)
    # Backward ends with the embedding, and forward starts with it.
    exposed = optimizer_time(network, ranks, EMBEDDING, 1)
    return {
        "without overlap": (alone + everything) / 1000,
        "all but the embedding's bucket overlapped": (max(alone, everything - exposed) + exposed) / 1000,
    }


def print_table(title: str, columns: list[dict[str, float]], digits: int) -> None:
    print(f"| {title} | " + " | ".join(f"{ranks} GPUs" for ranks in RANKS) + " |\n|---|" + "--:|" * len(RANKS))
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(f"{column[name]:.{digits}f}" for column in columns) + " |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--node-size", type=int, default=8, help="GPUs in a node")
    parser.add_argument("--inside", type=float, default=360, help="GB/s from a GPU within its node")
    parser.add_argument("--outside", type=float, default=40, help="GB/s from a GPU to other nodes")
    parser.add_argument("--hop", type=float, default=5, help="microseconds of latency for each doubling of the ranks")
    given = parser.parse_args()
    if min(given.node_size, given.inside, given.outside) <= 0 or given.hop < 0:
        parser.error("the node size and the rates must be positive, and the latency not negative")
    network = Network(given.node_size, 1000 * given.inside, 1000 * given.outside, given.hop)
    with TRAINER_RESULTS.open(newline="") as file:
        speed = next(float(row["tokens_per_s"]) for row in csv.DictReader(file) if row["impl"] == "fusedops")
    alone = 1e6 * TOKENS / speed
    print_table("Modelled µs of communication", [op_times(network, ranks) for ranks in RANKS], 0)
    print(f"{PARAMETERS / 1e6:.0f} million parameters; a step on one GPU takes {alone / 1000:.1f} ms\n")
    print_table("Modelled ms a step", [step_times(network, ranks, alone) for ranks in RANKS], 1)


if __name__ == "__main__":
    main()
