// Plain and gated activations, with what fuses into them.
#pragma once

#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/activation/gated.hpp>
#include <fusedops/ops/dropout/dropped.hpp>

#include "property.hpp"
#include "quantized_operand.hpp"

namespace fusedops_test {

inline std::map<char, index_t> activation_extents() { return {{'b', 2}, {'s', 5}, {'p', 2}, {'c', 96}}; }

TEST_CASE("a packed gate splits both halves alike, with their scales and bias gradient") {
  using mode = fo::mx_scaled<1, 32>;
  const sh::rule rule = sh::with_bias_grad(sh::add_bias(sh::packed_gated_backward("b s"), "x"), "dx");
  const sharded_op backward{
      sh::quantized<mode>(rule, "dx"), activation_extents(), [](rank_call& call) {
        const auto dy = call.matrix("dy");
        const auto x = fo::add_bias(call.matrix("x"), call.vector("bias"));
        const auto dx = fo::with_bias_grad(quantized_operand<mode>(call, "dx"), call.vector("dbias"));
        call.lend_workspace(fo::gated_backward_workspace_bytes(call.ctx, fo::act::silu{}, dy, x, dx));
        return fo::gated_backward(call.ctx, fo::act::silu{}, dy, x, dx);
      }};
  check_rule_holds(backward);
  check_rule_fails(uncombined(backward, "dbias"), "dbias");
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("activations split along every axis") {
  using silu = fo::act::silu;
  check_rule_holds({sh::with_amax(sh::activate("b s"), "y"), activation_extents(), [](rank_call& call) {
                      return fo::activate(call.ctx, silu{}, call.matrix("x"),
                                          fo::with_amax(call.matrix("y"), call.vector("amax").data));
                    }});
  check_rule_holds({sh::with_bias_grad(sh::activate_backward("b s"), "dx"), activation_extents(), [](rank_call& call) {
                      const auto dy = call.matrix("dy");
                      const auto x = call.matrix("x");
                      const auto dx = fo::with_bias_grad(call.matrix("dx"), call.vector("dbias"));
                      call.lend_workspace(fo::activate_backward_workspace_bytes(call.ctx, silu{}, dy, x, dx));
                      return fo::activate_backward(call.ctx, silu{}, dy, x, dx);
                    }});
  check_rule_holds({sh::packed_gated("b s"), activation_extents(),
                    [](rank_call& call) { return fo::gated(call.ctx, silu{}, call.matrix("x"), call.matrix("y")); }});
  check_rule_holds({sh::gated("b s"), activation_extents(), [](rank_call& call) {
                      return fo::gated(call.ctx, silu{}, call.matrix("gate"), call.matrix("up"), call.matrix("y"));
                    }});
}

TEST_CASE("a row scale's gradient is summed across the columns") {
  const sh::rule scaled = sh::with_input(sh::gated_backward("b s"), "row_scale", "...");
  const auto run = [](rank_call& call) {
    const auto dy = fo::with_row_scale_grad(call.matrix("dy"), call.vector("drow_scale"));
    const auto gate = call.matrix("gate");
    const auto up = call.matrix("up");
    const auto dgate = call.matrix("dgate");
    const auto dup = call.matrix("dup");
    const fo::activation_options options{call.vector("row_scale")};
    call.lend_workspace(
        fo::gated_backward_workspace_bytes(call.ctx, fo::act::silu{}, dy, gate, up, dgate, dup, options));
    return fo::gated_backward(call.ctx, fo::act::silu{}, dy, gate, up, dgate, dup, options);
  };
  check_rule_holds({sh::with_output(scaled, "drow_scale", "...", sh::combine::sum), activation_extents(), run});
}

TEST_CASE("random bits belong to places within the call") {
  const sharded_op op{sh::with_random_bits(sh::activate("b s"), "y"), activation_extents(), [](rank_call& call) {
                        return fo::activate(call.ctx, fo::act::silu{}, call.matrix("x"),
                                            fo::dropped(call.matrix("y"), {}));
                      }};
  CHECK(sharding_property(op).first_complaint() == "no axis can be split");
  for (const char axis : {'b', 's', 'c'}) check_rule_fails(split_freely(op, axis), "y");
}
#endif

}  // namespace fusedops_test
