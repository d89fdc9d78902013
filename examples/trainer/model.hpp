// A language model that predicts a byte from the `window` bytes before it:
//
//   x = the embeddings of those bytes, side by side
//   for each block:  x = x + branch(rms_norm(x))
//   logits = head(rms_norm(x))
//
// No kernel only adds: each norm takes in the residual add before it, and its backward adds the residual's gradient.
// `Branch` is a `dense_branch` or an `expert_branch`, in either precision. It chooses the form of the norms' results.
#pragma once

#include <cstdint>
#include <vector>

#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>
#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "linear_bf16.hpp"
#include "options.hpp"
#include "parameters.hpp"
#include "text.hpp"

namespace trainer {

inline constexpr float norm_eps = 1e-5F;

template <class Branch>
class model {
 public:
  model(device& dev, const options& sizes)
      : dev_(&dev), branch_(dev, sizes), head_linear_(dev, sizes), parameters_(dev, sizes.seed) {
    const auto activations = [&](index_t cols) { return dev.zeros<bf16>(sizes.batch, cols); };
    const auto make_norm = [&] {
      return norm_layer{parameters_.add_ones(sizes.width), activations(sizes.width), dev.zeros<float>(sizes.batch)};
    };

    embedding_ = parameters_.add_random(vocabulary, sizes.width / sizes.window, 0.5F);
    for (index_t i = 0; i < sizes.blocks; ++i) {
      blocks_.push_back(
          {make_norm(), norm_result::make(dev, sizes.batch, sizes.width), branch_.make_layer(parameters_, sizes)});
    }
    final_norm_ = make_norm();
    head_ = {parameters_.add_linear(vocabulary, sizes.width)};

    addend_ = activations(sizes.width);
    final_normed_ = {activations(sizes.width)};
    logits_ = activations(vocabulary);
    d_stream_ = norm_result::make(dev, sizes.batch, sizes.width);
    d_normed_ = activations(sizes.width);
    reserve_workspace(dev);
    refresh_weights();
  }

  [[nodiscard]] const parameter_set& parameters() const { return parameters_; }

  /// For each block with experts, those that the tokens of the last training step went to: [batch, top_k].
  [[nodiscard]] std::vector<fo::matrix_view<std::int32_t>> choices() const {
    std::vector<fo::matrix_view<std::int32_t>> result;
    if constexpr (Branch::has_experts) {
      for (const block& layer : blocks_) result.push_back(layer.branch.route.experts);
    }
    return result;
  }

  /// Must follow every change of the parameters.
  void refresh_weights() const {
    for (const block& layer : blocks_) {
      layer.branch.up.refresh(*dev_);
      layer.branch.down.refresh(*dev_);
    }
  }

  /// Returns the logits. Takes any number of rows up to the batch size.
  [[nodiscard]] fo::matrix_view<bf16> forward(fo::matrix_view<token> contexts) const {
    const context& ctx = dev_->ctx();
    const index_t rows = contexts.rows;
    const auto used = [&](fo::matrix_view<bf16> buffer) { return first_rows(buffer, rows); };
    const auto normalize = [&](const norm_layer& norm, const auto& x, const auto& y) {
      check(fo::rms_norm(ctx, x, flat(norm.weight.value), y, {.eps = norm_eps, .rstd = slice(norm.rstd, 0, rows)}));
    };
    const auto add_and_normalize = [&](const block& before, const norm_layer& norm, const auto& y) {
      normalize(norm, fo::add_residual(used(addend_), used(before.norm.input), /*sum=*/used(norm.input)), y);
    };

    check(fo::embedding(ctx, flat(contexts), embedding_.value, row_per_token(used(blocks_.front().norm.input))));

    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      const block& layer = blocks_[i];
      const auto normed = layer.normed.first_rows(rows);
      if (i == 0) {
        normalize(layer.norm, used(layer.norm.input), normed.view());
      } else {
        add_and_normalize(blocks_[i - 1], layer.norm, normed.view());
      }
      branch_.forward(layer.branch, normed, used(addend_));
    }

    const auto normed = final_normed_.first_rows(rows);
    add_and_normalize(blocks_.back(), final_norm_, normed.view());
    head_linear_.forward(normed, head_, used(logits_));
    return used(logits_);
  }

  /// Writes the mean loss of up to a batch of rows.
  void evaluate(const batch& rows, fo::vector_view<float> loss) const {
    check(fo::cross_entropy(dev_->ctx(), forward(rows.contexts), rows.labels, loss));
  }

  /// Writes the mean loss of a whole batch, and overwrites every parameter's gradient.
  void forward_and_backward(const batch& rows, fo::vector_view<float> loss) const {
    const context& ctx = dev_->ctx();
    const auto norm_backward = [&](const auto& dy, const norm_layer& norm) {
      check(fo::rms_norm_backward(ctx, dy, norm.input, flat(norm.weight.value), norm.rstd, d_stream_.view(),
                                  flat(norm.weight.grad)));
    };

    // The gradient replaces the logits, which nothing needs afterwards.
    const fo::matrix_view<bf16> logits = forward(rows.contexts);
    const linear_bf16::operand d_logits{logits};
    check(fo::cross_entropy_with_grad(ctx, logits, rows.labels, loss, d_logits.view()));
    head_linear_.backward(d_logits, final_normed_, head_, d_normed_);
    norm_backward(d_normed_, final_norm_);

    for (auto layer = blocks_.rbegin(); layer != blocks_.rend(); ++layer) {
      branch_.backward(layer->branch, d_stream_, layer->normed, d_normed_);
      norm_backward(fo::with_residual_grad(d_normed_, d_stream_.values), layer->norm);
    }

    check(fo::embedding_backward(ctx, row_per_token(d_stream_.values), flat(rows.contexts), embedding_.grad));
  }

 private:
  using norm_result = typename Branch::norm_result;

  // Each layer keeps the activations that its backward pass needs.
  struct norm_layer {
    parameter weight;
    fo::matrix_view<bf16> input;  ///< the residual stream at this depth
    fo::vector_view<float> rstd;
  };

  struct block {
    norm_layer norm;
    norm_result normed;
    typename Branch::layer branch;
  };

  /// [rows, width] seen as [rows * window, width / window], so that embeddings land side by side with no copy.
  [[nodiscard]] fo::matrix_view<bf16> row_per_token(fo::matrix_view<bf16> stream) const {
    const index_t cols = embedding_.value.cols;
    return fo::matrix(stream.data, stream.rows * stream.cols / cols, cols);
  }

  /// The queries look only at shapes and types.
  void reserve_workspace(device& dev) const {
    const context& ctx = dev.ctx();
    const auto tokens = [](index_t count) { return fo::vector_view<token>(nullptr, count); };
    const auto reserve_for_norm = [&](const auto& dy, const norm_layer& norm) {
      dev.reserve_workspace(fo::rms_norm_backward_workspace_bytes(ctx, dy, norm.input, flat(norm.weight.value),
                                                                  norm.rstd, d_stream_.view(), flat(norm.weight.grad)));
    };
    const fo::matrix_view<bf16> d_embedded = row_per_token(d_stream_.values);
    dev.reserve_workspace(
        fo::embedding_backward_workspace_bytes(ctx, d_embedded, tokens(d_embedded.rows), embedding_.grad));
    reserve_for_weight_gradient(dev, logits_.rows, head_.source);
    reserve_for_norm(d_normed_, final_norm_);
    reserve_for_norm(fo::with_residual_grad(d_normed_, d_stream_.values), blocks_.front().norm);
    dev.reserve_workspace(fo::cross_entropy_with_grad_workspace_bytes(ctx, logits_, tokens(logits_.rows), {}, logits_));
  }

  const device* dev_;
  Branch branch_;
  linear_bf16 head_linear_;  ///< FP8's rounding would go straight into the logits
  parameter_set parameters_;

  parameter embedding_;
  std::vector<block> blocks_;
  norm_layer final_norm_;
  linear_bf16::weight head_;

  fo::matrix_view<bf16> addend_;  ///< a block's result, until the next norm has added it to the stream
  linear_bf16::norm_result final_normed_;
  fo::matrix_view<bf16> logits_;
  norm_result d_stream_;
  fo::matrix_view<bf16> d_normed_;
};

}  // namespace trainer
