// quantize, dequantize and amax, in each scaling mode and direction.
#pragma once

#include <fusedops/ops/quantize/amax.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>

#include "property.hpp"
#include "quantized_operand.hpp"

namespace fusedops_test {

template <class Mode>
fo::status run_quantize_both_ways(rank_call& call) {
  const auto x = call.matrix("x");
  const auto y = quantized_operand<Mode>(call, "y");
  const auto yt = quantized_operand<Mode>(call, "yt");
  const auto outputs = fo::both(y, fo::transposed(yt));
  if constexpr (needs_amax_first<Mode>) {
    if (call.only_measures) return fo::amax(call.ctx, x, outputs);
    if (const float* amax = call.known_amax("y_amax")) {
      const auto known_yt = fo::with_known_amax(yt, call.known_amax("yt_amax"));
      return fo::quantize(call.ctx, x, fo::both(fo::with_known_amax(y, amax), fo::transposed(known_yt)));
    }
  }
  call.lend_workspace(fo::quantize_workspace_bytes(call.ctx, x, outputs));
  return fo::quantize(call.ctx, x, outputs);
}

/// With one leading axis, the last block is partial in both directions.
inline std::map<char, index_t> extents_for_blocks(index_t block) {
  return {{'m', 2 * block + 5}, {'b', 2}, {'s', 2 * block}, {'c', block + 7}};
}

template <class Mode>
sharded_op quantize_both_ways(const char* leading, index_t block) {
  const sh::rule copies = sh::transposed(sh::both(sh::quantize(leading), "y", "yt"), "yt");
  return {sh::quantized<Mode>(sh::quantized<Mode>(copies, "y"), "yt"), extents_for_blocks(block),
          run_quantize_both_ways<Mode>};
}

template <class Mode>
sharded_op dequantize_op(const char* leading, index_t block) {
  const value_range positive{0.5, 2};
  const value_range scales = std::is_same_v<typename Mode::scale_type, float> ? positive : value_range{110, 126, true};
  return {
      sh::dequantize<Mode>(leading),
      extents_for_blocks(block),
      [](rank_call& call) { return fo::dequantize(call.ctx, quantized_operand<Mode>(call, "x"), call.matrix("y")); },
      {{"x", {0, is_nvfp4<Mode> ? 15 : 126, true}}, {"x_scales", scales}, {"x_amax", positive}}};
}

template <class Mode>
void check_mode(index_t block) {
  for (const char* leading : {"m", "b s"}) {
    INFO("blocks of ", block, ", rows ", std::string(leading));
    check_rule_holds(quantize_both_ways<Mode>(leading, block));
    check_rule_holds(dequantize_op<Mode>(leading, block));
  }
}

TEST_CASE("one scale for the tensor needs the amax of all ranks") {
  check_mode<fo::tensor_scaled>(8);
  check_rule_fails(uncombined(uncombined(quantize_both_ways<fo::tensor_scaled>("m", 8), "y_amax"), "yt_amax"), "y");

  sharded_op too_late = quantize_both_ways<fo::tensor_scaled>("m", 8);
  for (sh::tensor& described : too_late.rule.tensors) {
    if (described.combines == sh::combine::max_before_cast) described.combines = sh::combine::max;
  }
  check_rule_fails(too_late, "y");
}

TEST_CASE("blocks split with their scales") {
  check_mode<fo::mx_scaled<32, 32>>(32);
  check_rule_fails(with_block(quantize_both_ways<fo::mx_scaled<32, 32>>("m", 32), 'm', 8), "y");
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
  check_mode<fo::delayed_scaled>(8);
  check_mode<fo::block_scaled<1, 128>>(128);
  check_mode<fo::block_scaled<128, 128>>(128);
  check_mode<fo::mx_scaled<1, 32>>(32);
  check_mode<fo::mx_scaled<32, 1>>(32);
  check_mode<fo::nvfp4_scaled<1, 16>>(16);
  check_mode<fo::nvfp4_scaled<16, 16>>(16);
#endif
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("a scale for each row keeps the stored rows whole") {
  using mode = fo::row_scaled;
  const sharded_op rows{sh::quantized<mode>(sh::quantize("b s"), "y"), extents_for_blocks(8), [](rank_call& call) {
                          return fo::quantize(call.ctx, call.matrix("x"), quantized_operand<mode>(call, "y"));
                        }};
  check_rule_holds(rows);
  check_rule_fails(split_freely(rows, 'c'), "y");
  check_rule_holds(
      {sh::quantized<mode>(sh::transposed(sh::quantize("b s"), "y"), "y"), extents_for_blocks(8), [](rank_call& call) {
         const auto y = fo::transposed(quantized_operand<mode>(call, "y"));
         call.lend_workspace(fo::quantize_workspace_bytes(call.ctx, call.matrix("x"), y));
         return fo::quantize(call.ctx, call.matrix("x"), y);
       }});
  check_rule_holds(dequantize_op<mode>("b s", 8));
}
#endif

TEST_CASE("amax is a max across all axes") {
  const sharded_op op{sh::amax("b s"), extents_for_blocks(8),
                      [](rank_call& call) { return fo::amax(call.ctx, call.matrix("x"), call.vector("amax").data); }};
  check_rule_holds(op);
  check_rule_fails(uncombined(op, "amax"), "amax");
}

}  // namespace fusedops_test
