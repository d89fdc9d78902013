// The free variables of docs/softmax.md.
#pragma once

#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "common.hpp"

namespace samples::softmax_page {

struct page : any_page {
  fo::bf16* ptr;
  bool* is_padding;
  fo::index_t batch, heads, queries, keys;
  std::uint64_t seed;
  bf16_matrix x, y, p, dy, dx, dp, residual, sum;
  bf16_vector weight, bias;
  float_vector rstd;
  fo::softmax_options options;
  fo::dropout_options drop;
};

struct in_dropout : page {
  fo::dropout_options options;
};

}  // namespace samples::softmax_page
