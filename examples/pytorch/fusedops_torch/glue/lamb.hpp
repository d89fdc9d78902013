#pragma once

#include <fusedops/ops/optim/lamb.hpp>

#include "optimizer.hpp"

namespace glue {

template <class Param, class Grad>
struct lamb : optimizer_lists<Param, Grad> {
  [[nodiscard]] std::size_t workspace_bytes(const context& ctx) const {
    const auto& [params, exp_avg, exp_avg_sq] = this->written;
    return fo::lamb_workspace_bytes(ctx, this->grads, params, exp_avg, exp_avg_sq, nullptr);
  }

  [[nodiscard]] fo::status step(const context& ctx, const step_arguments& arguments) const {
    const auto& [params, exp_avg, exp_avg_sq] = this->written;
    auto options = arguments.adam_options<fo::lamb_options>();
    options.always_adapt = arguments.option;
    return fo::lamb(ctx, this->grads, params, exp_avg, exp_avg_sq, arguments.counter, options);
  }
};

}  // namespace glue
