// A self-attention block in f16, forward and backward, as in Apex's fast_multihead_attn with its norm and residual.
// attention_block.cpp runs it.
//
//   y = x + dropout(out_weight attention(in_weight layer_norm(x) + in_bias) + out_bias)
//
// The layouts are Apex's, so its weights load as they are. A row of x is one of [tokens, batch], and the rows of
// in_weight are [heads, 3, head_size], with the query, key and value of a head together.
#pragma once

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/gemm/linear.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>

#include "managed.hpp"

struct attention_block {
  using f16_matrix = fo::matrix_view<fo::f16>;
  using f16_vector = fo::vector_view<fo::f16>;
  static constexpr int head_size = 64;

  struct parameters {
    f16_vector norm_weight, norm_bias;  ///< [width]
    f16_matrix in_weight;               ///< [3 * width, width]
    f16_vector in_bias;
    f16_matrix out_weight;  ///< [width, width]
    f16_vector out_bias;
  };

  fo::index_t tokens, batch, heads;
  float dropout = 0;
  fo::vector_view<const std::int32_t> key_lengths{};  ///< [batch], in place of a padding mask
  std::uint64_t step = 0;                             ///< each has its own dropout masks
  fo::index_t rows = tokens * batch;
  fo::index_t width = heads * head_size;
  arena memory{};

  // What forward leaves for backward. No score and no dropout mask is among it.
  fo::vector_view<float> mean = memory.vector<float>(rows);
  fo::vector_view<float> rstd = memory.vector<float>(rows);
  f16_matrix normed = memory.matrix<fo::f16>(rows, width);
  f16_matrix qkv = memory.matrix<fo::f16>(rows, 3 * width);
  f16_matrix attended = memory.matrix<fo::f16>(rows, width);
  fo::matrix_view<float> lse = memory.matrix<float>(batch * heads, tokens);

  f16_matrix d_attended = memory.matrix<fo::f16>(rows, width);
  f16_matrix d_qkv = memory.matrix<fo::f16>(rows, 3 * width);

  void forward(const fo::context& ctx, f16_matrix x, const parameters& p, f16_matrix y) const {
    require(fo::layer_norm(ctx, x, p.norm_weight, p.norm_bias, normed, {.mean = mean, .rstd = rstd}));
    require(fo::linear(ctx, normed, p.in_weight, p.in_bias, qkv));
    require(fo::attention<head_size>(ctx, part(qkv, 0), part(qkv, 1), part(qkv, 2), score_dropout(), part(attended, 0),
                                     lse, masking()));
    require(fo::linear(ctx, attended, p.out_weight, p.out_bias, y));
    require(fo::bias_dropout_residual(ctx, y, fo::none, x, y, branch_dropout()));
  }

  /// `d` gets the gradients of `p`. Until its last call, this uses `dx` for other gradients.
  void backward(const fo::context& ctx, f16_matrix dy, f16_matrix x, const parameters& p, f16_matrix dx,
                const parameters& d) const {
    const f16_matrix d_branch = dx;
    const f16_matrix d_normed = dx;
    require(fo::dropout_backward(ctx, dy, d_branch, branch_dropout()));
    require(fo::linear_backward(ctx, d_branch, attended, p.out_weight, d_attended, d.out_weight, d.out_bias));
    require(fo::attention_backward<head_size>(ctx, part(d_attended, 0), part(qkv, 0), part(qkv, 1), part(qkv, 2),
                                              score_dropout(), part(attended, 0), lse, part(d_qkv, 0), part(d_qkv, 1),
                                              part(d_qkv, 2), masking()));
    require(fo::linear_backward(ctx, d_qkv, normed, p.in_weight, d_normed, d.in_weight, d.in_bias));
    require(fo::layer_norm_backward(ctx, fo::with_residual_grad(d_normed, dy), x, p.norm_weight, mean, rstd, dx,
                                    d.norm_weight, d.norm_bias));
  }

  /// The same part of every head. Strides take the place of transposes.
  [[nodiscard]] fo::heads_view<fo::f16> part(f16_matrix packed, fo::index_t index) const {
    return fo::heads(packed.data + (index * head_size), {batch, tokens, heads, head_size},
                     {packed.stride, batch * packed.stride, packed.cols / heads});
  }

  [[nodiscard]] fo::attention_options masking() const { return {.keys = {.lengths = key_lengths}}; }
  [[nodiscard]] fo::score_rule_list<fo::attention_dropout> score_dropout() const {
    return fo::score_rules(fo::attention_dropout{dropout, {.seed = 1, .offset = step}});
  }
  [[nodiscard]] fo::dropout_options branch_dropout() const { return {dropout, {.seed = 2, .offset = step}}; }
};
