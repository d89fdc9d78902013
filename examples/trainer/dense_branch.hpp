// What the second half of a block adds to the stream: y = down(swiglu(up(x))). expert_branch.hpp has the same members.
#pragma once

#include <fusedops/ops/activation/swiglu.hpp>

#include "linear_bf16.hpp"
#include "options.hpp"
#include "parameters.hpp"

namespace trainer {

/// One object serves all blocks, and holds what their backward passes share.
template <class Linear>
class dense_branch {
  using converter = typename Linear::converter;
  using operand = typename Linear::operand;
  using weight = typename Linear::weight;

 public:
  static constexpr bool has_experts = false;

  /// The form in which the norm writes x.
  using norm_result = typename Linear::norm_result;

  /// A block's weights, and the activations that its backward pass needs.
  struct layer {
    weight up;    ///< [2 * hidden, width]; the first half makes the gate
    weight down;  ///< [width, hidden]
    fo::matrix_view<bf16> gate_and_up;
    operand hidden;
  };

  dense_branch(device& dev, const Linear& linear, const options& sizes)
      : dev_(&dev),
        linear_(&linear),
        dy_converter_(converter::make(dev, sizes.step_tokens(), sizes.width)),
        d_hidden_(dev.zeros<bf16>(sizes.step_tokens(), sizes.hidden)),
        d_gate_and_up_(operand::make(dev, sizes.step_tokens(), 2 * sizes.hidden)) {}

  layer make_layer(parameter_set& parameters, const options& sizes) {
    const layer made{weight::make(*dev_, parameters.add_matrix(2 * sizes.hidden, sizes.width)),
                     weight::make(*dev_, parameters.add_residual_matrix(sizes.width, sizes.hidden)),
                     dev_->zeros<bf16>(sizes.step_tokens(), 2 * sizes.hidden),
                     operand::make(*dev_, sizes.step_tokens(), sizes.hidden)};
    reserve_for_weight_gradient(*dev_, sizes.step_tokens(), made.up.source);
    reserve_for_weight_gradient(*dev_, sizes.step_tokens(), made.down.source);
    return made;
  }

  /// Takes any number of rows up to a step's.
  void forward(const layer& own, const norm_result& x, fo::matrix_view<bf16> y) const {
    const fo::matrix_view<bf16> gate_and_up = first_rows(own.gate_and_up, y.rows);
    const operand hidden = own.hidden.first_rows(y.rows);
    linear_->forward(x, own.up, gate_and_up);
    check(fo::swiglu(dev_->ctx(), gate_and_up, hidden.view()));
    linear_->forward(hidden, own.down, y);
  }

  void backward(const layer& own, fo::matrix_view<bf16> dy, const norm_result& x, fo::matrix_view<bf16> dx) const {
    linear_->backward(dy_converter_.convert(*dev_, dy), own.hidden, own.down, d_hidden_);
    check(fo::swiglu_backward(dev_->ctx(), d_hidden_, own.gate_and_up, d_gate_and_up_.view()));
    linear_->backward(d_gate_and_up_, x, own.up, dx);
  }

 private:
  device* dev_;
  const Linear* linear_;
  converter dy_converter_;
  fo::matrix_view<bf16> d_hidden_;
  operand d_gate_and_up_;
};

}  // namespace trainer
