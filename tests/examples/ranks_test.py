"""Runs the trainer under an MPI launcher, and compares it with one process.

usage: ranks_test.py TRAINER MPIEXEC [unittest's arguments]
"""

import csv
import sys
import unittest

from trainer_runs import FP8_EXPERTS, InFolder, checksum

MPIEXEC = sys.argv.pop(1)
# Six sequences a step and three to validate on, so that a rank can be left without any of those.
RUN = "--batch 6 --context 16 --layers 2 --steps 12 --lr 0.005 --val-every 4 --val-windows 3"

# Only the order of sums and the bf16 rounding of activations' gradients depend on the number of ranks, so the losses
# get one such rounding. With half of each batch left out, they are off by ten times as much within these steps.
TOLERANCE = 2**-9


class Ranks(InFolder):
    def launch(self, ranks: int, flags: str) -> list[str]:
        return [MPIEXEC, "-n", str(ranks), *self.command(f"{RUN} {flags}")]

    def train_on(self, ranks: int, flags: str) -> str:
        return self.succeed(*self.launch(ranks, flags))

    def losses(self, folder: str) -> list[float]:
        rows = list(csv.reader(self.read(f"{folder}/loss.csv").decode().splitlines()))[1:]
        return [float(row[column]) for column in (1, 2) for row in rows if row[column]]

    def assert_same_curve(self, folder: str, reference: str) -> None:
        for got, wanted in zip(self.losses(folder), self.losses(reference), strict=True):
            self.assertAlmostEqual(got, wanted, delta=TOLERANCE * wanted)

    def test_follow_one_process_and_resume_at_any_count(self) -> None:
        self.train(f"{RUN} --out alone")
        self.assertLess(self.losses("alone")[-1], 0.8 * self.losses("alone")[0])
        output = self.train_on(2, "--out two --sample 2")
        self.assert_same_curve("two", "alone")
        for line in ("Ranks:  2 over", "Best validation loss", "Sample:"):
            self.assertEqual(output.count(line), 1, output)

        self.train(f"{RUN} --out mixed --stop-at 2")
        self.train_on(3, "--resume mixed --stop-at 4")
        self.train_on(2, "--resume mixed --stop-at 6")
        self.train(f"{RUN} --resume mixed")
        self.assert_same_curve("mixed", "alone")
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["alone", "mixed", "text.txt", "two"])

    def test_one_rank_has_the_bits_of_one_process(self) -> None:
        """With a GPU and NCCL, this is the case that replays a sharded step as a graph."""
        flags = "--precision fp8 --dropout 0.2 --batch 1 --steps 4"
        self.train(f"{RUN} {flags} --out alone")
        self.train_on(1, f"{flags} --out one")
        self.assertTrue(self.files_in("one") == self.files_in("alone"))

    def test_resume_bit_for_bit_at_the_same_count(self) -> None:
        flags = f"{FP8_EXPERTS} --layers 1 --dropout 0.2 --batch 2 --steps 4"
        whole = self.train_on(2, f"{flags} --out whole")
        self.train_on(2, f"{flags} --out parts --stop-at 2")
        self.assertEqual(checksum(self.train_on(2, f"{flags} --resume parts")), checksum(whole))
        self.assertTrue(self.files_in("parts") == self.files_in("whole"))

    def test_an_error_ends_the_job(self) -> None:
        self.assert_refused("--batch (5) must be a multiple of the 2 ranks", *self.launch(2, "--batch 5"))
        self.assert_refused("--trace records one rank", *self.launch(2, "--trace trace"))
        # Only the first rank looks at the folder, while the second goes on to its first collective.
        self.write("taken/file", b"")
        self.assert_refused("--out", *self.launch(2, "--out taken"))


if __name__ == "__main__":
    unittest.main()
