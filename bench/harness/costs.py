"""What each op costs besides device time: compiling it, and calling it."""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch

from .library import Library

NVCC = os.environ.get("CUDACXX", "nvcc")
INCLUDE = Path(__file__).resolve().parents[2] / "include"
SOURCE = """#include <fusedops/ops/{header}.hpp>
namespace fo = fusedops;
bool run(fo::matrix_view<fo::bf16> m, fo::vector_view<fo::bf16> w, fo::vector_view<float> f,
         fo::vector_view<std::int64_t> i{more}) {{
  fo::context ctx;
  return fo::{op}(ctx, {arguments}).ok();
}}
"""
#: Header and arguments. These files are only compiled, so one view can play many roles.
#: A name is that of the op, and after a slash that of its form.
OPS = {
    "rms_norm": ("norm/rms_norm", "m, w, m, {.eps = 1e-6f}"),
    "rms_norm_backward": ("norm/rms_norm", "m, m, w, f, m, w"),
    "layer_norm": ("norm/layer_norm", "m, w, w, m"),
    "layer_norm_backward": ("norm/layer_norm", "m, m, w, f, f, m, w, w"),
    "swiglu": ("activation/swiglu", "m, m, m"),
    "swiglu_backward": ("activation/swiglu", "m, m, m, m, m"),
    "activate": ("activation/activate", "fo::act::gelu{}, m, m"),
    "gated_backward": ("activation/gated", "fo::act::gelu{}, m, m, m, m, m"),
    "quantize/1x128": ("quantize/quantize", "m, fp8"),
    "quantize/1x128_both_directions": ("quantize/quantize", "m, fo::both(fp8, fo::transposed(fp8))"),
    "dequantize/1x128": ("quantize/dequantize", "fp8, m"),
    "rms_norm/1x128": ("norm/rms_norm", "m, w, fp8, {.eps = 1e-6f}"),
    "cross_entropy_with_grad": ("loss/cross_entropy", "m, i, f, m"),
    "softmax": ("softmax/softmax", "m, m"),
    "softmax_backward": ("softmax/softmax", "m, m, m"),
    "dropout": ("dropout/dropout", "m, m, {}"),
    "embedding": ("embedding/embedding", "i, m, m"),
    "embedding_backward": ("embedding/embedding_backward", "m, i, m"),
    "l2_norm": ("multi_tensor/l2_norm", "list, f.data"),
    "adamw": ("optim/adamw", "list, list, list, list, i.data"),
    "lamb": ("optim/lamb", "list, list, list, list, i.data"),
    "scale_tensors": ("multi_tensor/scale_tensors", "list, 0.5, list"),
    "batch_norm": ("batch_norm/batch_norm", "m, f, f, m"),
    "batch_norm_backward": ("batch_norm/batch_norm", "m, m, f, f, f, f, m, f, f"),
    "focal_loss_with_grad": ("loss/focal_loss", "m, i, f, m"),
    "transducer_joint_backward": ("transducer/transducer_joint", "m, m, m, {}, m, m"),
    "transducer_loss_with_grad": ("transducer/transducer_loss", "m, fo::matrix(i.data, 1, 1), {}, f, m"),
    "index_mul_2d_backward": ("embedding/index_mul_2d_backward", "m, m, m, i, m, m"),
    "rope": ("rope/rope", "heads, fo::rope_cos_sin(m, m), heads"),
    "grouped_gemm": ("gemm/grouped_gemm", "m, fo::transposed(m), i, m"),
}
#: Those that do not fit the pattern.
OTHER_SOURCES = {
    "attention/and_backward": """#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
namespace fo = fusedops;
bool run(fo::heads_view<fo::bf16> h, fo::matrix_view<float> lse) {
  fo::context ctx;
  return fo::attention<128>(ctx, h, h, h, h, lse).ok() &&
         fo::attention_backward<128>(ctx, h, h, h, h, h, lse, h, h, h).ok();
}
"""
}
NAMES = [*OPS, *OTHER_SOURCES]
#: Parameters of types that not every header declares.
MORE_PARAMETERS = {
    "heads": "fo::heads_view<fo::bf16>",
    "list": "fo::tensor_list<float>",
    "fp8": "fo::quantized_view<fo::e4m3, fo::block_scaled<1, 128>>",
}


def source_of(op: str) -> str:
    if op in OTHER_SOURCES:
        return OTHER_SOURCES[op]
    header, arguments = OPS[op]
    more = "".join(f", {kind} {name}" for name, kind in MORE_PARAMETERS.items() if name in arguments)
    return SOURCE.format(header=header, op=op.partition("/")[0], arguments=arguments, more=more)


def target_of(op: str) -> str:
    """Only products and attention need Hopper's own target, for which nvcc runs its device front end twice."""
    target = "sm_{}{}".format(*torch.cuda.get_device_capability())
    return "sm_90a" if target == "sm_90" and ("gemm" in op or "attention" in op) else target


def compile_cost(source: str, target: str) -> tuple[float, int]:
    """Median seconds of three runs of nvcc, and the number of kernels."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "op.cu").write_text(source)
        command = [NVCC, f"-arch={target}", "-I", str(INCLUDE), "-Xptxas=-v", "-c", "op.cu"]
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            report = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
            seconds.append(time.perf_counter() - start)
    kernels = [line for line in report.splitlines() if "Compiling entry" in line and "code_probe" not in line]
    return statistics.median(seconds), len(kernels)


def host_microseconds(library: Library, name: str) -> float | None:
    """None for an op that host_cost.cpp does not time."""
    memory = torch.zeros(16 << 20, dtype=torch.uint8, device="cuda")
    result = ctypes.c_double()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        library.call("host_cost", name.encode(), memory, ctypes.byref(result))
        torch.cuda.synchronize()
    return result.value if result.value >= 0 else None
