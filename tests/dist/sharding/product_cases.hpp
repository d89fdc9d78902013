// Dense and grouped matrix products. Their factors are small integers, so even their sums must be exact.
#pragma once

#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/gemm/linear.hpp>

#include "property.hpp"
#include "quantized_operand.hpp"

namespace fusedops_test {

inline sharded_op product_op(const sh::rule& rule, fo::status (*run)(rank_call&)) {
  sharded_op op{rule, {{'b', 2}, {'s', 5}, {'m', 19}, {'k', 24}, {'n', 20}, {'g', 3}}, run};
  for (const sh::tensor& described : rule.tensors) op.drawn[described.name.c_str()] = {-4, 4, true};
  op.fixed["group_sizes"] = {7, 0, 12};
  op.sum_error = 0;
  return op;
}

TEST_CASE("a linear layer sums over split depths, and adds its bias once") {
  const sharded_op forward = product_op(sh::linear("b s"), [](rank_call& call) {
    return fo::linear(call.ctx, call.matrix<bf16>("x"), call.matrix<bf16>("weight"), call.vector("bias"),
                      call.matrix("y"));
  });
  check_rule_holds(forward);
  check_rule_fails(uncombined(forward, "y"), "y");
  check_rule_fails(uncombined(forward, "bias"), "y");
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("a product and its gradients split along every axis") {
  check_rule_holds(product_op(sh::gemm("b s"), [](rank_call& call) {
    return fo::gemm(call.ctx, call.matrix<bf16>("a"), call.matrix<bf16>("b"), call.matrix("c"));
  }));
  check_rule_holds(product_op(sh::linear_backward("b s"), [](rank_call& call) {
    const auto dy = call.matrix<bf16>("dy");
    const auto x = call.matrix<bf16>("x");
    const auto weight = call.matrix<bf16>("weight");
    const auto dx = call.matrix("dx");
    const auto dweight = call.matrix("dweight");
    const auto dbias = call.vector("dbias");
    call.lend_workspace(fo::linear_backward_workspace_bytes(call.ctx, dy, x, weight, dx, dweight, dbias));
    return fo::linear_backward(call.ctx, dy, x, weight, dx, dweight, dbias);
  }));
}

/// How many of each group's rows the rank has.
inline fo::vector_view<std::int32_t> own_group_sizes(rank_call& call) {
  numbers sizes = call.inputs.at("group_sizes");
  const auto rows = static_cast<double>(call.length('m'));
  double start = -static_cast<double>(call.offset('m'));
  for (double& size : sizes) {
    const double end = start + size;
    size = std::clamp(end, 0.0, rows) - std::clamp(start, 0.0, rows);
    start = end;
  }
  return call.constant<std::int32_t>(sizes);
}

template <class A, class B>
fo::status run_grouped_gemm(rank_call& call, const A& a, const B& b) {
  const auto sizes = own_group_sizes(call);
  call.lend_workspace(fo::grouped_gemm_workspace_bytes(call.ctx, a, b, sizes, call.matrix("c")));
  return fo::grouped_gemm(call.ctx, a, b, sizes, call.matrix("c"));
}

TEST_CASE("grouped products split their rows, if the sizes follow") {
  const sharded_op forward = product_op(sh::grouped_gemm(), [](rank_call& call) {
    return run_grouped_gemm(call, call.matrix<bf16>("a"), call.matrix<bf16>("b"));
  });
  check_rule_holds(forward);
  check_rule_fails(split_freely(forward, 'm'), "c");
  check_rule_holds(product_op(sh::grouped_gemm(sh::group_matrices::n_by_k), [](rank_call& call) {
    return run_grouped_gemm(call, call.matrix<bf16>("a"), fo::transposed(call.matrix<bf16>("b")));
  }));
  check_rule_holds(product_op(sh::grouped_gemm_weight_grad(), [](rank_call& call) {
    const auto dy = call.matrix<bf16>("dy");
    const auto x = call.matrix<bf16>("x");
    const auto sizes = own_group_sizes(call);
    call.lend_workspace(fo::grouped_gemm_weight_grad_workspace_bytes(call.ctx, dy, x, sizes, call.matrix("dweight")));
    return fo::grouped_gemm_weight_grad(call.ctx, dy, x, sizes, call.matrix("dweight"));
  }));
}

#if defined(FUSEDOPS_HOST)
using fp8_target = fo::arch::host<fo::arch::sm89>;
#else
using fp8_target = fo::arch::native;
#endif

using lines_128 = fo::block_scaled<1, 128>;
using squares_128 = fo::block_scaled<128, 128>;

/// The codes of the first factor stand for 8 and 9, and those of the second for 0 and 1, so that 128 products fit an
/// FP8 adder's 13 bits.
inline void check_scaled_product(sharded_op op, const std::string& first, const std::string& second,
                                 const std::map<char, index_t>& extents) {
  op.extents = extents;
  op.drawn[first] = {0x50, 0x51, true};
  op.drawn[first + "_scales"] = op.drawn[second + "_scales"] = {1, 8, true};
  shard whole;
  for (const auto& [axis, extent] : extents) whole[axis] = {axis, extent};
  numbers& codes = op.fixed[second];
  codes.resize(places_of(op.rule.tensors[op.rule.find_tensor(second)], whole).size());
  random_source random(2);
  for (double& code : codes) code = random.one_in(2) ? 0 : 0x38;
  op.fixed["group_sizes"] = {3, static_cast<double>(extents.at('m') - 3)};
  check_rule_holds(op);
}

template <class Arch, class AMode, class BMode>
fo::status run_scaled_gemm(rank_call& call) {
  return fo::gemm(fo::basic_context<Arch>{}, quantized_operand<AMode>(call, "a"),
                  fo::transposed(quantized_operand<BMode>(call, "b")), call.matrix("c"));
}

template <class Arch>
fo::status run_scaled_grouped_gemm(rank_call& call) {
  const auto a = quantized_operand<lines_128>(call, "a");
  const auto b = fo::transposed(quantized_operand<squares_128>(call, "b"));
  const auto sizes = own_group_sizes(call);
  fo::basic_context<Arch> ctx;
  call.lend_workspace(ctx, fo::grouped_gemm_workspace_bytes(ctx, a, b, sizes, call.matrix("c")));
  return fo::grouped_gemm(ctx, a, b, sizes, call.matrix("c"));
}

template <class Arch>
fo::status run_scaled_weight_grad(rank_call& call) {
  const auto dy = fo::transposed(quantized_operand<lines_128>(call, "dy"));
  const auto x = fo::transposed(quantized_operand<lines_128>(call, "x"));
  const auto sizes = own_group_sizes(call);
  fo::basic_context<Arch> ctx;
  call.lend_workspace(ctx, fo::grouped_gemm_weight_grad_workspace_bytes(ctx, dy, x, sizes, call.matrix("dweight")));
  return fo::grouped_gemm_weight_grad(ctx, dy, x, sizes, call.matrix("dweight"));
}

template <class Arch>
void check_scaled_products() {
  if constexpr (fo::is_supported<fo::op::gemm, fo::e4m3, lines_128, Arch>) {
    const sh::rule dense = sh::transposed(sh::gemm(), "b");
    const sh::rule blocks = sh::quantized<squares_128>(sh::quantized<lines_128>(dense, "a"), "b");
    check_scaled_product(product_op(blocks, run_scaled_gemm<Arch, lines_128, squares_128>), "a", "b",
                         {{'m', 5}, {'k', 176}, {'n', 136}});
    const sh::rule rows = sh::quantized<fo::tensor_scaled>(sh::quantized<fo::row_scaled>(dense, "a"), "b");
    check_scaled_product(product_op(rows, run_scaled_gemm<Arch, fo::row_scaled, fo::tensor_scaled>), "a", "b",
                         {{'m', 5}, {'k', 48}, {'n', 24}});

    const sh::rule grouped = sh::quantized<lines_128>(sh::grouped_gemm(sh::group_matrices::n_by_k), "a");
    check_scaled_product(product_op(sh::quantized<squares_128>(grouped, "b"), run_scaled_grouped_gemm<Arch>), "a", "b",
                         {{'m', 7}, {'k', 144}, {'n', 256}, {'g', 2}});
    const sh::rule columns = sh::transposed(sh::transposed(sh::grouped_gemm_weight_grad(), "dy"), "x");
    const sh::rule gradient = sh::quantized<lines_128>(sh::quantized<lines_128>(columns, "dy"), "x");
    check_scaled_product(product_op(gradient, run_scaled_weight_grad<Arch>), "dy", "x",
                         {{'m', 144}, {'k', 12}, {'n', 9}, {'g', 2}});
  } else {
    MESSAGE("skipped: this target has no FP8 products");
  }
}

TEST_CASE("scaled factors split with their scales") { check_scaled_products<fp8_target>(); }
#endif

}  // namespace fusedops_test
