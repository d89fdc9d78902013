"""Finds what the library's headers declare outside `detail`, from their text.

This is no C++ parser. It relies on the library's style: one declaration a statement, and no braces in macros.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from toolchains import LIBRARY

TOKEN = re.compile(r"\w+|::|->|\.\.\.|\S")
NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
NOT_DECLARATIONS = {"static_assert", "friend", "extern"}


@dataclass(frozen=True)
class Declaration:
    header: Path
    scope: tuple[str, ...]  # the namespaces and types around it
    name: str
    is_member: bool = False
    parameters: tuple[str, ...] = ()
    required: int = 0  # how many of the parameters have no default

    @property
    def path(self) -> str:
        return "::".join([*self.scope, self.name])


def code_of(text: str) -> str:
    """Without comments and literals, but with the names of parameters that are commented out."""
    return NOT_CODE.sub(" ", re.sub(r"/\*(\w+)\*/", r"\1", text))


def end_of_group(tokens: list[str], start: int) -> int:
    """The place after the bracket that closes the one at `start`."""
    place = start + 1
    while tokens[place] != CLOSERS[tokens[start]]:
        place = end_of_group(tokens, place) if tokens[place] in CLOSERS else place + 1
    return place + 1


def outermost(tokens: list[str]) -> list[tuple[int, str]]:
    """The tokens in no brackets and no template's arguments, with their places. Opening brackets are among them."""
    found, place, angles = [], 0, 0
    while place < len(tokens):
        token = tokens[place]
        if token == ">" and angles > 0:
            angles -= 1
        elif token == "<":
            angles += 1
        elif angles == 0:
            found.append((place, token))
        place = end_of_group(tokens, place) if token in CLOSERS else place + 1
    return found


def split_at_commas(tokens: list[str]) -> list[list[str]]:
    commas = [place for place, token in outermost(tokens) if token == ","]
    parts = [tokens[start + 1 : end] for start, end in zip([-1, *commas], [*commas, len(tokens)], strict=True)]
    return [part for part in parts if part]


def name_in(declarator: list[str]) -> str:
    words = [token for _, token in outermost(declarator)]
    return [word for word in words[: [*words, "="].index("=")] if word.isidentifier()][-1]


def statements(tokens: list[str]) -> Iterator[tuple[list[str], list[str] | None]]:
    """Each up to its semicolon or its first brace, and what those braces hold. A label is a statement."""
    start = place = 0
    while place < len(tokens):
        token = tokens[place]
        end = end_of_group(tokens, place) if token in CLOSERS else place + 1
        if token in "{;" or (token == ":" and tokens[start] in ("public", "protected", "private")):
            if place > start:
                yield tokens[start:place], tokens[place + 1 : end - 1] if token == "{" else None
            start = end
        place = end


def scan(header: Path, tokens: list[str], scope: tuple[str, ...], kind: str) -> Iterator[Declaration]:
    is_member, is_public = kind != "namespace", kind != "class"
    for head, body in statements(tokens):
        outer = [(place, token) for place, token in outermost(head) if token not in ("template", "[", "inline")]
        words = [token for _, token in outer]
        if words[0] in ("public", "protected", "private"):
            is_public = words[0] == "public"
        elif not is_public or words[0] in NOT_DECLARATIONS or "operator" in words or not words[0].isidentifier():
            continue
        elif words[0] == "namespace":
            if body is not None and words[1] not in ("detail", "FUSEDOPS_DETAIL"):
                yield from scan(header, body, (*scope, *words[1::2]), "namespace")
        elif words[0] == "enum":
            yield Declaration(header, scope, words[2], is_member)
            for enumerator in split_at_commas(body or []):
                yield Declaration(header, (*scope, words[2]), enumerator[0])
        elif words[0] in ("struct", "class"):
            if body is not None:
                yield Declaration(header, scope, words[1], is_member)
                yield from scan(header, body, (*scope, words[1]), words[0])
        elif "(" in words[: [*words, "="].index("=")]:
            opener = next(place for place, token in outer if token == "(" and not head[place - 1].isupper())
            parameters = split_at_commas(head[opener + 1 : end_of_group(head, opener) - 1])
            names = () if is_member or "..." in head else tuple(map(name_in, parameters))
            required = sum("=" not in parameter for parameter in parameters)
            if not is_member or head[opener - 1] != scope[-1]:  # constructors have no name of their own
                yield Declaration(header, scope, head[opener - 1], is_member, names, required)
        elif "=" in words or words[0] != "using":  # which leaves out inherited constructors
            # After an equals sign, < may be an operator.
            declarators = head[: outer[words.index("=")][0]] if "=" in words else head
            for declarator in split_at_commas(declarators):
                yield Declaration(header, scope, name_in(declarator), is_member)


@cache
def public_declarations() -> list[Declaration]:
    found: list[Declaration] = []
    for header in sorted(LIBRARY.rglob("*.hpp")):
        code = re.sub(r"^ *#.*", "", code_of(header.read_text()).replace("\\\n", ""), flags=re.MULTILINE)
        code = re.sub(r"alignas\([^)]*\)", "", code)
        for inside in re.findall(r"FUSEDOPS_BEGIN_NAMESPACE(.*?)FUSEDOPS_END_NAMESPACE", code, re.DOTALL):
            found += scan(header, TOKEN.findall(inside), (), "namespace")
    return found
