"""What the trainer's tests share. Importing it takes the trainer's path from the command line."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TRAINER = str(Path(sys.argv.pop(1)).resolve())
SENTENCE = b"the quick brown fox jumps over the lazy dog. "
# The host back end spends as long on a short sequence as on a whole tile of attention, so there are few of them.
TINY_MODEL = "--preset tiny --layers 1 --heads 1 --width 32 --hidden 32 --context 48 --batch 1"
TINY = f"{TINY_MODEL} --steps 4 --warmup 2 --lr 0.02 --val-windows 1 --sample 0"
FP8_EXPERTS = "--experts 3 --precision fp8 --heads 2 --width 128 --hidden 64 --lr 0.005"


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
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(content)

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def files_in(self, name: str) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in (self.folder / name).iterdir()}

    def execute(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, errors="replace", check=False)

    def succeed(self, *command: str) -> str:
        result = self.execute(*command)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def command(self, flags: str) -> list[str]:
        return [TRAINER, "text.txt", *TINY.split(), *flags.split()]

    def train(self, flags: str = "") -> str:
        return self.succeed(*self.command(flags))

    def assert_refused(self, message: str, *command: str) -> None:
        result = self.execute(*command)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn(message, result.stderr)

    def assert_flags_refused(self, message: str, flags: str) -> None:
        self.assert_refused(message, *self.command(flags))
