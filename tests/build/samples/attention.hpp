// The free variables of docs/attention.md.
#pragma once

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
#include <fusedops/ops/attention/merge.hpp>

#include "common.hpp"

namespace samples::attention_page {

struct page : any_page {
  fo::bf16 *q_ptr, *k_ptr;
  float* lse_ptr;
  std::int32_t* starts_ptr;
  void* memory;
  fo::index_t B, Sq, Sk, Hq, Hk, D, N, total_tokens;
  bf16_heads q, k, v, out, dout, dq, dk, dv, values, gradient, out_a, out_b, dout_a, dout_b;
  float_matrix lse, dlse, lse_a, lse_b, dlse_a, dlse_b;
  fo::random_key key;
  fo::attention_options options;
};

}  // namespace samples::attention_page
