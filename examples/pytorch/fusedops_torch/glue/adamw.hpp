#pragma once

#include <fusedops/ops/optim/adamw.hpp>

#include "optimizer.hpp"

namespace glue {

template <class Param, class Grad>
struct adamw : optimizer_lists<Param, Grad> {
  [[nodiscard]] std::size_t workspace_bytes(const context& /*ctx*/) const { return 0; }

  [[nodiscard]] fo::status step(const context& ctx, const step_arguments& arguments) const {
    const auto& [params, exp_avg, exp_avg_sq] = this->written;
    return fo::adamw(ctx, this->grads, params, exp_avg, exp_avg_sq, arguments.counter,
                     arguments.adam_options<fo::adamw_options>());
  }
};

}  // namespace glue
