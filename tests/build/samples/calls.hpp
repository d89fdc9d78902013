// The free variables of docs/calls.md.
#pragma once

#include "common.hpp"

namespace samples::calls_page {

struct page : any_page {
  fo::stream_t stream;
  fo::bf16 *x_ptr, *w_ptr, *y_ptr;
  fo::index_t rows, cols;
  bf16_matrix x, y;
  bf16_vector w;
};

}  // namespace samples::calls_page
