import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


class Sandbox:
    """A folder to run commands in, with a cache of its own and none of the caller's settings for the loader."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("FUSEDOPS_", "PYTHONPATH"))}
        self.environment = kept | {"FUSEDOPS_CACHE_DIR": str(self.cache)}

    def start(self, *command, **variables):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(  # type: ignore[call-overload]
            command, cwd=self.folder, env=self.environment | variables, text=True, start_new_session=True, **pipes
        )

    def finish(self, process, succeeds=True):
        output = process.communicate(timeout=600)[0]
        assert (process.returncode == 0) == succeeds, output
        return output

    def run(self, *command, succeeds=True, **variables):
        return self.finish(self.start(*command, **variables), succeeds)

    def python(self, source, *arguments, **settings):
        return self.run(sys.executable, "-c", source, *arguments, **settings)

    def cached(self):
        return sorted(path.name for path in self.cache.iterdir())


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def loader(sandbox):
    """The sandbox, with a copy of the loader and no framework."""
    shutil.copytree(ROOT / "examples" / "loader", sandbox.folder / "loader")
    return sandbox
