// The free variables of README.md.
#pragma once

#include "common.hpp"

namespace samples::readme_page {

struct page : any_page {
  fo::stream_t stream;
  fo::bf16 *x_ptr, *w_ptr, *y_ptr;
  fo::e4m3* e4m3_ptr;
  fo::index_t rows, cols;
  bf16_matrix x, residual;
  bf16_vector w;
  float_vector scales;
};

}  // namespace samples::readme_page
