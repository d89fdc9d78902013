"""Checks the trainer's first gradients and 100 losses against its PyTorch twin's. Other flags go to the trainer."""

import argparse
import importlib.util
import random
import string
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = 100
TOLERANCE = 0.01
GRADIENT_TOLERANCE = 0.03  # a gradient has passed a few dozen roundings to bf16, of up to 0.4% each
SKIPPED = 77


def made_up_text() -> str:
    """Too long to learn by heart in 100 steps: near a loss of zero, a relative difference would mean nothing."""
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 8))) for _ in range(5000)]
    frequencies = [1 / rank for rank in range(1, len(words) + 1)]
    return " ".join(generator.choices(words, frequencies, k=200_000))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("trainer", help="the built program")
    parser.add_argument("--text", type=Path, help="a file to train on, instead of made-up words")
    arguments, flags = parser.parse_known_args()
    if importlib.util.find_spec("torch") is None:
        print("skipped: this Python has no PyTorch")
        return SKIPPED
    from twin_trace import repeat

    with tempfile.TemporaryDirectory() as folder:
        trace, text = Path(folder, "trace"), arguments.text
        if text is None:
            text = Path(folder, "text.txt")
            text.write_text(made_up_text())
        outputs = ["--trace", str(trace), "--out", f"{folder}/out", "--save-every", "0", "--sample", "0"]
        subprocess.run([arguments.trainer, text, *flags, *outputs], check=True, stdout=subprocess.DEVNULL)
        comparison = repeat(trace)

    ours, theirs, errors = comparison.recorded_losses, comparison.repeated_losses, comparison.gradient_errors
    differences = [abs(our - their) / their for our, their in zip(ours, theirs, strict=True)]
    print("step  trainer  PyTorch")
    for step in (0, *range(9, len(ours), 10)):
        print(f"{step + 1:4}  {ours[step]:7.4f}  {theirs[step]:7.4f}")
    print(f"The largest difference in {len(ours)} steps is {max(differences):.3%}.")
    worst = max(errors, key=errors.__getitem__)
    print(f"The largest difference in a gradient of the first step is {errors[worst]:.3%}, in {worst}.")
    if not all(error <= GRADIENT_TOLERANCE for error in errors.values()):
        sys.exit(f"failed: the limit for gradients is {GRADIENT_TOLERANCE:.0%}")
    if len(ours) != STEPS:
        sys.exit(f"failed: the run must have at least {STEPS} steps")
    if not all(difference <= TOLERANCE for difference in differences):
        sys.exit(f"failed: the limit for losses is {TOLERANCE:.0%}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
