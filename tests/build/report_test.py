"""The manual's tables and chart are those of the results in bench/results."""

import sys

from toolchains import ROOT, run

if __name__ == "__main__":
    run("env", "--chdir", ROOT, sys.executable, "-B", "-m", "bench.report", "--check")
