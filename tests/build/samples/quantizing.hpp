// The free variables of docs/quantizing.md.
#pragma once

#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/quantize/amax.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/quantize/swizzle_scales.hpp>
#include <fusedops/ops/quantize/transpose.hpp>
#include <fusedops/ops/quantize/update_delayed_scales.hpp>

#include "common.hpp"

namespace samples::quantizing_page {

struct page : any_page {
  float* scale_ptr;
  fo::e4m3* e4m3_ptr;
  fo::index_t rows, cols;
  bf16_matrix x, y, dy, dx;
  bf16_vector w, dw, dbias;
  float_vector rstd;
  fo::quantized_view<fo::e4m3, fo::block_scaled<1, 128>> q, qt;
  fo::matrix_view<fo::e4m3> a, b;
  fo::vector_view<fo::e8m0> sa, sb;
};

struct in_quantized_tensors : page {
  using Mode = fo::block_scaled<1, 128>;
  using Layout = fo::scale_layout::padded;
  fo::matrix_view<fo::e4m3> data;
  float_vector scales;
  Mode::options options;
};

struct in_ops : page {
  using Mode = fo::mx_scaled<>;
  using From = fo::scale_layout::plain;
  using To = fo::scale_layout::swizzled;
  using T = fo::e4m3;
  fo::quantized_view<T, fo::tensor_scaled> q;
  fo::quantized_view<T, Mode> output;
  float* result;
  fo::vector_view<fo::e8m0> from, to;
  float_matrix history;
  float_vector multipliers;
  fo::update_delayed_scales_options options;
  fo::device::team team;
  fo::index_t row;
};

}  // namespace samples::quantizing_page
