"""Finds definitions in the Python packages' sources, so that a test needs neither PyTorch nor JAX."""

import ast
from pathlib import Path

from toolchains import ROOT

FOLDERS = [ROOT / "examples" / "pytorch", ROOT / "examples" / "jax"]

Definition = Path | ast.FunctionDef | ast.ClassDef


def module_in(folder: Path, name: str) -> Path | None:
    path = folder.joinpath(*name.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


def our_module(name: str) -> Path | None:
    return next(filter(None, (module_in(folder, name) for folder in FOLDERS)), None)


def look_up(module: Path, name: str) -> Definition | None:
    """Follows the module's relative imports to the submodule, function or class."""
    found = None
    for node in ast.parse(module.read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            found = node  # the last one, as overloads come first
        elif isinstance(node, ast.ImportFrom) and node.level == 1 and any(alias.name == name for alias in node.names):
            source = module_in(module.parent, node.module or name)
            return look_up(source, name) if source and node.module else source
    return found
