// The free variables of docs/migrating.md.
#pragma once

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/gemm/linear.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>

#include "common.hpp"

namespace samples::migrating_page {

struct page : any_page {
  bf16_matrix x, y, normed, qkv, in_weight, out_weight, attended;
  bf16_vector norm_weight, norm_bias, in_bias, out_bias;
  float_vector mean, rstd;
  bf16_heads q, k, v, out;
  float_matrix lse;
  int_vector key_lengths;
  fo::score_rule_list<fo::attention_dropout> score_dropout;
  fo::dropout_options branch_dropout;
};

}  // namespace samples::migrating_page
