"""The manual's tables and chart are those of the results in bench/results."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    checkout = Path(__file__).resolve().parents[2]
    sys.exit(
        subprocess.run([sys.executable, "-B", "-m", "bench.report", "--check"], cwd=checkout, check=False).returncode
    )
