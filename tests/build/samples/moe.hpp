// The free variables of docs/moe.md.
#pragma once

#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/router.hpp>
#include <fusedops/ops/moe/sort.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "common.hpp"

namespace samples::moe_page {

struct page : any_page {
  std::int32_t *rows_ptr, *choices_ptr;
  fo::index_t T, k;
  bf16_matrix logits, dlogits, x, xp, y, yp, w, dy, dyp, dx, dxp, dw;
  int_matrix experts;
  float_matrix weights, dweights;
  int_vector group_sizes;
  fo::moe_router_options options;
};

}  // namespace samples::moe_page
