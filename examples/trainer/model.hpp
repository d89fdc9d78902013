// A language model that predicts a byte from the `window` bytes before it:
//
//   x = the embeddings of those bytes, side by side
//   for each block:  x = x + swiglu(rms_norm(x) up) down
//   logits = rms_norm(x) head
//
// No kernel only adds: each norm takes in the residual add before it, and its backward adds the residual's gradient.
#pragma once

#include <cmath>
#include <vector>

#include <fusedops/ops/activation/swiglu.hpp>
#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>
#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "matmul.hpp"
#include "options.hpp"
#include "parameters.hpp"
#include "text.hpp"

namespace trainer {

class model {
 public:
  static constexpr float norm_eps = 1e-5F;

  model(device& dev, const options& sizes) : dev_(&dev), multiply_(dev), parameters_(dev, sizes.seed) {
    const auto activations = [&](index_t cols) { return dev.zeros<bf16>(sizes.batch, cols); };
    const auto make_norm = [&] {
      return norm_layer{parameters_.add_ones(sizes.width), activations(sizes.width), activations(sizes.width),
                        dev.zeros<float>(sizes.batch)};
    };
    const auto make_linear = [&](index_t inputs, index_t outputs) {
      return parameters_.add_random(inputs, outputs, 1 / std::sqrt(static_cast<float>(inputs)));
    };

    embedding_ = parameters_.add_random(vocabulary, sizes.width / sizes.window, 0.5F);
    for (index_t i = 0; i < sizes.blocks; ++i) {
      blocks_.push_back({make_norm(), make_linear(sizes.width, 2 * sizes.hidden),
                         make_linear(sizes.hidden, sizes.width), activations(2 * sizes.hidden),
                         activations(sizes.hidden)});
    }
    final_norm_ = make_norm();
    head_ = make_linear(sizes.width, vocabulary);

    branch_ = activations(sizes.width);
    logits_ = activations(vocabulary);
    d_stream_ = activations(sizes.width);
    d_normed_ = activations(sizes.width);
    d_hidden_ = activations(sizes.hidden);
    reserve_workspace(dev);
  }

  [[nodiscard]] const parameter_set& parameters() const { return parameters_; }

  /// Returns the logits. Takes any number of rows up to the batch size.
  [[nodiscard]] fo::matrix_view<bf16> forward(fo::matrix_view<token> contexts) const {
    const fo::context& ctx = dev_->ctx();
    const auto used = [&](fo::matrix_view<bf16> buffer) { return first_rows(buffer, contexts.rows); };
    const auto normalize = [&](const norm_layer& norm, const auto& x) {
      check(fo::rms_norm(ctx, x, flat(norm.weight.value), used(norm.output),
                         {.eps = norm_eps, .rstd = slice(norm.rstd, 0, contexts.rows)}));
    };

    const norm_layer& first_norm = blocks_.front().norm;
    check(fo::embedding(ctx, flat(contexts), embedding_.value, row_per_token(used(first_norm.input))));
    normalize(first_norm, used(first_norm.input));

    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      const block& layer = blocks_[i];
      const norm_layer& next_norm = i + 1 < blocks_.size() ? blocks_[i + 1].norm : final_norm_;
      multiply_(used(layer.norm.output), layer.up.value, used(layer.gate_and_up));
      check(fo::swiglu(ctx, used(layer.gate_and_up), used(layer.hidden)));
      multiply_(used(layer.hidden), layer.down.value, used(branch_));
      normalize(next_norm, fo::add_residual(used(branch_), used(layer.norm.input), /*sum=*/used(next_norm.input)));
    }

    multiply_(used(final_norm_.output), head_.value, used(logits_));
    return used(logits_);
  }

  /// Writes the mean loss of up to a batch of rows.
  void evaluate(const batch& rows, fo::vector_view<float> loss) const {
    check(fo::cross_entropy(dev_->ctx(), forward(rows.contexts), rows.labels, loss));
  }

  /// Writes the mean loss of a whole batch, and overwrites every parameter's gradient.
  void forward_and_backward(const batch& rows, fo::vector_view<float> loss) const {
    const fo::context& ctx = dev_->ctx();
    const auto linear_backward = [&](fo::matrix_view<bf16> dy, fo::matrix_view<bf16> x, const parameter& weight,
                                     fo::matrix_view<bf16> dx) {
      multiply_(transposed(x), dy, weight.grad);
      multiply_(dy, transposed(weight.value), dx);
    };
    const auto norm_backward = [&](const auto& dy, const norm_layer& norm) {
      check(fo::rms_norm_backward(ctx, dy, norm.input, flat(norm.weight.value), norm.rstd, d_stream_,
                                  flat(norm.weight.grad)));
    };

    // Two gradients replace the values that they belong to, which nothing needs afterwards.
    const fo::matrix_view<bf16> logits = forward(rows.contexts);
    const fo::matrix_view<bf16> d_logits = logits;
    check(fo::cross_entropy_with_grad(ctx, logits, rows.labels, loss, d_logits));
    linear_backward(d_logits, final_norm_.output, head_, d_normed_);
    norm_backward(d_normed_, final_norm_);

    for (auto layer = blocks_.rbegin(); layer != blocks_.rend(); ++layer) {
      const fo::matrix_view<bf16> d_gate_and_up = layer->gate_and_up;
      linear_backward(d_stream_, layer->hidden, layer->down, d_hidden_);
      check(fo::swiglu_backward(ctx, d_hidden_, layer->gate_and_up, d_gate_and_up));
      linear_backward(d_gate_and_up, layer->norm.output, layer->up, d_normed_);
      norm_backward(fo::with_residual_grad(d_normed_, d_stream_), layer->norm);
    }

    check(fo::embedding_backward(ctx, row_per_token(d_stream_), flat(rows.contexts), embedding_.grad));
  }

 private:
  // Each layer keeps the activations that its backward pass needs.
  struct norm_layer {
    parameter weight;
    fo::matrix_view<bf16> input;  ///< the residual stream at this depth
    fo::matrix_view<bf16> output;
    fo::vector_view<float> rstd;
  };

  struct block {
    norm_layer norm;
    parameter up;    ///< [width, 2 * hidden]; the first half makes the gate
    parameter down;  ///< [hidden, width]
    fo::matrix_view<bf16> gate_and_up;
    fo::matrix_view<bf16> hidden;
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
      dev.reserve_workspace(fo::rms_norm_backward_workspace_bytes(ctx, dy, norm.input, flat(norm.weight.value),
                                                                  norm.rstd, d_stream_, flat(norm.weight.grad)));
    };
    const fo::matrix_view<bf16> d_embedded = row_per_token(d_stream_);
    dev.reserve_workspace(
        fo::embedding_backward_workspace_bytes(ctx, d_embedded, tokens(d_embedded.rows), embedding_.grad));
    reserve_for_norm(d_normed_, final_norm_);
    reserve_for_norm(fo::with_residual_grad(d_normed_, d_stream_), blocks_.front().norm);
    dev.reserve_workspace(fo::cross_entropy_with_grad_workspace_bytes(ctx, logits_, tokens(logits_.rows), {}, logits_));
  }

  const device* dev_;
  matmul multiply_;
  parameter_set parameters_;

  parameter embedding_;
  std::vector<block> blocks_;
  norm_layer final_norm_;
  parameter head_;

  fo::matrix_view<bf16> branch_;  ///< a block's result, until the next norm has added it to the stream
  fo::matrix_view<bf16> logits_;
  fo::matrix_view<bf16> d_stream_;
  fo::matrix_view<bf16> d_normed_;
  fo::matrix_view<bf16> d_hidden_;
};

}  // namespace trainer
