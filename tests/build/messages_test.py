"""messages_test.py BACKEND: code that cannot compile gets one readable error. "plain" is C++ with no back end."""

import re
import sys
from collections.abc import Iterator

from toolchains import attempt, compiler, expect, expect_none, run, syntax_checker, write_source

# What the calls below are made of.
ARGUMENTS = """
namespace fo = fusedops;
extern fo::context ctx;
extern fo::matrix_view<double> x;
extern fo::vector_view<double> w;
extern fo::vector_view<float> s;
extern fo::vector_view<int> i;
extern fo::tensor_list<double> list;
extern std::int64_t* step;
extern fo::matrix_view<float> y;
extern fo::matrix_view<fo::e4m3> codes;
extern fo::quantized_view<fo::e4m3, fo::tensor_scaled> per_tensor;
extern fo::quantized_view<fo::e4m3, fo::row_scaled> per_row;
extern fo::quantized_view<fo::e4m3, fo::mx_scaled<>> mx;
extern fo::quantized_view<fo::e4m3, fo::block_scaled<128, 128>> squares;
extern fo::quantized_view<fo::e2m1, fo::nvfp4_scaled<>> nvfp4;
extern fo::matrix_view<fo::bf16> h;
extern fo::matrix_view<fo::f16> half;
extern fo::heads_view<fo::bf16> q;
template <class Target>
#if defined(FUSEDOPS_HOST)
fo::basic_context<fo::arch::host<Target>> on();
#else
fo::basic_context<Target> on();
#endif
"""
COMMON_HEADERS = ["fusedops/device/tensor_list/tensor_list.hpp", "fusedops/scaling/quantized.hpp"]

CALLS_ON_DOUBLES = {
    "norm/rms_norm": ["rms_norm(ctx, x, w, x)", "rms_norm_backward(ctx, x, x, w, s, x, w)"],
    "norm/layer_norm": ["layer_norm(ctx, x, w, w, x)", "layer_norm_backward(ctx, x, x, w, s, s, x, w, w)"],
    "activation/swiglu": ["swiglu(ctx, x, x, x)", "swiglu_backward(ctx, x, x, x, x, x)"],
    "activation/activate": ["activate(ctx, fo::act::relu{}, x, x)"],
    "quantize/quantize": ["quantize(ctx, x, mx)", "quantize(ctx, y, codes)"],
    "quantize/dequantize": ["dequantize(ctx, mx, x)"],
    "quantize/amax": ["amax(ctx, x, s.data)"],
    "quantize/transpose": ["transpose(ctx, x, x)"],
    "quantize/update_delayed_scales": ["update_delayed_scales<double>(ctx, y, s)"],
    "loss/cross_entropy": ["cross_entropy_with_grad(ctx, x, i, s, x)", "cross_entropy_backward(ctx, s, x, i, s, x)"],
    "softmax/softmax": ["softmax(ctx, x, x)", "softmax(ctx, fo::masked(y, x), y)", "softmax_backward(ctx, x, x, x)"],
    "dropout/dropout": ["dropout(ctx, x, x, {})", "bias_dropout_residual(ctx, y, w, y, y, {})"],
    "embedding/embedding": ["embedding(ctx, i, x, x)"],
    "embedding/embedding_backward": ["embedding_backward(ctx, x, i, x)"],
    "moe/router": ["moe_router(ctx, x, fo::matrix(i.data, 1, 1), y)"],
    "moe/permute": ["moe_permute(ctx, x, {}, y)"],
    "moe/unpermute": ["moe_unpermute_backward(ctx, y, x, {}, y, y, y)"],
    "rope/rope": ["rope(ctx, fo::heads(x.data, {}), fo::rope_angles(y), fo::heads(x.data, {}))"],
    "attention/merge": [
        "merge_attention(ctx, fo::heads(x.data, {}), y, fo::heads(y.data, {}), y, fo::heads(y.data, {}), y)"
    ],
    "multi_tensor/l2_norm": ["l2_norm(ctx, list, s.data)"],
    "multi_tensor/axpby": ["axpby(ctx, 1, list, 1, list, list)"],
    "multi_tensor/flatten": ["flatten(ctx, list, s)"],
    "optim/adamw": ["adamw(ctx, list, list, list, list, step)"],
    "optim/lamb": ["lamb(ctx, list, list, list, list, step)"],
    "batch_norm/batch_norm": ["batch_norm(ctx, x, w, w, x)", "batch_norm_backward(ctx, x, x, w, w, s, s, x, w, w)"],
    "loss/focal_loss": ["focal_loss_with_grad(ctx, x, i, s, x)"],
    "transducer/transducer_joint": ["transducer_joint(ctx, x, x, {}, x)"],
    "transducer/transducer_loss": ["transducer_loss(ctx, x, fo::matrix(i.data, 1, 1), {}, s)"],
    "embedding/index_mul_2d_backward": ["index_mul_2d_backward(ctx, x, x, x, i, x, x)"],
}

USE_QUANTIZE = "then call fusedops::quantize"
USE_KNOWN_AMAX = f"{USE_QUANTIZE}.*hadamard.*with_amax.*with_known_amax"

# Outputs that an op cannot write, and what the error must say. Each op and each empty cell of the table in
# docs/quantizing.md is here, but not each pair of them, as a line costs a run of the compiler.
BAD_OUTPUTS = {
    "norm/rms_norm": {
        "rms_norm(ctx, y, s, squares)": USE_QUANTIZE,
        "rms_norm(ctx, y, s, per_tensor)": USE_KNOWN_AMAX,
        "rms_norm_backward(ctx, y, y, s, s, fo::with_bias_grad(mx, s), s)": USE_QUANTIZE,
    },
    "norm/layer_norm": {
        "layer_norm(ctx, y, s, s, fo::both(mx, fo::transposed(mx)))": USE_QUANTIZE,
        "layer_norm_backward(ctx, y, y, s, s, s, nvfp4, s, s)": USE_KNOWN_AMAX,
    },
    "activation/activate": {
        "activate(ctx, fo::act::relu{}, y, nvfp4)": USE_KNOWN_AMAX,
        "activate(ctx, fo::act::relu{}, y, fo::transposed(per_row))": USE_QUANTIZE,
        "activate_backward(ctx, fo::act::relu{}, y, y, fo::with_bias_grad(per_row, s))": USE_QUANTIZE,
    },
    "activation/gated": {
        "gated(ctx, fo::act::relu{}, y, y, per_tensor)": USE_KNOWN_AMAX,
        "gated(ctx, fo::act::relu{}, y, fo::both(per_row, squares))": USE_QUANTIZE,
        "gated_backward(ctx, fo::act::relu{}, y, y, y, per_row, per_row)": "packed",
        "gated_backward(ctx, fo::act::relu{}, y, y, y, squares, y)": "packed",
        "gated_backward(ctx, fo::act::relu{}, y, y, per_tensor)": USE_KNOWN_AMAX,
    },
    "quantize/dequantize": {
        "dequantize(ctx, mx, per_row)": USE_QUANTIZE,
        "dequantize(ctx, mx, per_tensor)": USE_KNOWN_AMAX,
    },
    "quantize/quantize": {
        "quantize(ctx, y, fo::transposed(fo::with_bias_grad(mx, s)))": "outermost",
        "quantize(ctx, y, fo::transposed(codes))": "needs fusedops::quantized",
        "quantize(ctx, y, fo::stochastic(fo::transposed(mx), {}))": "inside transposed",
        "quantize(ctx, y, fo::quantized_view<const fo::e4m3, fo::mx_scaled<>>(mx))": "non-const output",
        "quantize(ctx, mx, y)": "non-const output",
        "quantize(ctx, y, fo::with_known_amax(mx, s.data))": "tensor_scaled and nvfp4_scaled",
        "quantize(ctx, y, fo::quantized<fo::block_scaled<1, 64>>(codes, s))": "mode does not exist",
        "quantize(ctx, y, fo::quantized<fo::mx_scaled<>>(codes, s))": "e8m0 for MX",
        "quantize(ctx, y, fo::quantized<fo::row_scaled, fo::scale_layout::swizzled>(codes, s))": "no such scale layout",
    },
    "moe/unpermute": {"moe_unpermute(ctx, y, {}, y, mx)": USE_QUANTIZE},
    "rope/rope": {"rope(ctx, fo::heads(y.data, {}), y, fo::heads(y.data, {}))": "rope_angles"},
    "softmax/log_softmax": {"log_softmax(ctx, y, mx)": USE_QUANTIZE},
    "dropout/dropout": {"dropout(ctx, y, fo::with_bias_grad(y, s), {})": "forward pass"},
    "moe/sort": {"moe_sort(ctx, fo::matrix(i.data, 1, 1), {}, s)": "int32_t or std::int64_t"},
    "loss/cross_entropy": {"cross_entropy_with_grad(ctx, y, i, s, mx)": USE_QUANTIZE},
}

NO_INSTRUCTION = "no matrix instruction.*is_supported"
ON_SM89 = "on<fo::arch::sm89>()"

# Factors and outputs that a product does not take.
BAD_PRODUCTS = {
    "gemm/gemm": {
        "gemm(on<fo::arch::sm75>(), h, h, h)": NO_INSTRUCTION,
        "gemm(ctx, y, y, y)": NO_INSTRUCTION,
        "gemm(on<fo::arch::gfx942>(), per_row, fo::transposed(per_row), h)": NO_INSTRUCTION,
        f"gemm({ON_SM89}, mx, fo::transposed(mx), h)": NO_INSTRUCTION,
        f"gemm({ON_SM89}, codes, codes, h)": NO_INSTRUCTION,
        "gemm(ctx, h, half, y)": "both bf16, both f16 or both FP8",
        f"gemm({ON_SM89}, per_row, per_row, h)": "along the rows of both",
        "gemm(ctx, h, s, h)": "a factor must be",
        "gemm(ctx, h, h, x)": "output must be",
        "gemm(ctx, h, h, mx)": "output must be",
        "gemm(ctx, h, h, fo::matrix_view<const float>(y))": "non-const",
    },
    "gemm/grouped_gemm": {
        "grouped_gemm(on<fo::arch::gfx1100>(), h, h, i, h)": NO_INSTRUCTION,
        "grouped_gemm(on<fo::arch::gfx90a>(), per_row, fo::transposed(per_row), i, h)": NO_INSTRUCTION,
        "grouped_gemm(ctx, h, h, s, h)": "group_sizes must be",
        "grouped_gemm(ctx, fo::transposed(h), h, i, h)": "cannot be transposed",
        "grouped_gemm_weight_grad(ctx, fo::transposed(h), h, i, y)": "cannot be transposed",
        f"grouped_gemm_weight_grad({ON_SM89}, per_row, per_row, i, y)": "along the rows of both",
    },
    "gemm/linear": {
        "linear(on<fo::arch::sm80>(), per_row, per_row, s, h)": NO_INSTRUCTION,
        "linear(ctx, h, h, w, h)": "bias",
        "linear_backward(on<fo::arch::sm75>(), h, h, h, h, y, s)": NO_INSTRUCTION,
        f"linear_backward({ON_SM89}, per_row, per_row, fo::transposed(per_row), h, fo::none, s)": "with_bias_grad",
    },
    "attention/attention": {
        "attention<64>(on<fo::arch::sm75>(), q, q, q, q, y)": "needs a matrix instruction.*is_supported",
        "attention<64>(ctx, q, q, fo::heads(half.data, {}), q, y)": "f16 or all bf16",
        "attention<60>(ctx, q, q, q, q, y)": "multiple of 8",
        "attention<64>(ctx, q, q, q, fo::score_rules(fo::causal), q, y)": "`keeps` or `change`",
    },
    "attention/attention_backward": {
        "attention_backward<64, 264>(ctx, q, q, q, q, q, y, q, q, q)": "up to 256",
        "attention_backward<8>(ctx, q, q, q, q, score_rules(bias(q), bias(q)), q, y, q, q, q)": "at most one bias",
    },
    "loss/linear_cross_entropy": {
        "linear_cross_entropy(ctx, h, half, i, s)": "both have the dtype bf16 or both f16",
        "linear_cross_entropy_with_grad(ctx, h, h, i, s, h, mx)": "dx and dweight must",
    },
}


def errors(backend: str, header: str, call: str) -> list[str]:
    body = f"{ARGUMENTS}fo::status call() {{ return fo::{call}; }}\n"
    source = write_source("call.cpp", ["common.hpp", f"fusedops/ops/{header}.hpp"], body)
    return re.findall(r"\berror: .*", attempt(*syntax_checker(backend), source).stdout)


def check_missing_backend() -> None:
    found = errors("plain", "norm/rms_norm", "rms_norm(ctx, x, w, x)")
    # The second error is the one that makes the compiler stop.
    expect(1 <= len(found) <= 2 and "-DFUSEDOPS_HOST" in found[0], f"expected advice on the back end, got {found}")


def message_problems(backend: str, header: str, call: str, advice: str) -> Iterator[str]:
    found = errors(backend, header, call)
    if len(found) != 1 or not re.search(rf"static.assert.*fusedops: .*{advice}", found[0]):
        yield "\n  ".join([f"{call}: expected one static_assert with '{advice}', got {len(found)}:", *found])


def main(backend: str) -> None:
    common = write_source("common.hpp", [*COMMON_HEADERS])
    if backend == "host":
        # Reading these headers is most of a run, and GCC finds the precompiled ones by their name.
        run(*compiler(backend), "-c", "-x", "c++-header", common, "-o", "common.hpp.gch")
    if backend == "plain":
        check_missing_backend()
        return
    dtypes = [(header, call, "dtype") for header, calls in CALLS_ON_DOUBLES.items() for call in calls]
    outputs = [(header, call, advice) for header, calls in BAD_OUTPUTS.items() for call, advice in calls.items()]
    products = [(header, call, advice) for header, calls in BAD_PRODUCTS.items() for call, advice in calls.items()]
    # The ops' checks are the same source on every back end, so the slower compilers see only the first of each kind.
    cases = [*dtypes, *outputs, *products] if backend == "host" else [dtypes[0], outputs[0], products[1]]
    expect_none([problem for case in cases for problem in message_problems(backend, *case)])


if __name__ == "__main__":
    main(sys.argv[1])
