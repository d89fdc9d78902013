"""Runs the trainer and examples/run as a user does.

usage: trainer_test.py TRAINER [unittest's arguments]
"""

import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

RUN_SCRIPT = str(Path(__file__).resolve().parents[2] / "examples" / "run")
TRAINER = str(Path(sys.argv.pop(1)).resolve())
SENTENCE = b"the quick brown fox jumps over the lazy dog. "
SHORTEST_TEXT = 1000
TINY_MODEL = "--window 4 --width 32 --hidden 32 --blocks 2 --batch 32"
TINY = f"{TINY_MODEL} --steps 4 --warmup 2 --lr 0.02 --val-bytes 40 --sample 0"


def find(pattern: str, output: str) -> str:
    match = re.search(pattern, output)
    if match is None:
        raise AssertionError(f"no {pattern!r} in:\n{output}")
    return match[1]


def best_loss(output: str) -> float:
    return float(find(r"Best validation loss: (\S+)", output))


def checksum(output: str) -> str:
    return find(r"Checksum of the final weights: (\w+)", output)


class InFolder(unittest.TestCase):
    """Commands run in a new folder, which holds text.txt."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.write("text.txt", SENTENCE * 50)

    def write(self, name: str, content: bytes) -> None:
        (self.folder / name).write_bytes(content)

    def execute(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, errors="replace", check=False)

    def succeed(self, *command: str) -> str:
        result = self.execute(*command)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def train(self, flags: str = "") -> str:
        return self.succeed(TRAINER, "text.txt", *TINY.split(), *flags.split())

    def assert_refused(self, message: str, *command: str) -> None:
        result = self.execute(*command)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn(message, result.stderr)

    def assert_flags_refused(self, message: str, flags: str) -> None:
        self.assert_refused(message, TRAINER, "text.txt", *TINY.split(), *flags.split())


class Training(InFolder):
    def test_learns_a_sentence_and_writes_it(self) -> None:
        output = self.train("--steps 150 --sample 100")
        self.assertLess(best_loss(output), 0.2)
        self.assertIn("brown fox jumps", output.partition("Sample:")[2])

    def test_no_context_holds_its_label(self) -> None:
        self.write("text.txt", bytes(random.Random(0).choices(b"abcd", k=20_000)))
        self.assertGreater(best_loss(self.train("--steps 60 --val-bytes 200")), 1.3)  # chance is ln 4 = 1.39

    def test_the_validation_part_does_not_train(self) -> None:
        self.write("text.txt", SENTENCE * 45 + b"A" * len(SENTENCE) * 5)
        first = checksum(self.train("--steps 40"))
        self.write("text.txt", SENTENCE * 45 + b"B" * len(SENTENCE) * 5)
        self.assertEqual(checksum(self.train("--steps 40")), first)

    def test_validation_does_not_depend_on_the_batch_size(self) -> None:
        one, other = (best_loss(self.train(f"--steps 1 --lr 0 --val-bytes 0 --batch {size}")) for size in (7, 200))
        self.assertAlmostEqual(one, other, delta=2e-3)

    def test_the_seed_alone_decides_the_bits(self) -> None:
        first = checksum(self.train())
        self.assertEqual(checksum(self.train()), first)
        self.assertEqual(checksum(self.train("--no-graph")), first)
        self.assertEqual(checksum(self.train("--trace trace")), first)
        self.assertNotEqual(checksum(self.train("--seed 2")), first)

    def test_cublas_and_fusedops_agree(self) -> None:
        if "by cuBLAS" not in self.train("--steps 1"):
            self.skipTest("this build has no cuBLAS")
        for precision in ("bf16", "fp8"):
            with self.subTest(precision=precision):
                flags = f"--precision {precision} --width 144 --hidden 160 --batch 176 --lr 0.002"
                ours = self.train(f"{flags} --no-cublas")
                self.assertIn("by fusedops", ours)
                self.assertAlmostEqual(best_loss(ours), best_loss(self.train(flags)), delta=0.02)

    def test_the_shortest_text_holds_the_largest_window(self) -> None:
        self.write("text.txt", (bytes(range(256)) * 4)[:SHORTEST_TEXT])
        self.train("--window 256 --width 256 --steps 2 --sample 2")

    def test_divergence_stops_the_run(self) -> None:
        self.assert_flags_refused("loss is not finite", "--lr 1000 --weight-decay 1000 --steps 40")

    def test_a_trace_overwrites_nothing(self) -> None:
        self.train("--trace trace")
        weights = (self.folder / "trace" / "weights.f32").read_bytes()
        self.assert_flags_refused("trace is not empty", "--trace trace --seed 2")
        self.assertEqual((self.folder / "trace" / "weights.f32").read_bytes(), weights)
        self.assert_flags_refused("cannot create the folder text.txt", "--trace text.txt")


class Fp8(InFolder):
    def train(self, flags: str = "") -> str:
        return super().train(f"--precision fp8 {flags}")

    def test_learns_a_sentence_and_writes_it(self) -> None:
        output = self.train("--steps 150 --sample 100")
        self.assertLess(best_loss(output), 0.2)
        self.assertIn("brown fox jumps", output.partition("Sample:")[2])

    def test_follows_bf16(self) -> None:
        """Over more than one block along every axis, so that each scale has to be in its place."""
        words = SENTENCE.split()
        self.write("text.txt", b" ".join(random.Random(0).choices(words, k=4000)))
        flags = "--width 144 --hidden 160 --blocks 1 --batch 176 --steps 16 --lr 0.003 --val-bytes 200"
        fp8, bf16 = self.train(flags), self.train(f"{flags} --precision bf16")
        self.assertAlmostEqual(best_loss(fp8), best_loss(bf16), delta=0.03)
        self.assertNotEqual(checksum(fp8), checksum(bf16))

    def test_the_seed_alone_decides_the_bits(self) -> None:
        first = checksum(self.train())
        self.assertEqual(checksum(self.train()), first)
        self.assertEqual(checksum(self.train("--no-graph")), first)


class Experts(InFolder):
    FP8 = "--precision fp8 --width 128 --hidden 64 --lr 0.005"

    def train(self, flags: str = "") -> str:
        return super().train(f"--experts 3 --blocks 1 {flags}")

    def test_learns_a_sentence_and_writes_it(self) -> None:
        for flags in ("--steps 100", f"--steps 40 {self.FP8}"):
            with self.subTest(flags=flags):
                output = self.train(f"{flags} --sample 70")
                self.assertLess(best_loss(output), 0.3)
                self.assertIn("brown fox jumps", output.partition("Sample:")[2])

    def test_the_auxiliary_loss_spreads_the_tokens(self) -> None:
        def imbalance(aux_loss: float) -> float:
            output = self.train(f"--experts 8 --top-k 1 --batch 128 --steps 20 --aux-loss {aux_loss}")
            return statistics.mean(map(float, re.findall(r"busiest expert (\S+)x", output)[-10:]))

        self.assertLess(imbalance(1) + 0.3, imbalance(0))

    def test_the_seed_alone_decides_the_bits(self) -> None:
        for flags in ("--blocks 2", self.FP8):
            with self.subTest(flags=flags):
                self.assertEqual(checksum(self.train(flags)), checksum(self.train(f"{flags} --no-graph")))


class BadInput(InFolder):
    def assert_file_refused(self, name: str, message: str) -> None:
        for program in (TRAINER, RUN_SCRIPT):
            with self.subTest(program=program, name=name):
                self.assert_refused(message, program, "--steps", "1", "--no-cublas", name)

    def test_bad_files(self) -> None:
        self.write("empty file", b"")
        self.write("short", b"x" * (SHORTEST_TEXT - 1))
        (self.folder / "folder").mkdir()
        os.mkfifo(self.folder / "pipe")
        self.assert_file_refused("missing", "missing does not exist")
        self.assert_file_refused("empty file", "empty file is empty")
        self.assert_file_refused("short", "short is too short: it has 999 bytes, and training needs 1000")
        self.assert_file_refused("folder", "folder is a directory")
        self.assert_file_refused("pipe", "pipe is not a regular file")

    @unittest.skipIf(os.geteuid() == 0, "root can read any file")
    def test_unreadable_file(self) -> None:
        (self.folder / "text.txt").chmod(0)
        self.assert_file_refused("text.txt", "cannot read text.txt: Permission denied")

    def test_no_file(self) -> None:
        self.assert_refused("name a text file", TRAINER)

    def test_bad_flags(self) -> None:
        for flags, message in {
            "--steps": "--steps needs a value",
            "--steps 0": "--steps must be a whole number from 1 to",
            "--steps 1.5": "not '1.5'",
            "--batch many": "--batch must be a whole number",
            "--seed 99999999999999999999": "--seed must be a whole number",
            "--lr -1": "--lr must be a number from 0 to",
            "--lr nan": "--lr must be a number",
            "--width 30": "--width (30) must be a multiple of --window (4)",
            "--precision fp4": "--precision must be bf16 or fp8, not 'fp4'",
            "--experts -1": "--experts must be a whole number from 0 to 2048",
            "--experts 2 --top-k 3": "--top-k (3) must be at most --experts (2)",
            "--experts 2 --precision fp8": "--width must be a multiple of 128 and --hidden of 64",
            "--colour": "unknown flag --colour",
            "other.txt": "only one text file",
        }.items():
            with self.subTest(flags=flags):
                self.assert_flags_refused(message, flags)

    def test_both_programs_list_the_same_flags(self) -> None:
        flags = self.succeed(TRAINER, "--help").partition("\n")[2]
        self.assertIn("--steps N", flags)
        self.assertIn(flags, self.succeed(RUN_SCRIPT, "--help"))


if __name__ == "__main__":
    unittest.main()
