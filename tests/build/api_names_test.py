"""tests/api uses every name outside `detail`, and the manual gives it, unless it is listed here as no promise."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from declarations import Declaration, code_of, public_declarations
from manual import code_in, pages
from toolchains import LIBRARY, ROOT, expect_none

# What could not be put in `detail`. A type stands for its members too.
UNPROMISED = [
    "*_width::cols",
    "*_scaling_options",  # the manual's name for each is Mode::options
    "alibi::change",
    "alibi::declare",
    "arch::*::generation",
    "arch::*::made_by",
    "arch::*::warpgroup_products",
    "arch::matrix_shape",
    "arch::vendor",
    "attention_dropout::declare",
    "device::team_scratch::*",
    "floats::*",
    "launch_shape::cluster_blocks",
    "pack::*",
    "rope_*_table::*",
    "scalar::is_on_device",
    "scalar::pointer",
    "scalar::value",
    "score_bias::*",
    "score_rule_list::*",
    "sharding::rule::leading",
    "soft_cap::change",
    "soft_cap::declare",
]
MACROS = [
    "HOST",
    "HOST_TARGET",
    "NAMESPACE",
    "VERSION_MAJOR",
    "VERSION_MINOR",
    "VERSION_PATCH",
    "DEVICE",
    "HOST_DEVICE",
]
# The manual gives these by a rule, such as "an options struct of its name".
GIVEN_BY_RULE = ["*_workspace_bytes", "*_options", "sharding::*_backward"]
# These overloads only explain why a call does not compile.
REFUSALS = {("stochastic", ("output", "key")), ("with_known_amax", ("output", "amax"))}


def matches(path: str, pattern: str) -> bool:
    return fnmatchcase(path, pattern) or fnmatchcase(path, pattern + "::*")


def is_used(declaration: Declaration, paragraphs: list[str]) -> bool:
    if not declaration.is_member:
        return any(re.search(rf"\bfo::{declaration.path}\b", paragraph) for paragraph in paragraphs)
    # Many types have an `accumulate`, so it counts only in a paragraph that names this one.
    owner, use = rf"\bfo::{'::'.join(declaration.scope)}\b", rf"(\.|->|::){declaration.name}\b"
    return any(re.search(owner, paragraph) and re.search(use, paragraph) for paragraph in paragraphs)


def calls_to_find(function: Declaration) -> set[str]:
    """With all arguments, and with only the required ones."""
    path = function.header.relative_to(LIBRARY).as_posix()
    # Each back end names the parameters of its intrinsics itself, and a sharding rule is checked by its result.
    if re.match(r"arch/\w+/|dist/sharding", path) or (function.name, function.parameters) in REFUSALS:
        return set()
    forms = {function.parameters, function.parameters[: function.required]}
    return {f"fo::{function.path}({','.join(form)})" for form in forms if len(form) > 1}


def calls_in(code: str) -> set[str]:
    """Those whose arguments are plain names, without their template arguments."""
    found = re.findall(r"(?=\b(fo::[\w:]+)(?:<[^()]*>)?\(([\w\s,]*)\))", code)
    return {f"{name}({''.join(arguments.split())})" for name, arguments in found}


def problems(declarations: list[Declaration], tests: str, manual_words: set[str]) -> Iterator[str]:
    paragraphs = [code_of(paragraph) for paragraph in tests.split("\n\n")]
    calls = calls_in(code_of(tests))
    for declaration in declarations:
        path = declaration.path
        if any(matches(path, pattern) for pattern in UNPROMISED):
            continue
        if not is_used(declaration, paragraphs):
            yield f"tests/api does not use {path}"
        if declaration.name not in manual_words and not any(fnmatchcase(path, rule) for rule in GIVEN_BY_RULE):
            yield f"the manual does not give {path}"
        for call in calls_to_find(declaration):
            if call not in calls:
                yield f"tests/api lacks the call {call}: is it new, or have its parameters changed places?"
    for pattern in UNPROMISED:
        if not any(matches(declaration.path, pattern) for declaration in declarations):
            yield f"{pattern} is listed as unpromised, but does not exist"
    for macro in MACROS:
        if not re.search(rf"\bFUSEDOPS_{macro}\b", code_of(tests)):
            yield f"tests/api does not use FUSEDOPS_{macro}"
    if "detail" in re.findall(r"\w+", code_of(tests)):
        yield "tests/api uses `detail`"


def main() -> None:
    tests = "\n\n".join(source.read_text() for source in sorted((ROOT / "tests" / "api").glob("*.?pp")))
    tests = re.sub(r"\bsh::", "fo::sharding::", tests)
    manual_words = {word for page in pages() for word in re.findall(r"\w+", code_in(page))}
    expect_none(sorted(set(problems(public_declarations(), tests, manual_words))))


if __name__ == "__main__":
    main()
