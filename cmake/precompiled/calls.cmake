# The calls that can be precompiled. docs/installing.md lists them for users.
#
# A row is a call without its context, and stands for every combination of its arguments' alternatives. An argument is
# a kind from below or a C++ type, `a|b` is either, and `=a` is passed by value and not by const reference.
# @T@ is each wide dtype that was asked for, @Q@ each FP8 dtype, and @H@ each head size.
#
# Ops take views of both const and mutable elements, which are different instantiations over the same kernels.

fusedops_kind(out "matrix_view<@T@>")
fusedops_kind(in out "matrix_view<const @T@>")
fusedops_kind(in_transposed "decltype(transposed(matrix_view<@T@>{}))" "decltype(transposed(matrix_view<const @T@>{}))")
fusedops_kind(matrix_grad out "matrix_view<float>")
fusedops_kind(weight "vector_view<@T@>" "vector_view<const @T@>")
fusedops_kind(weight_grad "vector_view<@T@>" "vector_view<float>")
fusedops_kind(floats_out "vector_view<float>")
fusedops_kind(floats "vector_view<const float>")
fusedops_kind(indices "vector_view<std::int32_t>" "vector_view<const std::int32_t>"
                      "vector_view<std::int64_t>" "vector_view<const std::int64_t>")
fusedops_kind(residual "decltype(add_residual(matrix_view<@T@>{}, matrix_view<@T@>{}, matrix_view<@T@>{}))")
fusedops_kind(residual_grad "decltype(with_residual_grad(matrix_view<@T@>{}, matrix_view<@T@>{}))")
fusedops_kind(function act::gelu act::gelu_tanh act::silu act::relu)

fusedops_kind(heads_out "heads_view<@T@>")
fusedops_kind(heads heads_out "heads_view<const @T@>")
fusedops_kind(angles rope_angle_table "rope_cos_sin_table<float>" "rope_cos_sin_table<@T@>")

fusedops_kind(state "tensor_list<float>")
fusedops_kind(list "tensor_list<@T@>" "tensor_list<const @T@>")
fusedops_kind(params "tensor_list<@T@>" "decltype(with_master(tensor_list<@T@>{}, tensor_list<float>{}))")
fusedops_kind(step "std::int64_t*")

fusedops_kind(fused_fp8 "quantized_view<@Q@, delayed_scaled>" "quantized_view<@Q@, block_scaled<1, 128>>")
foreach(mode delayed_scaled tensor_scaled row_scaled "block_scaled<1, 128>" "block_scaled<128, 128>" "mx_scaled<>")
  set(view "quantized_view<@Q@, ${mode}>")
  fusedops_kind(fp8 "${view}")
  fusedops_kind(fp8_both_ways "decltype(both(std::declval<${view}>(), transposed(std::declval<${view}>())))")
  fusedops_kind(fp8_in "detail::quantized_tensor<@Q@, ${mode}>" "detail::quantized_tensor<const @Q@, ${mode}>")
endforeach()

fusedops_op(rms_norm norm/rms_norm
  CALLS "rms_norm(in|residual, weight|none_t, out|fused_fp8, rms_norm_options)"
  WITH_WORKSPACE
    "rms_norm_backward(in|residual_grad, in, weight, =floats, out, weight_grad, norm_backward_options)"
    "rms_norm_backward(in|residual_grad, in, none_t, =floats, out, none_t, norm_backward_options)")
fusedops_op(layer_norm norm/layer_norm
  CALLS "layer_norm(in|residual, weight, weight|none_t, out|fused_fp8, layer_norm_options)"
  WITH_WORKSPACE "layer_norm_backward(in|residual_grad, in, weight, =floats, =floats, out, weight_grad,
                                      weight_grad|none_t, norm_backward_options)")

fusedops_op(activate activation/activate
  CALLS "activate(function, in, out, activation_options)"
  WITH_WORKSPACE "activate_backward(function, in, in, out, activation_options)")
fusedops_op(gated activation/gated
  CALLS
    "gated(function, in, in, out, activation_options)"
    "gated(function, in, out, activation_options)"
  WITH_WORKSPACE
    "gated_backward(function, in, in, in, out, out, activation_options)"
    "gated_backward(function, in, in, out, activation_options)")
fusedops_op(swiglu activation/swiglu
  CALLS
    "swiglu(in, in, out|fused_fp8, activation_options)"
    "swiglu(in, out|fused_fp8, activation_options)"
  WITH_WORKSPACE
    "swiglu_backward(in, in, in, out, out, activation_options)"
    "swiglu_backward(in, in, out, activation_options)")

foreach(op softmax log_softmax)
  fusedops_op(${op} softmax/${op} CALLS "${op}(in, out, softmax_options)" "${op}_backward(in, =in, out, softmax_options)")
endforeach()

fusedops_op(rope rope/rope
  CALLS
    "rope(heads, angles, heads_out, rope_options)"
    "rope(heads, heads, angles, heads_out, heads_out, rope_options)"
    "rope_backward(heads, angles, heads_out, rope_options)"
    "rope_backward(heads, heads, angles, heads_out, heads_out, rope_options)")

fusedops_op(cross_entropy loss/cross_entropy
  WITH_WORKSPACE
    "cross_entropy(in, =indices, =floats_out, cross_entropy_options)"
    "cross_entropy_with_grad(in, =indices, =floats_out, out, cross_entropy_options)"
    "cross_entropy_backward(=floats, in, =indices, =floats, out, cross_entropy_options)")
fusedops_op(linear_cross_entropy loss/linear_cross_entropy ONLY_16_BITS
  WITH_WORKSPACE
    "linear_cross_entropy(=in, =in, =indices, =floats_out, linear_cross_entropy_options)"
    "linear_cross_entropy_with_grad(=in, =in, =indices, =floats_out, out, matrix_grad, linear_cross_entropy_options)")

fusedops_op(embedding embedding/embedding CALLS "embedding(=indices, =in, out)")
fusedops_op(embedding embedding/embedding_backward
  WITH_WORKSPACE "embedding_backward(=in, =indices, =matrix_grad, embedding_backward_options)")

fusedops_op(quantize quantize/quantize WITH_WORKSPACE "quantize(in, fp8|fp8_both_ways)")
fusedops_op(dequantize quantize/dequantize CALLS "dequantize(fp8_in, out)")

fusedops_op(gemm gemm/gemm ONLY_16_BITS CALLS "gemm(in|in_transposed, in|in_transposed, matrix_grad, gemm_options)")
fusedops_op(linear gemm/linear ONLY_16_BITS
  CALLS "linear(in, in, weight|none_t, out, gemm_options)"
  WITH_WORKSPACE "linear_backward(in, in, in, out|none_t, matrix_grad, weight_grad|none_t, linear_backward_options)")
fusedops_op(grouped_gemm gemm/grouped_gemm ONLY_16_BITS
  WITH_WORKSPACE
    "grouped_gemm(in, in|in_transposed, =indices, out, gemm_options)"
    "grouped_gemm_weight_grad(in, in, =indices, =matrix_grad, gemm_options)")

fusedops_op(attention attention/attention ONLY_16_BITS
  WITH_WORKSPACE "attention<@H@>(heads, heads, heads, heads_out, =matrix_view<float>, attention_options)")
fusedops_op(attention attention/attention_backward ONLY_16_BITS
  WITH_WORKSPACE "attention_backward<@H@>(heads, heads, heads, heads, heads, =matrix_view<const float>, heads_out,
                                          heads_out, heads_out, attention_options)")

fusedops_kind(grads list state "tensor_list<const float>")
foreach(op adam adamw)
  fusedops_op(${op} optim/${op} CALLS "${op}(grads, params, state, state, =step, ${op}_options)")
endforeach()
fusedops_op(lamb optim/lamb WITH_WORKSPACE "lamb(grads, params, state, state, =step, lamb_options)")
fusedops_op(sgd optim/sgd CALLS "sgd(grads, params, state|none_t, =step, sgd_options)")
fusedops_op(l2_norm multi_tensor/l2_norm
  CALLS "l2_norm(list, =float*)"
  WITH_WORKSPACE "l2_norm(list, =float*, l2_norm_options)")
