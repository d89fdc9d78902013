// What the second half of a block adds to the stream, as a mixture of experts. A router chooses `top_k` experts for
// each token, and
//
//   y = the sum over those of  weight * down[expert](swiglu(up[expert](x)))
//
// In between there is a row for each choice, sorted by expert. How many rows an expert gets is known only on the
// device.
#pragma once

#include <cstdint>

#include <fusedops/ops/activation/swiglu.hpp>
#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/router.hpp>
#include <fusedops/ops/moe/sort.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "linear_bf16.hpp"

namespace trainer {

/// One object serves all blocks, and holds what their backward passes share.
template <class Linear>
class expert_branch {
  using operand = typename Linear::operand;
  using weight = typename Linear::weight;

 public:
  static constexpr bool has_experts = true;

  /// The router takes bf16 in any precision. It is the permutation that quantizes.
  using norm_result = linear_bf16::operand;

  /// Where the tokens went.
  struct routing {
    fo::matrix_view<float> logits;          ///< [tokens, experts]
    fo::matrix_view<std::int32_t> experts;  ///< [tokens, top_k]
    fo::matrix_view<float> weights;         ///< [tokens, top_k]
    fo::moe_row_map map;

    [[nodiscard]] routing first(index_t tokens) const {
      return {first_rows(logits, tokens),
              first_rows(experts, tokens),
              first_rows(weights, tokens),
              {first_rows(map.rows, tokens), slice(map.choices, 0, tokens * experts.cols)}};
    }
  };

  /// A block's weights, and the activations that its backward pass needs.
  struct layer {
    parameter router;  ///< [experts, width]
    weight up;         ///< [experts * 2 * hidden, width]
    weight down;       ///< [experts * width, hidden]
    fo::moe_router_options rule;
    routing route;
    fo::vector_view<std::int32_t> group_sizes;
    operand inputs;
    fo::matrix_view<bf16> gate_and_up;
    operand hidden;
    fo::matrix_view<bf16> outputs;
  };

  /// cuBLAS has no grouped products, so only the types of `Linear` are used.
  expert_branch(device& dev, const Linear& /*linear*/, const options& sizes)
      : dev_(&dev),
        rows_(sizes.step_tokens() * sizes.top_k),
        d_outputs_(operand::make(dev, rows_, sizes.width)),
        d_hidden_(dev.zeros<bf16>(rows_, sizes.hidden)),
        d_gate_and_up_(operand::make(dev, rows_, 2 * sizes.hidden)),
        d_inputs_(dev.zeros<bf16>(rows_, sizes.width)),
        d_weights_(dev.zeros<float>(sizes.step_tokens(), sizes.top_k)),
        d_logits_(dev.zeros<bf16>(sizes.step_tokens(), sizes.experts)) {}

  layer make_layer(parameter_set& parameters, const options& sizes) {
    device& dev = *dev_;
    fo::moe_router_options rule;
    // A softmax over one chosen logit is always 1, and the router would not learn from the loss.
    rule.score = sizes.top_k == 1 ? fo::moe_score::softmax_of_all : fo::moe_score::softmax_of_chosen;
    rule.aux_loss_coeff = static_cast<float>(sizes.aux_loss);
    rule.aux_counts = dev.zeros<float>(sizes.experts);
    const layer made{parameters.add_matrix(sizes.experts, sizes.width),
                     weight::make(dev, parameters.add_matrix(sizes.experts * 2 * sizes.hidden, sizes.width)),
                     weight::make(dev, parameters.add_residual_matrix(sizes.experts * sizes.width, sizes.hidden)),
                     rule,
                     {dev.zeros<float>(sizes.step_tokens(), sizes.experts),
                      dev.zeros<std::int32_t>(sizes.step_tokens(), sizes.top_k),
                      dev.zeros<float>(sizes.step_tokens(), sizes.top_k),
                      {dev.zeros<std::int32_t>(sizes.step_tokens(), sizes.top_k), dev.zeros<std::int32_t>(rows_)}},
                     dev.zeros<std::int32_t>(sizes.experts),
                     operand::make(dev, rows_, sizes.width),
                     dev.zeros<bf16>(rows_, 2 * sizes.hidden),
                     operand::make(dev, rows_, sizes.hidden),
                     dev.zeros<bf16>(rows_, sizes.width)};
    reserve_workspace(made);
    return made;
  }

  /// Takes any number of rows up to a step's.
  void forward(const layer& own, const norm_result& x, fo::matrix_view<bf16> y) const {
    const context& ctx = dev_->ctx();
    const routing route = own.route.first(y.rows);
    const index_t rows = route.map.choices.size;
    const auto inputs = own.inputs.first_rows(rows).view();
    const auto gate_and_up = first_rows(own.gate_and_up, rows);
    const auto hidden = own.hidden.first_rows(rows).view();
    const auto outputs = first_rows(own.outputs, rows);

    check(fo::linear(ctx, x.values, own.router.value, fo::none, route.logits));
    check(fo::moe_router(ctx, route.logits, route.experts, route.weights, own.rule));
    check(fo::moe_sort(ctx, route.experts, route.map, own.group_sizes));
    check(fo::moe_permute(ctx, x.values, route.map, inputs));
    check(fo::grouped_gemm(ctx, inputs, fo::transposed(own.up.view()), own.group_sizes, gate_and_up));
    check(fo::swiglu(ctx, gate_and_up, hidden));
    check(fo::grouped_gemm(ctx, hidden, fo::transposed(own.down.view()), own.group_sizes, outputs));
    check(fo::moe_unpermute(ctx, outputs, route.map, route.weights, y));
  }

  /// The gradient of the auxiliary loss joins in the router.
  void backward(const layer& own, fo::matrix_view<bf16> dy, const norm_result& x, fo::matrix_view<bf16> dx) const {
    const context& ctx = dev_->ctx();
    const routing& route = own.route;
    const auto experts_backward = [&](const operand& d_out, const operand& in, const weight& w, const auto& d_in) {
      check(fo::grouped_gemm(ctx, d_out.view(), w.view(), own.group_sizes, d_in));
      check(fo::grouped_gemm_weight_grad(ctx, d_out.view(), in.view(), own.group_sizes, w.source.grad));
    };

    check(fo::moe_unpermute_backward(ctx, dy, own.outputs, route.map, route.weights, d_outputs_.view(), d_weights_));
    experts_backward(d_outputs_, own.hidden, own.down, d_hidden_);
    check(fo::swiglu_backward(ctx, d_hidden_, own.gate_and_up, d_gate_and_up_.view()));
    experts_backward(d_gate_and_up_, own.inputs, own.up, d_inputs_);
    check(fo::moe_permute_backward(ctx, d_inputs_, route.map, dx));

    check(fo::moe_router_backward(ctx, d_weights_, route.logits, route.experts, d_logits_, own.rule));
    check(fo::gemm(ctx, d_logits_, own.router.value, dx, {.accumulate = true}));
    check(fo::linear_backward(ctx, d_logits_, x.values, own.router.value, fo::none, own.router.grad, fo::none));
  }

 private:
  /// The queries look only at shapes and types.
  void reserve_workspace(const layer& own) {
    const context& ctx = dev_->ctx();
    const routing& route = own.route;
    dev_->reserve_workspace(fo::moe_router_workspace_bytes(ctx, route.logits, route.experts, route.weights, own.rule));
    dev_->reserve_workspace(fo::moe_sort_workspace_bytes(ctx, route.experts, route.map, own.group_sizes));
    reserve_for_weight_gradient(*dev_, d_logits_.rows, own.router);
    const auto reserve_for_experts = [&](const auto& in, const weight& w, const auto& out, const auto& d_out,
                                         const auto& d_in) {
      const auto sizes = own.group_sizes;
      dev_->reserve_workspace(fo::grouped_gemm_workspace_bytes(ctx, in, fo::transposed(w.view()), sizes, out));
      dev_->reserve_workspace(fo::grouped_gemm_workspace_bytes(ctx, d_out, w.view(), sizes, d_in));
      dev_->reserve_workspace(fo::grouped_gemm_weight_grad_workspace_bytes(ctx, d_out, in, sizes, w.source.grad));
    };
    reserve_for_experts(own.inputs.view(), own.up, own.gate_and_up, d_gate_and_up_.view(), d_inputs_);
    reserve_for_experts(own.hidden.view(), own.down, own.outputs, d_outputs_.view(), d_hidden_);
  }

  device* dev_;
  index_t rows_;
  operand d_outputs_;
  fo::matrix_view<bf16> d_hidden_;
  operand d_gate_and_up_;
  fo::matrix_view<bf16> d_inputs_;
  fo::matrix_view<float> d_weights_;
  fo::matrix_view<bf16> d_logits_;
};

}  // namespace trainer
