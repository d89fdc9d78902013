"""The Python packages export what tests/api/python.txt promises, and a call written against it means the same."""

import ast
from collections.abc import Iterator
from pathlib import Path

from python_sources import look_up, our_module
from toolchains import ROOT, expect_none

PACKAGES = ["fusedops_torch", "fusedops_jax"]
PROMISES = ROOT / "tests" / "api" / "python.txt"


def exported(module: Path, prefix: str) -> Iterator[tuple[str, ast.FunctionDef | ast.ClassDef]]:
    (names,) = (
        ast.literal_eval(node.value)
        for node in ast.parse(module.read_text()).body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
    )
    for name in names:
        definition = look_up(module, name)
        if isinstance(definition, Path):
            yield from exported(definition, f"{prefix}.{name}")
        elif definition:
            yield f"{prefix}.{name}", definition


def parameters_of(definition: ast.FunctionDef | ast.ClassDef) -> list[str]:
    """Each as it is written, without its annotation. A class has those of its own `__init__`, or none."""
    if isinstance(definition, ast.ClassDef):
        methods = {member.name: member for member in definition.body if isinstance(member, ast.FunctionDef)}
        return parameters_of(methods["__init__"])[1:] if "__init__" in methods else []
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return split(ast.unparse(definition.args))


def split(parameters: str) -> list[str]:
    """At the commas outside a default's brackets."""
    parts: list[str] = []
    for piece in filter(None, parameters.split(", ")):
        if parts and parts[-1].count("(") > parts[-1].count(")"):
            parts[-1] += f", {piece}"
        else:
            parts.append(piece)
    return parts


def keeps(promised: list[str], actual: list[str]) -> bool:
    """New parameters need a default, and must not move a positional one."""
    positional = promised[: promised.index("*")] if "*" in promised else [p for p in promised if p[:2] != "**"]
    return (
        actual[: len(positional)] == positional
        and set(promised) - {"*"} <= set(actual)
        and all("=" in added or added[0] == "*" for added in set(actual) - set(promised))
    )


def main() -> None:
    actual = {
        name: parameters_of(definition)
        for package in PACKAGES
        if (module := our_module(package))
        for name, definition in exported(module, package)
    }
    lines = (line.partition("(") for line in PROMISES.read_text().splitlines())
    promised = {name: split(rest.removesuffix(")")) for name, _, rest in lines}
    problems = [f"{name} is gone" for name in promised if name not in actual]
    for name, parameters in actual.items():
        signature = f"{name}({', '.join(parameters)})" if parameters else name
        if name not in promised:
            problems.append(f"{PROMISES.name} lacks {signature}")
        elif not keeps(promised[name], parameters):
            problems.append(f"{signature} breaks calls of {name}({', '.join(promised[name])})")
    expect_none(problems)


if __name__ == "__main__":
    main()
