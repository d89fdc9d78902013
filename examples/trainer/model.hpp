// A language model that predicts a byte from the `window` bytes before it:
//
//   x = the embeddings of those bytes, side by side
//   for each block:  x = x + swiglu(rms_norm(x) up) down
//   logits = rms_norm(x) head
//
// No kernel only adds: each norm takes in the residual add before it, and its backward adds the residual's gradient.
// `Linear` computes the blocks' products, and chooses the form in which the norms and SwiGLU write their operands.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include <fusedops/ops/activation/swiglu.hpp>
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

template <class Linear>
class model {
 public:
  model(device& dev, const options& sizes)
      : dev_(&dev),
        multiply_(dev),
        linear_(dev, multiply_),
        head_linear_(dev, multiply_),
        parameters_(dev, sizes.seed) {
    const auto activations = [&](index_t cols) { return dev.zeros<bf16>(sizes.batch, cols); };
    const auto make_norm = [&] {
      return norm_layer{parameters_.add_ones(sizes.width), activations(sizes.width), dev.zeros<float>(sizes.batch)};
    };
    const auto make_matrix = [&](index_t inputs, index_t outputs) {
      return parameters_.add_random(inputs, outputs, 1 / std::sqrt(static_cast<float>(inputs)));
    };

    embedding_ = parameters_.add_random(vocabulary, sizes.width / sizes.window, 0.5F);
    for (index_t i = 0; i < sizes.blocks; ++i) {
      blocks_.push_back({make_norm(), linear_.make_weight(make_matrix(sizes.width, 2 * sizes.hidden)),
                         linear_.make_weight(make_matrix(sizes.hidden, sizes.width)),
                         linear_.make_norm_result(sizes.batch, sizes.width), activations(2 * sizes.hidden),
                         linear_.make_activation_result(sizes.batch, sizes.hidden)});
    }
    final_norm_ = make_norm();
    head_ = make_matrix(sizes.width, vocabulary);

    branch_ = activations(sizes.width);
    final_normed_ = head_linear_.make_norm_result(sizes.batch, sizes.width);
    logits_ = activations(vocabulary);
    d_stream_ = linear_.make_norm_result(sizes.batch, sizes.width);
    d_hidden_ = activations(sizes.hidden);
    d_gate_and_up_ = linear_.make_activation_result(sizes.batch, 2 * sizes.hidden);
    d_normed_ = activations(sizes.width);
    reserve_workspace(dev);
    refresh_weights();
  }

  [[nodiscard]] const parameter_set& parameters() const { return parameters_; }
  [[nodiscard]] std::string describe_products() const { return linear_.describe(); }

  /// Must follow every change of the parameters.
  void refresh_weights() const {
    for (const block& layer : blocks_) {
      linear_.refresh(layer.up);
      linear_.refresh(layer.down);
    }
  }

  /// Returns the logits. Takes any number of rows up to the batch size.
  [[nodiscard]] fo::matrix_view<bf16> forward(fo::matrix_view<token> contexts) const {
    const fo::context& ctx = dev_->ctx();
    const index_t rows = contexts.rows;
    const auto used = [&](fo::matrix_view<bf16> buffer) { return first_rows(buffer, rows); };
    const auto normalize = [&](const norm_layer& norm, const auto& x, const auto& y) {
      check(fo::rms_norm(ctx, x, flat(norm.weight.value), y, {.eps = norm_eps, .rstd = slice(norm.rstd, 0, rows)}));
    };
    const auto add_and_normalize = [&](const block& before, const norm_layer& norm, const auto& y) {
      normalize(norm, fo::add_residual(used(branch_), used(before.norm.input), /*sum=*/used(norm.input)), y);
    };

    check(fo::embedding(ctx, flat(contexts), embedding_.value, row_per_token(used(blocks_.front().norm.input))));

    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      const block& layer = blocks_[i];
      const auto normed = layer.normed.first_rows(rows);
      const auto hidden = layer.hidden.first_rows(rows);
      if (i == 0) {
        normalize(layer.norm, used(layer.norm.input), normed.output());
      } else {
        add_and_normalize(blocks_[i - 1], layer.norm, normed.output());
      }
      linear_.forward(normed, layer.up, used(layer.gate_and_up));
      check(fo::swiglu(ctx, used(layer.gate_and_up), hidden.output()));
      linear_.forward(hidden, layer.down, used(branch_));
    }

    const auto normed = final_normed_.first_rows(rows);
    add_and_normalize(blocks_.back(), final_norm_, normed.output());
    head_linear_.forward(normed, head_, used(logits_));
    return used(logits_);
  }

  /// Writes the mean loss of up to a batch of rows.
  void evaluate(const batch& rows, fo::vector_view<float> loss) const {
    check(fo::cross_entropy(dev_->ctx(), forward(rows.contexts), rows.labels, loss));
  }

  /// Writes the mean loss of a whole batch, and overwrites every parameter's gradient.
  void forward_and_backward(const batch& rows, fo::vector_view<float> loss) const {
    const fo::context& ctx = dev_->ctx();
    const auto norm_backward = [&](const auto& dy, const norm_layer& norm) {
      check(fo::rms_norm_backward(ctx, dy, norm.input, flat(norm.weight.value), norm.rstd, d_stream_.output(),
                                  flat(norm.weight.grad)));
    };

    // The gradient replaces the logits, which nothing needs afterwards.
    const fo::matrix_view<bf16> logits = forward(rows.contexts);
    const linear_bf16::operand d_logits{logits};
    check(fo::cross_entropy_with_grad(ctx, logits, rows.labels, loss, d_logits.output()));
    head_linear_.backward(d_logits, final_normed_, head_, d_normed_);
    norm_backward(d_normed_, final_norm_);

    for (auto layer = blocks_.rbegin(); layer != blocks_.rend(); ++layer) {
      linear_.backward(d_stream_, layer->hidden, layer->down, d_hidden_);
      check(fo::swiglu_backward(ctx, d_hidden_, layer->gate_and_up, d_gate_and_up_.output()));
      linear_.backward(d_gate_and_up_, layer->normed, layer->up, d_normed_);
      norm_backward(fo::with_residual_grad(d_normed_, d_stream_.values), layer->norm);
    }

    check(fo::embedding_backward(ctx, row_per_token(d_stream_.values), flat(rows.contexts), embedding_.grad));
  }

 private:
  using norm_result = typename Linear::norm_result;
  using activation_result = typename Linear::activation_result;

  // Each layer keeps the activations that its backward pass needs.
  struct norm_layer {
    parameter weight;
    fo::matrix_view<bf16> input;  ///< the residual stream at this depth
    fo::vector_view<float> rstd;
  };

  struct block {
    norm_layer norm;
    typename Linear::weight up;    ///< [width, 2 * hidden]; the first half makes the gate
    typename Linear::weight down;  ///< [hidden, width]
    norm_result normed;
    fo::matrix_view<bf16> gate_and_up;
    activation_result hidden;
  };

  /// [rows, width] seen as [rows * window, width / window], so that embeddings land side by side with no copy.
  [[nodiscard]] fo::matrix_view<bf16> row_per_token(fo::matrix_view<bf16> stream) const {
    const index_t cols = embedding_.value.cols;
    return fo::matrix(stream.data, stream.rows * stream.cols / cols, cols);
  }

  /// The queries look only at shapes and types.
  void reserve_workspace(device& dev) const {
    const fo::context& ctx = dev.ctx();
    const auto tokens = [](index_t count) { return fo::vector_view<token>(nullptr, count); };
    const auto reserve_for_norm = [&](const auto& dy, const norm_layer& norm) {
      dev.reserve_workspace(fo::rms_norm_backward_workspace_bytes(
          ctx, dy, norm.input, flat(norm.weight.value), norm.rstd, d_stream_.output(), flat(norm.weight.grad)));
    };
    const fo::matrix_view<bf16> d_embedded = row_per_token(d_stream_.values);
    dev.reserve_workspace(
        fo::embedding_backward_workspace_bytes(ctx, d_embedded, tokens(d_embedded.rows), embedding_.grad));
    reserve_for_norm(d_normed_, final_norm_);
    reserve_for_norm(fo::with_residual_grad(d_normed_, d_stream_.values), blocks_.front().norm);
    dev.reserve_workspace(fo::cross_entropy_with_grad_workspace_bytes(ctx, logits_, tokens(logits_.rows), {}, logits_));
  }

  const device* dev_;
  matmul multiply_;
  Linear linear_;
  linear_bf16 head_linear_;  ///< FP8's rounding would go straight into the logits
  parameter_set parameters_;

  parameter embedding_;
  std::vector<block> blocks_;
  norm_layer final_norm_;
  parameter head_;

  fo::matrix_view<bf16> branch_;  ///< a block's result, until the next norm has added it to the stream
  linear_bf16::norm_result final_normed_;
  fo::matrix_view<bf16> logits_;
  norm_result d_stream_;
  fo::matrix_view<bf16> d_hidden_;
  activation_result d_gate_and_up_;
  fo::matrix_view<bf16> d_normed_;
};

}  // namespace trainer
