"""Runs the trainer and examples/run as a user does.

usage: trainer_test.py TRAINER [unittest's arguments]
"""

import csv
import os
import random
import re
import statistics
import unittest
from array import array
from pathlib import Path
from xml.etree import ElementTree

from trainer_runs import FP8_EXPERTS, SENTENCE, TRAINER, InFolder, best_loss, checksum

RUN_SCRIPT = str(Path(__file__).resolve().parents[2] / "examples" / "run")
SHORTEST_TEXT = 1000


def sample(output: str) -> str:
    return output.partition("Sample:")[2]


class Training(InFolder):
    def test_learns_a_sentence_and_writes_it(self) -> None:
        for flags in ("--heads 2 --kv-heads 1 --dropout 0.1 --vocabulary 300", "--precision fp8", "--experts 3"):
            with self.subTest(flags=flags):
                output = self.train(f"{flags} --steps 120 --warmup 10 --lr 0.01 --sample 70")
                self.assertLess(best_loss(output), 0.2)
                self.assertIn("brown fox jumps", sample(output))

    def test_learns_with_heads_wider_than_64(self) -> None:
        self.assertLess(best_loss(self.train("--heads 1 --width 80 --steps 120 --warmup 10 --lr 0.01")), 0.2)

    def test_learns_tokens_of_16_bits(self) -> None:
        self.write("text.txt", array("H", [300, 7, 256, 511] * 200).tobytes())
        self.assertIn("300 7 256 511", sample(self.train("--token-bits 16 --vocabulary 512 --steps 30 --sample 12")))

    def test_no_token_sees_its_label(self) -> None:
        self.write("text.txt", bytes(random.Random(0).choices(b"abcd", k=20_000)))
        self.assertGreater(best_loss(self.train("--steps 60 --val-windows 4")), 1.3)  # chance is ln 4 = 1.39

    def test_the_validation_part_does_not_train(self) -> None:
        def weights_with(last_tenth: bytes) -> str:
            self.write("text.txt", SENTENCE * 20 + last_tenth * 100)
            return checksum(self.train("--context 899 --steps 2"))  # the only sequence that fits

        self.assertEqual(weights_with(b"A"), weights_with(b"B"))

    def test_validation_covers_the_last_tenth_once(self) -> None:
        """After the model has learnt to expect only A, each B adds about the same loss, wherever it stands."""

        def excess(*positions: int) -> float:
            self.write("text.txt", bytes(b"AB"[i in positions] for i in range(1000)))
            return best_loss(self.train("--steps 20 --val-windows 0"))

        none = excess()
        middle = excess(960) - none
        self.assertGreater(middle, 0.03)
        for position in (900, 947, 948, 999):
            self.assertAlmostEqual((excess(position) - none) / middle, 1, delta=0.3)

    def test_validation_depends_on_neither_batch_nor_dropout(self) -> None:
        one, other = (
            best_loss(self.train(f"--steps 1 --lr 0 --val-windows 0 {flags}"))
            for flags in ("--batch 2", "--batch 7 --dropout 0.9")
        )
        self.assertAlmostEqual(one, other, delta=2e-4)

    def test_each_step_has_its_own_masks(self) -> None:
        self.write("text.txt", b"A" * 1000)
        for dropout, different_losses in ((0, 1), (0.5, 4)):
            self.train(f"--lr 0 --dropout {dropout} --trace trace{dropout}")
            self.assertEqual(len(set(array("f", self.read(f"trace{dropout}/losses.f32")))), different_losses)

    def test_the_seed_alone_decides_the_bits(self) -> None:
        for number, model in enumerate(("--layers 2", "--precision fp8", "--experts 3", FP8_EXPERTS)):
            with self.subTest(model=model):
                flags = f"{model} --dropout 0.2"
                first = checksum(self.train(flags))
                self.assertEqual(checksum(self.train(f"{flags} --no-graph --trace trace{number}")), first)
                self.assertNotEqual(checksum(self.train(f"{flags} --seed 2")), first)

    def test_cublas_and_fusedops_agree(self) -> None:
        if "--cublas needs a build for CUDA" in self.execute(*self.command("--cublas")).stderr:
            self.skipTest("this build has no cuBLAS")
        for precision in ("bf16", "fp8"):
            with self.subTest(precision=precision):
                flags = f"--precision {precision} --heads 3 --width 144 --hidden 160 --batch 4 --lr 0.002"
                theirs = self.train(f"{flags} --cublas")
                self.assertIn("by cuBLAS", theirs)
                self.assertAlmostEqual(best_loss(theirs), best_loss(self.train(flags)), delta=0.02)

    def test_fp8_follows_bf16(self) -> None:
        """Over more than one block along every axis, so that each scale has to be in its place."""
        self.write("text.txt", b" ".join(random.Random(0).choices(SENTENCE.split(), k=4000)))
        sizes = "--context 72 --batch 2 --steps 10 --lr 0.003"
        for model in ("--heads 3 --width 144 --hidden 160", FP8_EXPERTS):
            with self.subTest(model=model):
                fp8, bf16 = (self.train(f"{model} {sizes} --precision {each}") for each in ("fp8", "bf16"))
                self.assertAlmostEqual(best_loss(fp8), best_loss(bf16), delta=0.03)
                self.assertNotEqual(checksum(fp8), checksum(bf16))

    def test_the_auxiliary_loss_spreads_the_tokens(self) -> None:
        def imbalance(aux_loss: float) -> float:
            output = self.train(f"--experts 8 --top-k 1 --context 128 --steps 20 --val-every 2 --aux-loss {aux_loss}")
            return statistics.mean(map(float, re.findall(r"busiest expert (\S+)x", output)[-5:]))

        self.assertLess(imbalance(1) + 0.3, imbalance(0))

    def test_divergence_stops_the_run(self) -> None:
        self.assert_flags_refused("loss is not finite", "--lr 1000 --weight-decay 1000 --steps 40")

    def test_the_shakespeare_preset_has_the_settings_of_nanogpt(self) -> None:
        """Flags override it, also from before it."""
        flags = "--layers 1 --batch 1 --context 8 --val-windows 1 --preset shakespeare --stop-at 1 --trace trace"
        self.succeed(TRAINER, "text.txt", *flags.split())
        expected = {"layers 1", "heads 6", "kv-heads 6", "width 384", "dropout 0.2", "steps 5000", "warmup 100"}
        expected |= {"lr 0.001", "min-lr 0.0001", "beta1 0.9", "beta2 0.99", "weight-decay 0.1", "val-every 250"}
        self.assertLessEqual(expected, set(self.read("trace/settings.txt").decode().splitlines()))


class Output(InFolder):
    def test_the_curve_has_the_reported_losses(self) -> None:
        output = self.train("--steps 7 --val-every 3 --out out --trace trace")
        rows = list(csv.DictReader(self.read("out/loss.csv").decode().splitlines()))
        self.assertEqual([int(row["step"]) for row in rows], list(range(1, 8)))
        losses = array("f", [float(row["training_loss"]) for row in rows])
        self.assertEqual(losses.tobytes(), self.read("trace/losses.f32"))
        validated = {row["step"]: f"{float(row['validation_loss']):.4f}" for row in rows if row["validation_loss"]}
        self.assertEqual(list(validated), ["3", "6", "7"])
        self.assertEqual(list(validated.values()), re.findall(r"validation (\d\S+)", output))

        picture = ElementTree.fromstring(self.read("out/loss.svg"))
        self.assertLessEqual({"training", "validation", "step", "0", "7"}, set(picture.itertext()))
        training, validation = (line.attrib["points"].split() for line in picture.findall("{*}polyline"))
        self.assertEqual((len(training), len(validation)), (7, 3))
        depths = [float(point.split(",")[1]) for point in training]
        self.assertLess(statistics.correlation(depths, losses), -0.9999)

    def test_each_run_gets_a_new_folder(self) -> None:
        self.write("run-1", b"mine")
        self.assertIn("in run-2", self.train())
        self.assertIn("in run-3", self.train("--save-every 0"))
        self.assertEqual(self.read("run-1"), b"mine")
        self.assertEqual(set(self.files_in("run-2")), {"checkpoint", "loss.csv", "loss.svg"})
        self.assertEqual(set(self.files_in("run-3")), {"loss.csv", "loss.svg"})

    def test_nothing_is_overwritten(self) -> None:
        for flag in ("--trace", "--out"):
            with self.subTest(flag=flag):
                name = flag.strip("-")
                self.train(f"{flag} {name}")
                before = self.files_in(name)
                self.assert_flags_refused(f"{name} is not empty", f"{flag} {name} --seed 2")
                self.assertEqual(self.files_in(name), before)
                self.assert_flags_refused("cannot create the folder text.txt", f"{flag} text.txt")


class BadInput(InFolder):
    def assert_file_refused(self, name: str, message: str) -> None:
        for program in (TRAINER, RUN_SCRIPT):
            with self.subTest(program=program, name=name):
                self.assert_refused(message, program, "--steps", "1", "--no-graph", name)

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
            "--preset huge": "--preset must be tiny, small, shakespeare or gpt2, not 'huge'",
            "--preset": "--preset needs a value",
            "--width 36": "--width (36) over --heads (1) must be a multiple of 8, and at most 128",
            "--width 136": "--width (136) over --heads (1)",
            "--heads 4 --kv-heads 3": "--kv-heads (3) must divide --heads (4)",
            "--dropout 1": "--dropout must be a number from 0 to 0.99",
            "--min-lr 0.5": "--min-lr (0.5) must be at most --lr (0.02)",
            "--batch 8192 --context 8192": "--batch times --context must be at most",
            "--context 2025": "text.txt is too short for --context 2025: only 2025 tokens train",
            "--vocabulary 122": "text.txt has the token 122, but --vocabulary is 122",
            "--token-bits 12": "--token-bits must be 8 or 16",
            "--stop-at 2 --save-every 0": "--stop-at saves",
            "--resume a --out b": "takes no --out",
            "--resume a --trace b": "does not go with --resume",
            "--precision fp4": "--precision must be bf16 or fp8, not 'fp4'",
            "--experts -1": "--experts must be a whole number from 0 to 2048",
            "--experts 2 --top-k 3": "--top-k (3) must be at most --experts (2)",
            "--experts 2 --precision fp8": "--width must be a multiple of 128 and --hidden of 64",
            "--colour": "unknown flag --colour",
            "other.txt": "only one text file",
        }.items():
            with self.subTest(flags=flags):
                self.assert_flags_refused(message, flags)
        self.assertEqual(list(self.files_in(".")), ["text.txt"])

    def test_bad_number_of_ranks(self) -> None:
        for words in (["--ranks"], ["--ranks", "0"], ["--ranks", "text.txt"]):
            self.assert_refused("--ranks must be a whole number", RUN_SCRIPT, *words)

    def test_half_a_token(self) -> None:
        self.write("text.txt", b"x" * 1001)
        self.assert_flags_refused("text.txt has an odd number of bytes", "--token-bits 16")

    def test_both_programs_list_the_same_flags(self) -> None:
        flags = self.succeed(TRAINER, "--help").partition("\n")[2]
        self.assertIn("--steps N", flags)
        self.assertIn(flags, self.succeed(RUN_SCRIPT, "--help"))


if __name__ == "__main__":
    unittest.main()
