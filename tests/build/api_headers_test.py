"""Each promised header exists and brings the names that its users need, and tests/api includes no other."""

import re
from collections.abc import Iterator

from declarations import public_declarations
from headers_test import reached_from
from toolchains import LIBRARY, ROOT, expect_none

DTYPES = "f16 bf16 e4m3 e5m2 e4m3_fnuz e5m2_fnuz e2m1 e8m0 largest_value"
VIEWS = f"{DTYPES} index_t extents matrix vector none scalar on_device"
STATUS = "status status_code fault::index_out_of_range"
CALL = f"{VIEWS} {STATUS} context stream_t arch::native arch::sm90 arch::host"
OWN_TYPES = "operands load_pack store_pack to_floats to_pack"
ROWS = f"{CALL} fixed_width {OWN_TYPES}"
KERNEL = "device::thread_index device::block_threads device::sync_block device::shuffle device::shared"
IN_KERNELS = f"device::team device::team_scratch {KERNEL}"
MODES = "delayed_scaled tensor_scaled row_scaled block_scaled mx_scaled nvfp4_scaled"
QUANTIZED = f"{MODES} quantized quantized_view scale_count scale_layout::plain native_e4m3"
OUTPUTS = f"{QUANTIZED} both transposed stochastic random_key with_amax with_known_amax"
ELEMENTWISE = f"{ROWS} {OUTPUTS} with_bias_grad"
ACTIVATION = f"{ELEMENTWISE} act::silu add_bias with_row_scale_grad"
PRODUCT = f"{CALL} {QUANTIZED} both transposed activated act::gelu"
ATTENTION = f"{CALL} heads causal score_rules bias random_key operands"
SOFTMAX = f"{ROWS} {IN_KERNELS} heads causal masked"
BATCH_NORM = f"{CALL} planes plus_residual through_relu batch_norm_options"
LISTS = f"{CALL} tensor_list make_tensor_list tensor_list_bytes"
OPTIMIZER = f"{LISTS} step_options per_group with_master with_remainder with_copy stochastic random_key"
RANKS = "wire_type reduce_op transfer"
SHARD = f"{LISTS} {RANKS} make_optimizer_shard step_options per_group"

# What docs/compatibility.md lists, and what the ops' pages give. Each header also has its own declarations.
PROMISED = {
    "core/version": "",
    "core/views": VIEWS,
    "core/heads": f"{DTYPES} heads",
    "core/planes": f"{DTYPES} planes",
    "core/key_window": "key_window causal",
    "core/status": STATUS,
    "arch/context": "context stream_t arch::native arch::sm90 arch::host",
    "arch/launch": f"{STATUS} context index_t launch launch_shape {KERNEL}",
    "scaling/quantized": f"{VIEWS} {QUANTIZED} stochastic random_key with_known_amax",
    "ops/support": f"{DTYPES} {MODES} unscaled native_e4m3 arch::native arch::sm90 is_supported",
    "ops/activation/{activate,gated,swiglu}": ACTIVATION,
    "ops/attention/{attention,attention_backward}": ATTENTION,
    "ops/attention/merge": f"{CALL} heads",
    "ops/batch_norm/{batch_norm,stages}": BATCH_NORM,
    "ops/dropout/dropout": f"{ELEMENTWISE} dropout_options dropped",
    "ops/embedding/{embedding,embedding_backward,index_mul_2d,index_mul_2d_backward}": ROWS,
    "ops/gemm/{gemm,grouped_gemm,linear}": PRODUCT,
    "ops/loss/cross_entropy": f"{ROWS} {IN_KERNELS} reduction",
    "ops/loss/focal_loss": f"{CALL} fixed_width reduction",
    "ops/loss/linear_cross_entropy": f"{CALL} reduction",
    "ops/moe/router": f"{CALL} moe_score",
    "ops/moe/sort": f"{CALL} moe_row_map",
    "ops/moe/{permute,unpermute}": f"{ELEMENTWISE} moe_row_map",
    "ops/multi_tensor/{tensor_list,axpby,check_finite,flatten,infinity_norm,l2_norm,scale_tensors}": LISTS,
    "ops/multi_tensor/update_loss_scale": CALL,
    "ops/norm/{rms_norm,layer_norm}": f"{ROWS} {OUTPUTS} {IN_KERNELS} add_residual with_residual_grad from_output",
    "ops/optim/{adam,adamw,sgd,adagrad,novograd,lamb,lars}": OPTIMIZER,
    "ops/optim/optimizer_step": f"{OPTIMIZER} rule_checks step_info operands",
    "ops/optim/remainders": LISTS,
    "ops/quantize/quantize": f"{ELEMENTWISE} {IN_KERNELS}",
    "ops/quantize/{amax,dequantize}": f"{ROWS} {OUTPUTS}",
    "ops/quantize/swizzle_scales": f"{CALL} {MODES} scale_count scale_layout::swizzled",
    "ops/quantize/{transpose,update_delayed_scales}": CALL,
    "ops/rope/rope": f"{CALL} heads rope_angles",
    "ops/softmax/softmax": f"{SOFTMAX} both dropped random_key",
    "ops/softmax/log_softmax": SOFTMAX,
    "ops/transducer/transducer_joint": f"{CALL} transducer_layout dropout_options random_key",
    "ops/transducer/transducer_loss": f"{CALL} transducer_layout reduction",
    "dist/{communicator,mpi,nccl}": f"{RANKS} status stream_t index_t",
    "dist/{halo_exchange,peer_halo_exchange,reduce_amax}": f"{CALL} {RANKS}",
    "dist/sync_batch_norm": f"{BATCH_NORM} {RANKS}",
    "dist/vocab_parallel_cross_entropy": f"{ROWS} {RANKS} vocab_shard reduction",
    "dist/optimizer_shard": SHARD,
    "dist/sharded_adam": f"{SHARD} adam_options adamw_options",
    "dist/sharded_lamb": f"{SHARD} lamb_options",
    "dist/moe/make_plan": f"{CALL} {RANKS} moe_plan moe_plan_bytes",
    "dist/moe/{dispatch,combine}": f"{ROWS} {RANKS} {QUANTIZED} moe_plan",
    "dist/sharding": f"{MODES} status causal reduction sharding::rule sharding::check sharding::to_shardy",
}


def promised_headers() -> dict[str, list[str]]:
    headers = {}
    for group, names in PROMISED.items():
        folder, _, files = group.rpartition("/")
        headers.update({f"{folder}/{file}.hpp": names.split() for file in files.strip("{}").split(",")})
    return headers


def problems() -> Iterator[str]:
    promised = promised_headers()
    for name, wanted in promised.items():
        header = LIBRARY / name
        if not header.is_file():
            yield f"{name} is gone"
            continue
        reached = reached_from(header) | {header}
        brought = {declaration.path for declaration in public_declarations() if declaration.header in reached}
        if missing := sorted(set(wanted) - brought):
            yield f"{name} does not bring {', '.join(missing)}"
    for name in re.findall(r"`(\w+/[\w/]+\.hpp)`", (ROOT / "docs" / "compatibility.md").read_text()):
        if name not in promised:
            yield f"docs/compatibility.md promises {name}, which is not listed here"
    sources = "".join(source.read_text() for source in (ROOT / "tests" / "api").glob("*.?pp"))
    included = set(re.findall(r"#include <fusedops/(.*)>", sources))
    yield from (f"tests/api includes {name}, which is not promised" for name in sorted(included - promised.keys()))
    yield from (f"tests/api does not include {name}" for name in sorted(promised.keys() - included))


if __name__ == "__main__":
    expect_none(list(problems()))
