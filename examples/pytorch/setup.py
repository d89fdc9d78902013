"""Compiles only the ops that FUSEDOPS_BUILD_<OP>=1 asks for."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from setuptools import setup

PACKAGE = "fusedops_torch"

# In place of the package itself, which imports PyTorch.
sys.modules[PACKAGE] = ModuleType(PACKAGE)
sys.modules[PACKAGE].__path__ = [str(Path(__file__).absolute().parent / PACKAGE)]
catalogue = import_module(f"{PACKAGE}._catalogue").CATALOGUE

setup(**import_module(f"{PACKAGE}._loader.wheels").setup_arguments(PACKAGE, catalogue))
