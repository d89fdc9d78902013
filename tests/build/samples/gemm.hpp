// The free variables of docs/gemm.md.
#pragma once

#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/gemm/linear.hpp>
#include <fusedops/ops/quantize/quantize.hpp>

#include "common.hpp"

namespace samples::gemm_page {

struct page : any_page {
  bf16_matrix a, b, c, x, y, z, w, weight, dy, dx, dw, dweight;
  bf16_vector bias, dbias;
  int_vector group_sizes, sizes;
  fo::gemm_options options;
};

struct in_fp8 : page {
#if defined(FUSEDOPS_HOST)
  using target = fo::arch::host<fo::arch::sm90>;
#elif defined(__HIP__)
  using target = fo::arch::gfx942;
#else
  using target = fo::arch::sm90;
#endif
  fo::basic_context<target> ctx;
  fo::quantized_view<fo::native_e4m3<target>, fo::block_scaled<1, 128>> q, qt;
  decltype(fo::both(q, fo::transposed(qt))) wq, dyq;
};

}  // namespace samples::gemm_page
