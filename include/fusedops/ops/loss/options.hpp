// The options of cross entropy.
#pragma once

#include "../../core/views.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// `mean` divides by the number of rows that are not ignored.
enum class reduction : std::uint8_t { none, sum, mean };

struct cross_entropy_options {
  index_t ignore_index = -100;  ///< rows with this label have zero loss and gradient
  FUSEDOPS_NAMESPACE::reduction reduction = FUSEDOPS_NAMESPACE::reduction::mean;
  float label_smoothing = 0;
  float z_loss = 0;                   ///< adds z_loss * logsumexp^2 to each row's loss
  float soft_cap = 0;                 ///< if positive, logits become soft_cap * tanh(logit / soft_cap)
  index_t num_classes = 0;            ///< if positive, later columns are padding: unused, with zero gradient
  vector_view<float> logsumexp = {};  ///< [rows]; forward writes it if given, for `cross_entropy_backward`
  scalar grad_scale = 1;              ///< multiplies the gradient but not the loss, as a loss scale does
};

struct linear_cross_entropy_options {
  cross_entropy_options loss = {};
  index_t chunk_rows = 0;   ///< if positive, how many rows of logits are held at a time
  bool accumulate = false;  ///< add to `dweight`
};

FUSEDOPS_END_NAMESPACE
