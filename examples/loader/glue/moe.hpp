#pragma once

#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/router.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "call.hpp"

namespace glue {

struct router_numbers {
  double score, scaling_factor, groups, chosen_groups, aux_loss_coeff;

  [[nodiscard]] fo::moe_router_options get(const input<float>& expert_bias, const tensor<float>& aux_counts) const {
    fo::moe_router_options options{
        static_cast<fo::moe_score>(score), static_cast<float>(scaling_factor), expert_bias.vector(),
        static_cast<int>(groups),          static_cast<int>(chosen_groups),    static_cast<float>(aux_loss_coeff)};
    options.aux_counts = aux_counts.vector();
    return options;
  }
};

template <class X>
struct moe_router {
  input<X> logits;
  input<float> expert_bias;
  output<int32_t> experts;
  output<float> weights, aux_loss, aux_counts;
  router_numbers numbers;

  fo::status operator()(const pass& how) const {
    fo::moe_router_options options = numbers.get(expert_bias, aux_counts);
    options.aux_loss = aux_loss.vector();
    return GLUE_RUN_WITH_WORKSPACE(how, moe_router, logits.matrix(), experts.matrix(), weights.matrix(), options);
  }
};

template <class X>
struct moe_router_backward {
  input<float> dweights, daux_loss;
  input<X> logits;
  input<float> expert_bias;
  input<int32_t> experts;
  tensor<float> aux_counts;  ///< only read
  output<X> dlogits;
  router_numbers numbers;

  fo::status operator()(const pass& how) const {
    fo::moe_router_options options = numbers.get(expert_bias, aux_counts);
    if (daux_loss.data != nullptr) options.aux_loss_grad = fo::on_device(daux_loss.data);
    return GLUE_RUN(how, moe_router_backward, dweights.matrix(), logits.matrix(), experts.matrix(), dlogits.matrix(),
                    options);
  }
};

/// Only the sort writes it.
struct row_map {
  tensor<int32_t> rows, choices;

  [[nodiscard]] fo::moe_row_map get() const { return {rows.matrix(), choices.vector()}; }
};

template <class X>
struct moe_permute {
  input<X> x;
  row_map map;
  output<X> permuted;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN(how, moe_permute, x.matrix(), map.get(), permuted.matrix());
  }
};

template <class X>
struct moe_permute_backward {
  input<X> dpermuted;
  row_map map;
  output<X> dx;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN(how, moe_permute_backward, dpermuted.matrix(), map.get(), dx.matrix());
  }
};

template <class X>
struct moe_unpermute {
  input<X> permuted;
  row_map map;
  input<float> weights;
  output<X> y;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN(how, moe_unpermute, permuted.matrix(), map.get(), weights.matrix(), y.matrix());
  }
};

template <class X>
struct moe_unpermute_backward {
  input<X> dy, permuted;
  row_map map;
  input<float> weights;
  output<X> dpermuted;
  output<float> dweights;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN(how, moe_unpermute_backward, dy.matrix(), permuted.matrix(), map.get(), weights.matrix(),
                    dpermuted.matrix(), dweights.matrix());
  }
};

}  // namespace glue
