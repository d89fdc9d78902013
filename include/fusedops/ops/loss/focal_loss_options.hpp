// The options of the focal loss.
#pragma once

#include "options.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct focal_loss_options {
  float alpha = 0.25F;  ///< weighs positives, and 1 - alpha negatives; if negative, both have the weight 1
  float gamma = 2;
  /// `mean` divides by the number of elements that are neither ignored nor padding.
  FUSEDOPS_NAMESPACE::reduction reduction = FUSEDOPS_NAMESPACE::reduction::none;
  float label_smoothing = 0;  ///< moves the cross entropy's target towards 1/2, and leaves the weights alone
  scalar normalizer = 1;      ///< divides the loss and its gradient, as the number of positives does in RetinaNet
  scalar grad_scale = 1;      ///< multiplies the gradient but not the loss, as a loss scale does

  // Only with labels:
  index_t ignore_index = -100;    ///< rows with this label have zero loss and gradient
  index_t background_index = -1;  ///< rows with this label have no positive
  index_t num_classes = 0;        ///< if positive, later columns are padding: unused, with zero loss and gradient
};

FUSEDOPS_END_NAMESPACE
