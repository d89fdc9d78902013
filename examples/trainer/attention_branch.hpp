// What the first half of a block adds to the stream: y = project(attention(rope(qkv(x)))).
// The two linear layers are in either precision, and attention is always in bf16.
#pragma once

#include "causal_attention.hpp"
#include "linear_bf16.hpp"

namespace trainer {

/// One object serves all blocks, and holds what their backward passes share.
template <class Linear>
class attention_branch {
  using converter = typename Linear::converter;
  using weight = typename Linear::weight;

 public:
  /// The form in which the norm writes x.
  using norm_result = typename Linear::norm_result;

  /// A block's weights, and the activations that its backward pass needs.
  struct layer {
    weight qkv;      ///< [(heads + 2 * kv_heads) * head size, width]
    weight project;  ///< [width, width]
    causal_attention::activations kept;
    converter out;
  };

  attention_branch(device& dev, const Linear& linear, const options& sizes)
      : dev_(&dev),
        linear_(&linear),
        attention_(dev, sizes),
        d_out_(dev.zeros<bf16>(sizes.step_tokens(), sizes.width)),
        d_qkv_(dev.zeros<bf16>(sizes.step_tokens(), attention_.qkv_width())),
        dy_converter_(converter::make(dev, d_out_.rows, d_out_.cols)),
        d_qkv_converter_(converter::make(dev, d_qkv_.rows, d_qkv_.cols)) {}

  layer make_layer(parameter_set& parameters, const options& sizes) {
    device& dev = *dev_;
    const index_t tokens = sizes.step_tokens();
    const layer made{weight::make(dev, parameters.add_matrix(attention_.qkv_width(), sizes.width)),
                     weight::make(dev, parameters.add_residual_matrix(sizes.width, sizes.width)),
                     {dev.zeros<bf16>(tokens, attention_.qkv_width()), dev.zeros<bf16>(tokens, sizes.width),
                      dev.zeros<float>(sizes.batch * sizes.heads, sizes.context)},
                     converter::make(dev, tokens, sizes.width)};
    reserve_for_weight_gradient(dev, tokens, made.qkv.source);
    reserve_for_weight_gradient(dev, tokens, made.project.source);
    return made;
  }

  /// Takes any number of whole sequences up to the batch size.
  void forward(const layer& own, const fo::dropout_options& dropout, const norm_result& x,
               fo::matrix_view<bf16> y) const {
    const causal_attention::activations kept = own.kept.first(y.rows);
    linear_->forward(x, own.qkv, kept.qkv);
    attention_.forward(kept, dropout);
    linear_->forward(own.out.convert(*dev_, kept.out), own.project, y);
  }

  void backward(const layer& own, const fo::dropout_options& dropout, fo::matrix_view<bf16> dy, const norm_result& x,
                fo::matrix_view<bf16> dx) const {
    linear_->backward(dy_converter_.convert(*dev_, dy), own.out.converted(own.kept.out), own.project, d_out_);
    attention_.backward(own.kept, dropout, d_out_, d_qkv_);
    linear_->backward(d_qkv_converter_.convert(*dev_, d_qkv_), x, own.qkv, dx);
  }

 private:
  device* dev_;
  const Linear* linear_;
  causal_attention attention_;
  fo::matrix_view<bf16> d_out_;
  fo::matrix_view<bf16> d_qkv_;
  converter dy_converter_;
  converter d_qkv_converter_;
};

}  // namespace trainer
