// The free variables of docs/focal_loss.md.
#pragma once

#include <fusedops/ops/loss/focal_loss.hpp>

#include "common.hpp"

namespace samples::focal_loss_page {

struct page : any_page {
  bf16_matrix logits, dlogits;
  int_vector targets, labels;
  float_vector loss, dloss;
  float *loss_ptr, *positives;
};

}  // namespace samples::focal_loss_page
