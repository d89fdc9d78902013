"""messages_test.py BACKEND: code that cannot compile gets one readable error. "plain" is C++ with no back end."""

import re
import sys

from toolchains import attempt, expect, syntax_checker, write_source

PREAMBLE = """
namespace fo = fusedops;
fo::status call(const fo::context& ctx, fo::matrix_view<double> x, fo::vector_view<double> w, fo::vector_view<float> s,
                fo::vector_view<int> i, const fo::tensor_list<double>& list, std::int64_t* step) {
  (void)x, (void)w, (void)s, (void)i, (void)list, (void)step;
"""

CALLS_ON_DOUBLES = {
    "norm/rms_norm": ["rms_norm(ctx, x, w, x)", "rms_norm_backward(ctx, x, x, w, s, x, w)"],
    "norm/layer_norm": ["layer_norm(ctx, x, w, w, x)", "layer_norm_backward(ctx, x, x, w, s, s, x, w, w)"],
    "activation/swiglu": ["swiglu(ctx, x, x, x)", "swiglu_backward(ctx, x, x, x, x, x)"],
    "loss/cross_entropy": ["cross_entropy_with_grad(ctx, x, i, s, x)", "cross_entropy_backward(ctx, s, x, i, s, x)"],
    "embedding/embedding": ["embedding(ctx, i, x, x)"],
    "embedding/embedding_backward": ["embedding_backward(ctx, x, i, x)"],
    "optim/l2_norm": ["l2_norm(ctx, list, s.data)"],
    "optim/adamw": ["adamw(ctx, list, list, list, list, step)"],
}


def errors(backend: str, header: str, call: str) -> list[str]:
    headers = [f"fusedops/ops/{header}.hpp", "fusedops/device/tensor_list/tensor_list.hpp"]
    source = write_source("call.cpp", [*headers], f"{PREAMBLE}  return fo::{call};\n}}\n")
    return re.findall(r"\berror: .*", attempt(*syntax_checker(backend), source).stdout)


def check_missing_backend() -> None:
    found = errors("plain", "norm/rms_norm", "rms_norm(ctx, x, w, x)")
    # The second error is the one that makes the compiler stop.
    expect(1 <= len(found) <= 2 and "-DFUSEDOPS_HOST" in found[0], f"expected advice on the back end, got {found}")


def check_unsupported_dtype(backend: str, header: str, call: str) -> None:
    found = errors(backend, header, call)
    is_clear = len(found) == 1 and re.search(r"static.assert.*fusedops: .*dtype", found[0])
    expect(is_clear, "\n".join([f"{call}: expected one static_assert about the dtype, got {len(found)}:", *found]))


def main(backend: str) -> None:
    calls = [(header, call) for header, calls in CALLS_ON_DOUBLES.items() for call in calls]
    if backend == "plain":
        check_missing_backend()
        return
    # The ops' checks are the same source on every back end, so the slower compilers see only the first.
    for header, call in calls if backend == "host" else calls[:1]:
        check_unsupported_dtype(backend, header, call)


if __name__ == "__main__":
    main(sys.argv[1])
