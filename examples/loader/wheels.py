"""The part of setup.py that both packages share. Only a build imports it."""

import shutil
import sys
from pathlib import Path
from typing import Any

from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

from .precompile import Catalogue, precompile, request_in_environment
from .targets import BuildError
from .units import PREBUILT


def setup_arguments(package: str, catalogue: Catalogue) -> dict[str, Any]:
    """The wheel holds the ops that FUSEDOPS_BUILD_<OP>=1 asks for, and else only sources."""
    try:
        request = request_in_environment()
    except ValueError as error:
        sys.exit(str(error))

    class BuildWithKernels(build_py):
        def run(self) -> None:
            # An earlier build may have left libraries, and headers that no longer exist.
            shutil.rmtree(Path(self.build_lib, package), ignore_errors=True)
            super().run()
            # An editable install runs from the sources, which stay clean: its kernels go to the user's cache.
            folder = None if self.editable_mode else Path(self.build_lib, package, "_loader", PREBUILT.name).absolute()
            try:
                if request.ops:
                    precompile(catalogue, request, folder)
            except (BuildError, ValueError) as error:
                sys.exit(str(error))

    class TaggedWheel(bdist_wheel):
        def get_tag(self) -> tuple[str, str, str]:
            """The libraries depend on the platform, but not on Python's version."""
            python, abi, anywhere = super().get_tag()
            has_kernels = any(Path(self.get_finalized_command("build_py").build_lib, package).rglob("*.so"))
            return python, abi, self.plat_name.replace("-", "_").replace(".", "_") if has_kernels else anywhere

    return {
        "cmdclass": {"build_py": BuildWithKernels, "bdist_wheel": TaggedWheel},
        "setup_requires": list(catalogue.support_needs) if request.ops else [],
    }
