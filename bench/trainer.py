"""Races the trainer against its PyTorch twin, and updates bench/results/<card>-trainer.csv.

Each side trains in a process of its own, on random tokens. After a warm-up, this script takes the speed that the side
reports, and reads from the driver how much of the GPU's memory it holds.
"""

import argparse
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from array import array
from dataclasses import asdict
from pathlib import Path

import torch
from harness.results import results_file, update
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "examples"))
from twin import Settings, Twin

STEPS_PER_REPORT = 20
REPORTS = 6
WARM_UP_REPORTS = 2
TOKENS = 1 << 22
GPT2 = Settings(
    layers=12,
    heads=12,
    kv_heads=12,
    width=768,
    hidden=2048,
    vocabulary=50304,
    context=1024,
    batch=32,
    steps=STEPS_PER_REPORT * REPORTS,
    warmup=200,
    lr=6e-4,
    min_lr=6e-5,
    beta1=0.9,
    beta2=0.95,
    weight_decay=0.1,
)
# Autocast alone leaves the residual stream in fp32. The trainer keeps it in bf16, which a twin can do too.
TWIN_STREAMS = {"torch.compile": torch.float32, "torch.compile bf16 stream": torch.bfloat16}


def train_twin(tokens_file: Path, stream: torch.dtype) -> None:
    """Reports as the trainer does."""
    tokens = torch.frombuffer(bytearray(tokens_file.read_bytes()), dtype=torch.uint16).long().cuda()
    shapes = GPT2.shapes().values()
    twin = Twin(
        GPT2,
        [0.02 * torch.randn(s, device="cuda") if len(s) > 1 else torch.ones(s, device="cuda") for s in shapes],
        stream,
    )
    loss_of = torch.compile(twin.loss, fullgraph=True, dynamic=False)
    offsets = torch.arange(GPT2.context, device="cuda")
    for report in range(REPORTS):
        start = time.perf_counter()
        for step in range(report * STEPS_PER_REPORT, (report + 1) * STEPS_PER_REPORT):
            positions = (torch.randint(len(tokens) - GPT2.context, (GPT2.batch, 1), device="cuda") + offsets).flatten()
            with torch.autocast("cuda", torch.bfloat16), sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
                loss, _ = loss_of(tokens[positions], tokens[positions + 1])
            loss.backward()
            twin.update(step)
        last_loss = loss.item()
        speed = STEPS_PER_REPORT * GPT2.batch * GPT2.context / (time.perf_counter() - start)
        print(f"step {step + 1:5}/{GPT2.steps}   loss {last_loss:.4f}   {speed:9.0f} tokens/s", flush=True)
        if report == 0:
            torch.cuda.empty_cache()  # what only compiling and tuning needed must not count


def trainer_flags(folder: Path) -> list[str]:
    flags = {"preset": "gpt2", **asdict(GPT2), "token_bits": 16, "val_every": STEPS_PER_REPORT, "val_windows": 1}
    flags |= {"save_every": 0, "sample": 0, "out": folder / "out"}
    return [word for name, value in flags.items() for word in (f"--{name.replace('_', '-')}", str(value))]


def measure(side: str, command: list[str]) -> dict[str, str]:
    print(f"{side}:", flush=True)
    free_before = torch.cuda.mem_get_info()[0]
    speeds: list[float] = []
    most_bytes = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            if speed := re.search(r"(\d+) tokens/s", line):
                print(" ", line, end="", flush=True)
                speeds.append(float(speed[1]))
                # Neither side gives memory back while it trains, so what it holds is its peak.
                if len(speeds) >= WARM_UP_REPORTS:
                    most_bytes = max(most_bytes, free_before - torch.cuda.mem_get_info()[0])
    if process.returncode != 0 or len(speeds) != REPORTS:
        sys.exit(f"{side} failed, and no result was written")
    mean_speed = statistics.harmonic_mean(speeds[WARM_UP_REPORTS:])
    return {"impl": side, "tokens_per_s": f"{mean_speed:.0f}", "peak_mib": str(most_bytes >> 20)}


def main() -> None:
    sides = ["fusedops", *TWIN_STREAMS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", help="the built program")
    parser.add_argument("--only", action="append", choices=sides, help="measure this side, and keep the others' rows")
    parser.add_argument("--as-twin", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("the benchmark needs an NVIDIA GPU, and PyTorch with CUDA")
    if arguments.as_twin:
        train_twin(Path(arguments.as_twin[0]), TWIN_STREAMS[arguments.as_twin[1]])
        return
    if not Path(arguments.trainer).is_file():
        sys.exit(f"{arguments.trainer} does not exist; examples/run builds the trainer")

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        tokens = Path(folder, "tokens")
        tokens.write_bytes(array("H", random.Random(0).choices(range(GPT2.vocabulary), k=TOKENS)).tobytes())
        commands = {side: [sys.executable, __file__, "-", "--as-twin", str(tokens), side] for side in TWIN_STREAMS}
        commands["fusedops"] = [arguments.trainer, str(tokens), *trainer_flags(Path(folder))]
        rows = [measure(side, commands[side]) for side in dict.fromkeys(arguments.only or sides)]
    update(results_file("-trainer"), rows)
    for row in rows:
        print(f"{row['impl']:26} {row['tokens_per_s']:>8} tokens/s {row['peak_mib']:>7} MiB")


if __name__ == "__main__":
    main()
