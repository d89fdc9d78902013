"""Stops and resumes the trainer, and gives it checkpoints that it did not write.

usage: checkpoint_test.py TRAINER [unittest's arguments]
"""

import fcntl
import math
import os
import struct
import unittest
from array import array

from trainer_runs import FP8_EXPERTS, SENTENCE, TRAINER, InFolder, checksum


def fnv1a(data: bytes) -> int:
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def version_1(settings: str, *arrays: "array[float] | array[int]") -> bytes:
    """As docs/trainer.md defines it."""
    parts = [memoryview(part) for part in (settings.encode(), *arrays)]
    body = b"".join(struct.pack("<Q", len(part)) + part.tobytes() for part in parts)
    content = b"FOTRAIN\n" + struct.pack("<QQ", 1, len(body) + 32) + body
    return content + struct.pack("<Q", fnv1a(content))


class Resuming(InFolder):
    def test_continues_bit_for_bit(self) -> None:
        models = ("--layers 2 --heads 2 --kv-heads 1", "--precision fp8", "--experts 3", FP8_EXPERTS)
        for number, model in enumerate(models):
            with self.subTest(model=model):
                flags = f"{model} --dropout 0.2 --steps 7 --val-every 2 --sample 3"
                whole = self.train(f"{flags} --out whole{number}")
                self.assertIn("Stopped after step 3", self.train(f"{flags} --out parts{number} --stop-at 3"))
                self.assertIn("Resuming after step 3", self.train(f"{flags} --resume parts{number} --stop-at 4"))
                last = self.train(f"{flags} --resume parts{number} --save-every 5")
                self.assertEqual(checksum(last), checksum(whole))
                self.assertEqual(last.partition("Best")[2], whole.partition("Best")[2])
                self.assertTrue(self.files_in(f"parts{number}") == self.files_in(f"whole{number}"))

    def test_a_run_that_fails_keeps_its_last_good_checkpoint(self) -> None:
        flags = "--lr 1000 --weight-decay 1000 --steps 40 --save-every 1"
        self.assert_flags_refused("not finite", f"{flags} --out failed")
        steps = len(self.read("failed/loss.csv").splitlines()) - 1
        self.train(f"{flags} --out stopped --stop-at {steps}")
        self.assertTrue(self.files_in("failed") == self.files_in("stopped"))

    def test_a_write_that_fails_leaves_the_old_checkpoint(self) -> None:
        self.train("--out run --stop-at 2")
        self.write("run/checkpoint.partial-1", b"not this run's")
        before = self.files_in("run")
        on_a_full_disk = ["bash", "-c", 'trap "" XFSZ; ulimit -f 64; exec "$@"', "-"]
        self.assert_refused("cannot write run/checkpoint", *on_a_full_disk, *self.command("--resume run"))
        self.assertTrue(self.files_in("run") == before)
        self.assertEqual(checksum(self.train("--resume run")), checksum(self.train()))


class Refusing(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.train("--out run --stop-at 2")

    def assert_not_resumed(self, message: str, flags: str = "") -> None:
        before = self.files_in("run")
        self.assert_flags_refused(message, f"--resume run {flags}")
        self.assertTrue(self.files_in("run") == before)

    def test_damaged_files(self) -> None:
        good = self.read("run/checkpoint")
        endless_array = good[:24] + struct.pack("<Q", 2**63) + good[32:-8]
        for content, message in (
            *((good[:size], "run/checkpoint is truncated") for size in (0, 5, 20, 24, 1000)),
            (good[:-1], f"truncated: it has {len(good) - 1} bytes, and should have {len(good)}"),
            (good + b"x", "is corrupt: it has"),
            (good[:5000] + bytes([good[5000] ^ 1]) + good[5001:], "is corrupt: its checksum is wrong"),
            (good[:8] + b"\2" + good[9:], "has version 2, and this trainer reads up to 1"),
            (SENTENCE, "is not a trainer's checkpoint"),
            (endless_array + struct.pack("<Q", fnv1a(endless_array)), "an array reaches past its end"),
        ):
            with self.subTest(message=message, size=len(content)):
                self.write("run/checkpoint", content)
                self.assert_not_resumed(message)

    def test_other_settings(self) -> None:
        self.assert_not_resumed("--width was 32, and is now 64\n  --seed was 1, and is now 2", "--width 64 --seed 2")
        self.assert_not_resumed("--precision was bf16, and is now fp8", "--precision fp8")
        self.assert_not_resumed("--dropout was 0, and is now 0.1", "--dropout 0.1")
        self.assert_not_resumed("--stop-at is 1, but the run is at step 2 already", "--stop-at 1")
        self.write("text.txt", SENTENCE * 49 + SENTENCE.upper())
        self.assert_not_resumed("the text's hash was")

    def test_no_checkpoint(self) -> None:
        self.assert_flags_refused("--resume needs a run's folder, not run/checkpoint", "--resume run/checkpoint")
        (self.folder / "run" / "checkpoint").unlink()
        self.assert_not_resumed("run/checkpoint does not exist")

    def test_files_of_others(self) -> None:
        for name in ("run/loss.svg", "run/loss.csv"):
            self.write(name, b"mine")
            self.assert_not_resumed(f"{name} is not the trainer's")

    def test_a_folder_in_use(self) -> None:
        folder = os.open(self.folder / "run", os.O_RDONLY)
        self.addCleanup(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
        self.assert_not_resumed("another trainer is using run")


class Version1(InFolder):
    """A change that fails these tests breaks saved checkpoints."""

    SETTINGS = (
        "token-bits 8\nlayers 2\nheads 2\nkv-heads 1\nwidth 16\nhidden 8\nvocabulary 128\nexperts {experts}\ntop-k 2\n"
        "precision bf16\ncontext 8\nbatch 1\nsteps 2\nwarmup 0\nlr {lr}\nmin-lr {lr}\nbeta1 0.9\nbeta2 0.99\n"
        "weight-decay 0.1\ndropout 0\naux-loss 0.01\nseed 1\nval-every 1\nval-windows 1\n"
    )
    DENSE_WEIGHTS = 6480

    def checkpoint(self, settings: str, weights: list[float], first: list[float], second: list[float]) -> bytes:
        curve = array("f", [4.5]), array("q", [1]), array("d", [4.25])
        return version_1(
            f"text 704b370a89a70c07\n{settings}", *curve, *(array("f", x) for x in (weights, first, second))
        )

    def command_for(self, settings: str) -> list[str]:
        flags = [word for name, value in map(str.split, settings.splitlines()) for word in (f"--{name}", value)]
        return [TRAINER, "text.txt", *flags, "--sample", "0", "--resume", "run"]

    def take_second_step(self, settings: str, *state: list[float]) -> list[float]:
        """Returns its training and validation loss."""
        self.write("run/checkpoint", self.checkpoint(settings, *state))
        self.succeed(*self.command_for(settings))
        _, first_step, second_step = self.read("run/loss.csv").decode().splitlines()
        self.assertEqual(first_step, "1,4.5,4.25")
        return [float(loss) for loss in second_step.split(",")[1:]]

    def test_the_weights_keep_their_meaning(self) -> None:
        """The losses are the PyTorch twin's in float64. The training loss also pins which batch a step draws."""
        for experts, count, expected in ((0, self.DENSE_WEIGHTS, (5.2326, 5.8357)), (2, 7312, (6.0499, 6.2206))):
            with self.subTest(experts=experts):
                weights = [(i * i * 7919 % 257 - 128) / 128 for i in range(count)]
                zeros = [0.0] * count
                losses = self.take_second_step(self.SETTINGS.format(experts=experts, lr=0), weights, zeros, zeros)
                for ours, theirs in zip(losses, expected, strict=True):
                    self.assertAlmostEqual(ours, theirs, delta=0.015)

    def test_the_moments_and_the_step_keep_their_meaning(self) -> None:
        """With all weights zero, so are the gradients, and the update comes from the moments alone."""
        count = self.DENSE_WEIGHTS
        first, second = [(i % 7 - 3) / 8 for i in range(count)], [1.0 + i % 5 for i in range(count)]
        self.take_second_step(self.SETTINGS.format(experts=0, lr=0.5), [0.0] * count, first, second)
        weights = array("f", self.read("run/checkpoint")[-3 * (4 * count + 8) :][: 4 * count])
        for weight, m, v in zip(weights, first, second, strict=True):
            expected = -0.5 * (0.9 * m / (1 - 0.9**2)) / math.sqrt(0.99 * v / (1 - 0.99**2))
            self.assertAlmostEqual(weight, expected, delta=1e-6)

    def test_arrays_must_fit(self) -> None:
        settings = self.SETTINGS.format(experts=0, lr=0)
        self.write("run/checkpoint", self.checkpoint(settings, [0], [0], [0]))
        self.assert_refused("its arrays do not fit its settings", *self.command_for(settings))
        self.write("run/checkpoint", self.checkpoint(settings, [0] * self.DENSE_WEIGHTS, [0], [0]))
        self.assert_refused("its arrays do not fit together", *self.command_for(settings))


if __name__ == "__main__":
    unittest.main()
