// A transformer in the style of Llama:
//
//   x = dropout(embedding[tokens])
//   for each block:  x = x + dropout(attention(rms_norm(x)))
//                    x = x + dropout(feed_forward(rms_norm(x)))
//   logits = head(rms_norm(x))
//
// No kernel only adds: each norm takes in the dropout and the residual add before it, and so does its backward.
// The embedding is bucket 0, each block is the next, and the last has the final norm and the head.
// `Linear` is the precision, and `FeedForward` a `dense_branch` or an `expert_branch` in it.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>
#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "attention_branch.hpp"
#include "dropout_plan.hpp"
#include "linear_bf16.hpp"
#include "options.hpp"
#include "parameters.hpp"
#include "text.hpp"

namespace trainer {

inline constexpr float norm_eps = 1e-5F;

template <class Linear, class FeedForward>
class model {
 public:
  model(device& dev, const options& sizes)
      : dev_(&dev),
        linear_(dev, sizes),
        head_linear_(dev, sizes),
        attention_(dev, linear_, sizes),
        feed_forward_(dev, linear_, sizes),
        parameters_(dev, sizes) {
    embedding_ = parameters_.add_matrix(sizes.vocabulary, sizes.width);
    for (index_t i = 0; i < sizes.layers; ++i) {
      parameters_.start_next_bucket();
      blocks_.push_back({make_norm<attention_branch<Linear>>(dev, sizes), attention_.make_layer(parameters_, sizes),
                         make_norm<FeedForward>(dev, sizes), feed_forward_.make_layer(parameters_, sizes)});
    }
    parameters_.start_next_bucket();
    final_norm_ = make_norm<linear_bf16>(dev, sizes);
    head_ = {parameters_.add_matrix(sizes.vocabulary, sizes.width)};

    addend_ = dev.zeros<bf16>(sizes.step_tokens(), sizes.width);
    logits_ = dev.zeros<bf16>(sizes.step_tokens(), sizes.vocabulary);
    d_stream_ = dev.zeros<bf16>(sizes.step_tokens(), sizes.width);
    d_normed_ = dev.zeros<bf16>(sizes.step_tokens(), sizes.width);
    reserve_workspace(dev);
  }

  /// Writes the mean loss of a whole batch, and overwrites every parameter's gradient.
  void forward_and_backward(const batch& rows, const dropout_plan& drop, const bucket_hooks& hooks,
                            fo::vector_view<float> loss) const {
    const linear_bf16::operand normed = forward(rows.inputs, drop, [&](std::size_t bucket) {
      hooks.await_weights(bucket);
      if (bucket >= 1 && bucket <= blocks_.size()) blocks_[bucket - 1].refresh(*dev_);
    });
    head_linear_.forward(normed, head_, logits_);
    // The gradient replaces the logits, which nothing needs afterwards.
    check(fo::cross_entropy_with_grad(dev_->ctx(), logits_, rows.labels, loss, logits_));
    head_linear_.backward({logits_}, normed, head_, d_normed_);
    backward(rows.inputs, drop, hooks);
  }

  /// Writes the mean loss of up to a batch of sequences.
  void evaluate(const batch& rows, fo::vector_view<float> loss) const {
    const fo::matrix_view<bf16> logits = first_rows(logits_, rows.inputs.size);
    head_linear_.forward(forward(rows.inputs, {}), head_, logits);
    check(fo::cross_entropy(dev_->ctx(), logits, rows.labels, loss));
  }

  /// The logits of the token after one sequence.
  [[nodiscard]] fo::vector_view<bf16> predict(fo::vector_view<token> sequence) const {
    const fo::matrix_view<bf16> normed = forward(sequence, {}).values;
    const fo::matrix_view<bf16> last = fo::matrix(normed.data + ((normed.rows - 1) * normed.cols), 1, normed.cols);
    head_linear_.forward({last}, head_, first_rows(logits_, 1));
    return flat(first_rows(logits_, 1));
  }

  /// Must come between a change of the parameters and `evaluate` or `predict`.
  void refresh_weights() const {
    for (const block& layer : blocks_) layer.refresh(*dev_);
  }

  [[nodiscard]] const parameter_set& parameters() const { return parameters_; }

  /// For each block with experts, those that the tokens of the last training step went to: [tokens, top_k].
  [[nodiscard]] std::vector<fo::matrix_view<std::int32_t>> choices() const {
    std::vector<fo::matrix_view<std::int32_t>> result;
    if constexpr (FeedForward::has_experts) {
      for (const block& layer : blocks_) result.push_back(layer.feed_forward.route.experts);
    }
    return result;
  }

 private:
  /// `Next` reads its result, and chooses the form of that.
  template <class Next>
  struct norm_layer {
    parameter weight;
    fo::matrix_view<bf16> input;  ///< the residual stream at this depth
    fo::vector_view<float> rstd;
    typename Next::norm_result result;
  };

  struct block {
    norm_layer<attention_branch<Linear>> attention_norm;
    typename attention_branch<Linear>::layer attention;
    norm_layer<FeedForward> feed_forward_norm;
    typename FeedForward::layer feed_forward;

    void refresh(const device& dev) const {
      attention.qkv.refresh(dev);
      attention.project.refresh(dev);
      feed_forward.up.refresh(dev);
      feed_forward.down.refresh(dev);
    }
  };

  /// Up to the head. Takes any number of whole sequences up to the batch size.
  [[nodiscard]] linear_bf16::operand forward(
      fo::vector_view<token> tokens, const dropout_plan& drop,
      const std::function<void(std::size_t)>& before_bucket = [](std::size_t /*bucket*/) {}) const {
    const context& ctx = dev_->ctx();
    const fo::matrix_view<bf16> addend = first_rows(addend_, tokens.size);
    fo::matrix_view<bf16> stream = first_rows(blocks_.front().attention_norm.input, tokens.size);

    const auto normalize = [&](const auto& x, const auto& norm) {
      const auto y = norm.result.first_rows(tokens.size);
      check(fo::rms_norm(ctx, x, flat(norm.weight.value), y.view(),
                         {.eps = norm_eps, .rstd = slice(norm.rstd, 0, tokens.size)}));
      return y;
    };
    const auto add_and_normalize = [&](const fo::dropout_options& dropout, const auto& norm) {
      const fo::matrix_view<bf16> before = stream;
      stream = first_rows(norm.input, tokens.size);
      if (dropout.probability == 0) return normalize(fo::add_residual(addend, before, /*sum=*/stream), norm);
      return normalize(fo::add_residual(fo::dropped(addend, fo::none, dropout), before, /*sum=*/stream), norm);
    };

    before_bucket(0);
    check(fo::embedding(ctx, tokens, embedding_.value, stream));
    if (drop.of_embedding().probability > 0) check(fo::dropout(ctx, stream, stream, drop.of_embedding()));

    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      const block& layer = blocks_[i];
      before_bucket(i + 1);
      const auto normed = i == 0 ? normalize(stream, layer.attention_norm)
                                 : add_and_normalize(drop.after_feed_forward(i - 1), layer.attention_norm);
      attention_.forward(layer.attention, drop.inside_attention(i), normed, addend);
      feed_forward_.forward(layer.feed_forward, add_and_normalize(drop.after_attention(i), layer.feed_forward_norm),
                            addend);
    }
    before_bucket(blocks_.size() + 1);
    return add_and_normalize(drop.after_feed_forward(blocks_.size() - 1), final_norm_);
  }

  /// From the gradient of the head's input, in `d_normed_`.
  void backward(fo::vector_view<token> tokens, const dropout_plan& drop, const bucket_hooks& hooks) const {
    const context& ctx = dev_->ctx();
    // Returns the gradient of what went through `dropout` into the norm's input.
    const auto norm_backward = [&](const auto& dy, const auto& norm, const fo::dropout_options& dropout) {
      const auto into = [&](const auto& dx) {
        check(
            fo::rms_norm_backward(ctx, dy, norm.input, flat(norm.weight.value), norm.rstd, dx, flat(norm.weight.grad)));
      };
      if (dropout.probability == 0) {
        into(d_stream_);
        return d_stream_;
      }
      into(fo::both(d_stream_, fo::dropped(addend_, dropout)));
      return addend_;
    };
    const auto d_normed_and_stream = fo::with_residual_grad(d_normed_, d_stream_);

    auto d_addend = norm_backward(d_normed_, final_norm_, drop.after_feed_forward(blocks_.size() - 1));
    hooks.send_gradients(blocks_.size() + 1);
    for (std::size_t i = blocks_.size(); i-- > 0;) {
      const block& layer = blocks_[i];
      feed_forward_.backward(layer.feed_forward, d_addend, layer.feed_forward_norm.result, d_normed_);
      d_addend = norm_backward(d_normed_and_stream, layer.feed_forward_norm, drop.after_attention(i));
      attention_.backward(layer.attention, drop.inside_attention(i), d_addend, layer.attention_norm.result, d_normed_);
      d_addend = norm_backward(d_normed_and_stream, layer.attention_norm,
                               i == 0 ? drop.of_embedding() : drop.after_feed_forward(i - 1));
      hooks.send_gradients(i + 1);
    }
    check(fo::embedding_backward(ctx, d_addend, tokens, embedding_.grad));
    hooks.send_gradients(0);
  }

  template <class Next>
  norm_layer<Next> make_norm(device& dev, const options& sizes) {
    const index_t tokens = sizes.step_tokens();
    return {parameters_.add_norm_weight(sizes.width), dev.zeros<bf16>(tokens, sizes.width), dev.zeros<float>(tokens),
            Next::norm_result::make(dev, tokens, sizes.width)};
  }

  /// The queries look only at shapes and types.
  void reserve_workspace(device& dev) const {
    const context& ctx = dev.ctx();
    const fo::vector_view<token> tokens(nullptr, d_stream_.rows);
    const auto reserve_for_norm = [&](const auto& dy, const auto& dx) {
      const parameter& weight = final_norm_.weight;
      dev.reserve_workspace(fo::rms_norm_backward_workspace_bytes(ctx, dy, final_norm_.input, flat(weight.value),
                                                                  final_norm_.rstd, dx, flat(weight.grad)));
    };
    const auto reserve_for_norms = [&](const auto& dx) {
      reserve_for_norm(d_normed_, dx);
      reserve_for_norm(fo::with_residual_grad(d_normed_, d_stream_), dx);
    };
    reserve_for_norms(d_stream_);
    reserve_for_norms(fo::both(d_stream_, fo::dropped(addend_, {})));
    reserve_for_weight_gradient(dev, tokens.size, head_.source);
    dev.reserve_workspace(fo::embedding_backward_workspace_bytes(ctx, d_stream_, tokens, embedding_.grad));
    dev.reserve_workspace(fo::cross_entropy_with_grad_workspace_bytes(ctx, logits_, tokens, {}, logits_));
  }

  const device* dev_;
  Linear linear_;
  linear_bf16 head_linear_;  ///< FP8's rounding would go straight into the logits
  attention_branch<Linear> attention_;
  FeedForward feed_forward_;
  parameter_set parameters_;

  parameter embedding_;
  std::vector<block> blocks_;
  norm_layer<linear_bf16> final_norm_;
  linear_bf16::weight head_;

  fo::matrix_view<bf16> addend_;  ///< a branch's result until a norm adds it to the stream, and later its gradient
  fo::matrix_view<bf16> logits_;
  fo::matrix_view<bf16> d_stream_;
  fo::matrix_view<bf16> d_normed_;
};

}  // namespace trainer
