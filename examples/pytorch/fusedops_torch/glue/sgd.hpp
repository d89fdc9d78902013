#pragma once

#include <fusedops/ops/optim/sgd.hpp>

#include "optimizer.hpp"

namespace glue {

template <class Param, class Grad>
struct sgd : optimizer_lists<Param, Grad> {
  [[nodiscard]] std::size_t workspace_bytes(const context& /*ctx*/) const { return 0; }

  [[nodiscard]] fo::status step(const context& ctx, const step_arguments& arguments) const {
    const number* numbers = arguments.numbers;
    fo::sgd_options options{numbers[0].get(), numbers[1].get(), numbers[2].get(), numbers[3].get()};
    options.nesterov = arguments.option;
    options.control = arguments.control();
    const auto& params = this->written[0];
    const auto& buffers = this->written[1];
    if (buffers.count() != 0) return fo::sgd(ctx, this->grads, params, buffers, arguments.counter, options);
    options.control.advance_step = false;  // only momentum depends on the count
    return fo::sgd(ctx, this->grads, params, fo::none, arguments.counter, options);
  }
};

}  // namespace glue
