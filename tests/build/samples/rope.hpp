// The free variables of docs/rope.md.
#pragma once

#include "common.hpp"

namespace samples::rope_page {

struct page : any_page {
  fo::bf16* qkv;
  float* angles;
  fo::index_t batch, tokens, q_heads, k_heads, size, positions;
  bf16_heads dq, dk;
};

}  // namespace samples::rope_page
