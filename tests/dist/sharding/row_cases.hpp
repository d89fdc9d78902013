// Norms, softmax and cross entropy.
#pragma once

#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "property.hpp"
#include "quantized_operand.hpp"

namespace fusedops_test {

inline std::map<char, index_t> row_extents() { return {{'b', 3}, {'s', 7}, {'c', 72}}; }

TEST_CASE("RMSNorm splits its rows, with a residual and a quantized output") {
  using mode = fo::mx_scaled<1, 32>;
  const sharded_op forward{
      sh::quantized<mode>(sh::add_residual(sh::rms_norm("b s")), "y"), row_extents(), [](rank_call& call) {
        fo::rms_norm_options options;
        options.rstd = call.vector("rstd");
        const auto x = fo::add_residual(call.matrix("x"), call.matrix("residual"), call.matrix("sum"));
        return fo::rms_norm(call.ctx, x, call.vector("weight"), quantized_operand<mode>(call, "y"), options);
      }};
  check_rule_holds(forward);
  check_rule_fails(split_freely(forward, 'c'), "y");

  const sharded_op backward{
      sh::both(sh::rms_norm_backward("b s"), "dy", "dsum"), row_extents(), [](rank_call& call) {
        const auto dy = fo::with_residual_grad(call.matrix("dy"), call.matrix("dsum"));
        const auto x = call.matrix("x");
        const auto dx = call.matrix("dx");
        const auto weight = call.vector("weight");
        const auto rstd = call.vector("rstd");
        const auto dweight = call.vector("dweight");
        call.lend_workspace(fo::rms_norm_backward_workspace_bytes(call.ctx, dy, x, weight, rstd, dx, dweight));
        return fo::rms_norm_backward(call.ctx, dy, x, weight, rstd, dx, dweight);
      }};
  check_rule_holds(backward);
  check_rule_fails(uncombined(backward, "dweight"), "dweight");
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("LayerNorm splits its rows, with delayed scaling") {
  using mode = fo::delayed_scaled;
  const sharded_op forward{sh::quantized<mode>(sh::layer_norm("b s"), "y"), row_extents(), [](rank_call& call) {
                             fo::layer_norm_options options;
                             options.mean = call.vector("mean");
                             options.rstd = call.vector("rstd");
                             return fo::layer_norm(call.ctx, call.matrix("x"), call.vector("weight"),
                                                   call.vector("bias"), quantized_operand<mode>(call, "y"), options);
                           }};
  check_rule_holds(forward);
  check_rule_fails(uncombined(forward, "y_amax"), "y_amax");

  check_rule_holds({sh::layer_norm_backward("b s"), row_extents(), [](rank_call& call) {
                      const auto dy = call.matrix("dy");
                      const auto x = call.matrix("x");
                      const auto dx = call.matrix("dx");
                      const auto weight = call.vector("weight");
                      const auto mean = call.vector("mean");
                      const auto rstd = call.vector("rstd");
                      const auto dweight = call.vector("dweight");
                      const auto dbias = call.vector("dbias");
                      call.lend_workspace(fo::layer_norm_backward_workspace_bytes(call.ctx, dy, x, weight, mean, rstd,
                                                                                  dx, dweight, dbias));
                      return fo::layer_norm_backward(call.ctx, dy, x, weight, mean, rstd, dx, dweight, dbias);
                    }});
}

template <const fo::key_window& Window>
fo::softmax_options softmax_options_of(const rank_call& call) {
  fo::softmax_options options;
  options.window = Window;
  options.window.right += call.offset('s');
  options.queries = call.length('s');
  return options;
}

template <const fo::key_window& Window>
sharded_op softmax_op() {
  return {sh::softmax("b s", Window), row_extents(), [](rank_call& call) {
            return fo::softmax(call.ctx, call.matrix("x"), call.matrix("y"), softmax_options_of<Window>(call));
          }};
}

template <const fo::key_window& Window>
sharded_op softmax_backward_op() {
  return {sh::softmax_backward("b s", Window), row_extents(), [](rank_call& call) {
            return fo::softmax_backward(call.ctx, call.matrix("dy"), call.matrix("y"), call.matrix("dx"),
                                        softmax_options_of<Window>(call));
          }};
}

inline constexpr fo::key_window all_keys{};
inline constexpr fo::key_window sliding_window{2, 0, fo::diagonal::top_left};

TEST_CASE("softmax splits its queries as far as its window allows") {
  for (const sharded_op& op : {softmax_op<all_keys>(), softmax_backward_op<all_keys>()}) check_rule_holds(op);
  for (const sharded_op& op :
       {softmax_op<fo::causal>(), softmax_op<fo::causal_bottom_right>(), softmax_op<sliding_window>()}) {
    check_rule_holds(op);
    check_rule_fails(split_freely(op, 's'), "y");
  }
  check_rule_holds(softmax_backward_op<fo::causal>());
  check_rule_fails(split_freely(softmax_op<all_keys>(), 'c'), "y");
}

template <fo::reduction Reduction>
std::vector<sharded_op> cross_entropy_ops() {
  static constexpr auto options_of = [](fo::vector_view<float> logsumexp) {
    fo::cross_entropy_options options;
    options.ignore_index = 0;
    options.reduction = Reduction;
    options.logsumexp = logsumexp;
    return options;
  };
  const auto forward = [](rank_call& call) {
    const auto logits = call.matrix("logits");
    const auto labels = call.vector<std::int32_t>("labels");
    const auto loss = call.vector("loss");
    const fo::cross_entropy_options options = options_of(call.vector("logsumexp"));
    call.lend_workspace(fo::cross_entropy_workspace_bytes(call.ctx, logits, labels, loss, options));
    if (!call.has("dlogits")) return fo::cross_entropy(call.ctx, logits, labels, loss, options);
    return fo::cross_entropy_with_grad(call.ctx, logits, labels, loss, call.matrix("dlogits"), options);
  };
  const auto backward = [](rank_call& call) {
    const auto dloss = call.vector("dloss");
    const auto logits = call.matrix("logits");
    const auto labels = call.vector<std::int32_t>("labels");
    const auto logsumexp = call.vector("logsumexp");
    const auto dlogits = call.matrix("dlogits");
    const fo::cross_entropy_options options = options_of({});
    call.lend_workspace(
        fo::cross_entropy_backward_workspace_bytes(call.ctx, dloss, logits, labels, logsumexp, dlogits, options));
    return fo::cross_entropy_backward(call.ctx, dloss, logits, labels, logsumexp, dlogits, options);
  };
  const std::map<std::string, value_range> drawn{{"labels", {0, 5, true}}, {"logsumexp", {4, 20}}};
  return {{sh::cross_entropy("b s", Reduction), row_extents(), forward, drawn},
          {sh::cross_entropy_with_grad("b s", Reduction), row_extents(), forward, drawn},
          {sh::cross_entropy_backward("b s", Reduction), row_extents(), backward, drawn}};
}

TEST_CASE("cross entropy splits its rows, unless it takes their mean") {
  for (const sharded_op& op : cross_entropy_ops<fo::reduction::none>()) check_rule_holds(op);
  const std::vector<sharded_op> summed = cross_entropy_ops<fo::reduction::sum>();
  for (const sharded_op& op : summed) check_rule_holds(op);
  check_rule_fails(uncombined(summed[0], "loss"), "loss");

  const std::vector<sharded_op> means = cross_entropy_ops<fo::reduction::mean>();
  for (const sharded_op& op : means) CHECK(sharding_property(op).first_complaint() == "no axis can be split");
  check_rule_fails(split_freely(means[0], 's'), "loss");
  check_rule_fails(split_freely(means[2], 's'), "dlogits");
}
#endif

}  // namespace fusedops_test
