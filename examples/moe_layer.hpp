// A whole mixture-of-experts layer in bf16, forward and backward. moe.cpp runs it.
//
//   y[t] = the sum over token t's top k experts e of  weight * down[e] swiglu(up[e] x[t])
//
// The host never learns where a token goes, so both passes can be one graph, whose routing changes with each replay.
#pragma once

#include <fusedops/ops/activation/swiglu.hpp>
#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/router.hpp>
#include <fusedops/ops/moe/sort.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "managed.hpp"

struct moe_layer {
  using bf16_matrix = fo::matrix_view<fo::bf16>;

  fo::index_t tokens, width, hidden, experts, top_k;
  fo::index_t rows = tokens * top_k;  ///< one for each choice, sorted by expert
  arena memory{};

  // Weights are [outputs, inputs], with one expert below another.
  bf16_matrix router = memory.matrix<fo::bf16>(experts, width);
  bf16_matrix up = memory.matrix<fo::bf16>(experts * 2 * hidden, width);
  bf16_matrix down = memory.matrix<fo::bf16>(experts * width, hidden);
  fo::matrix_view<float> d_router = memory.matrix<float>(experts, width);
  fo::matrix_view<float> d_up = memory.matrix<float>(experts * 2 * hidden, width);
  fo::matrix_view<float> d_down = memory.matrix<float>(experts * width, hidden);

  // What forward leaves for backward.
  fo::moe_router_options rule{
      .aux_loss_coeff = 0.01F, .aux_loss = memory.vector<float>(1), .aux_counts = memory.vector<float>(experts)};
  fo::matrix_view<float> logits = memory.matrix<float>(tokens, experts);
  fo::matrix_view<int> chosen = memory.matrix<int>(tokens, top_k);
  fo::matrix_view<float> weights = memory.matrix<float>(tokens, top_k);
  fo::moe_row_map map{memory.matrix<int>(tokens, top_k), memory.vector<int>(rows)};
  fo::vector_view<int> group_sizes = memory.vector<int>(experts);
  bf16_matrix inputs = memory.matrix<fo::bf16>(rows, width);
  bf16_matrix gate_and_up = memory.matrix<fo::bf16>(rows, 2 * hidden);
  bf16_matrix gated = memory.matrix<fo::bf16>(rows, hidden);
  bf16_matrix outputs = memory.matrix<fo::bf16>(rows, width);

  // The other gradients replace the activations that they belong to.
  fo::matrix_view<float> d_weights = memory.matrix<float>(tokens, top_k);
  bf16_matrix d_logits = memory.matrix<fo::bf16>(tokens, experts);

  void forward(const fo::context& ctx, bf16_matrix x, bf16_matrix y) const {
    require(fo::gemm(ctx, x, fo::transposed(router), logits));
    require(fo::moe_router(ctx, logits, chosen, weights, rule));
    require(fo::moe_sort(ctx, chosen, map, group_sizes));
    require(fo::moe_permute(ctx, x, map, inputs));
    require(fo::grouped_gemm(ctx, inputs, fo::transposed(up), group_sizes, gate_and_up));
    require(fo::swiglu(ctx, gate_and_up, gated));
    require(fo::grouped_gemm(ctx, gated, fo::transposed(down), group_sizes, outputs));
    require(fo::moe_unpermute(ctx, outputs, map, weights, y));
  }

  /// The gradients are those of the caller's loss plus the auxiliary loss.
  void backward(const fo::context& ctx, bf16_matrix dy, bf16_matrix x, bf16_matrix dx) const {
    const bf16_matrix d_outputs = outputs;
    const bf16_matrix d_gated = gated;
    const bf16_matrix d_gate_and_up = gate_and_up;
    const bf16_matrix d_inputs = inputs;
    require(fo::moe_unpermute_backward(ctx, dy, outputs, map, weights, d_outputs, d_weights));
    require(fo::grouped_gemm_weight_grad(ctx, d_outputs, gated, group_sizes, d_down));
    require(fo::grouped_gemm(ctx, d_outputs, down, group_sizes, d_gated));
    require(fo::swiglu_backward(ctx, d_gated, gate_and_up, d_gate_and_up));
    require(fo::grouped_gemm_weight_grad(ctx, d_gate_and_up, inputs, group_sizes, d_up));
    require(fo::grouped_gemm(ctx, d_gate_and_up, up, group_sizes, d_inputs));
    require(fo::moe_permute_backward(ctx, d_inputs, map, dx));

    require(fo::moe_router_backward(ctx, d_weights, logits, chosen, d_logits, rule));
    require(fo::gemm(ctx, fo::transposed(d_logits), x, d_router));
    require(fo::gemm(ctx, d_logits, router, dx, {.accumulate = true}));
  }
};
