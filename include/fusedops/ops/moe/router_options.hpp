// The options of the router, which both of its passes take.
#pragma once

#include "../../core/views.hpp"

FUSEDOPS_BEGIN_NAMESPACE

enum class moe_score : std::uint8_t {
  softmax_of_chosen,  ///< top-k, then a softmax over the k logits
  softmax_of_all,     ///< a softmax over all experts, then top-k; the weights are not renormalized
  sigmoid,            ///< if k > 1, divided by the sum over the chosen experts
  sqrt_softplus,      ///< likewise
};

struct moe_router_options {
  moe_score score = moe_score::softmax_of_chosen;
  float scaling_factor = 1;                   ///< multiplies the weights
  vector_view<const float> expert_bias = {};  ///< [experts]; added for the ranking only, and not to a softmax
  int groups = 1;                             ///< equal runs of experts
  int chosen_groups = 1;                      ///< a token's experts come from this many of them
  float aux_loss_coeff = 0;
  vector_view<float> aux_loss = {};    ///< [1]; forward writes it if given
  vector_view<float> aux_counts = {};  ///< [experts]; forward writes it if given, and backward reads it
  scalar aux_loss_grad = 1;            ///< the upstream gradient of the auxiliary loss
};

FUSEDOPS_END_NAMESPACE
