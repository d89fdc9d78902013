"""Every block of Python in the manual parses, and its calls to our packages fit the functions' parameters.

It reads the packages' sources, so it needs neither PyTorch nor JAX, and runs no sample.
"""

import ast
from collections.abc import Iterator
from pathlib import Path

from manual import Block, blocks_in, pages
from python_sources import Definition, look_up, our_module
from toolchains import expect, expect_none


def misfits(call: ast.Call, function: ast.FunctionDef, implicit: int) -> Iterator[str]:
    parameters = function.args
    positional = [parameter.arg for parameter in [*parameters.posonlyargs, *parameters.args]][implicit:]
    keywords = {keyword.arg for keyword in call.keywords if keyword.arg}
    if len(call.args) > len(positional) and not parameters.vararg:
        yield "has too many arguments"
    if not parameters.kwarg:
        known = {*positional[len(call.args) :], *(parameter.arg for parameter in parameters.kwonlyargs)}
        yield from (f"cannot take {keyword}" for keyword in sorted(keywords - known))
    required = positional[len(call.args) : len(positional) - len(parameters.defaults)]
    yield from (f"lacks {name}" for name in required if name not in keywords)


def is_ours(name: str) -> bool:
    """Also true of a misspelt package, so that it fails."""
    return name.startswith("fusedops") or our_module(name) is not None


def imported(tree: ast.Module) -> Iterator[tuple[str, Definition | None]]:
    """What a block takes from our packages, by its name there."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                if is_ours(alias.name):
                    yield alias.asname or alias.name, our_module(alias.name)
        elif isinstance(node, ast.ImportFrom) and node.module and is_ours(node.module):
            module = our_module(node.module)
            for alias in node.names:
                yield alias.asname or alias.name, look_up(module, alias.name) if module else None


def problems(block: Block, ours: dict[str, Definition | None]) -> Iterator[str]:
    """`ours` has the imports of the page's earlier blocks, and gets this one's."""
    code = "\n" * (block.line - 1) + block.code
    compile(code, block.page, "exec")
    tree = ast.parse(code)
    ours.update(imported(tree))
    if not ours or None in ours.values():
        yield f"{block.page}:{block.line}: imports nothing of ours, or something that does not exist"
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        first, *rest = ast.unparse(call.func).split(".")
        if first not in ours or "(" in "".join(rest):
            continue
        target = ours[first]
        for name in rest:
            target = look_up(target, name) if isinstance(target, Path) else None
        where = f"{block.page}:{call.lineno}: {ast.unparse(call.func)}"
        if isinstance(target, ast.FunctionDef):
            yield from (f"{where} {misfit}" for misfit in misfits(call, target, implicit=0))
        elif isinstance(target, ast.ClassDef):
            for member in target.body:
                if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                    yield from (f"{where} {misfit}" for misfit in misfits(call, member, implicit=1))
        else:
            yield f"{where} does not exist"


def main() -> None:
    blocks = [block for page in pages() for block in blocks_in(page) if block.language == "python"]
    expect(blocks, "the manual has no Python")
    imports: dict[Path, dict[str, Definition | None]] = {block.page: {} for block in blocks}
    expect_none([problem for block in blocks for problem in problems(block, imports[block.page])])


if __name__ == "__main__":
    main()
