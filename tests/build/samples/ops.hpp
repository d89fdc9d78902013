// The free variables of docs/ops.md.
#pragma once

#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/loss/linear_cross_entropy.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "common.hpp"

namespace samples::ops_page {

struct page : any_page {
  bf16_matrix x, y, dy, dx, residual, dresidual, logits, dlogits;
  bf16_vector weight, bias, dweight, dbias, w, dw;
  float_vector mean, rstd, loss, dloss, logsumexp;
  int_vector labels;
};

struct in_linear_cross_entropy : page {
  bf16_matrix weight, w;
  float_matrix dweight, dw;
};

}  // namespace samples::ops_page
