// The free variables of docs/embedding.md.
#pragma once

#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>
#include <fusedops/ops/embedding/index_mul_2d.hpp>
#include <fusedops/ops/embedding/index_mul_2d_backward.hpp>

#include "common.hpp"

namespace samples::embedding_page {

struct page : any_page {
  int_vector indices;
  bf16_matrix weight, dweight, table, dtable, ddtable, x, dx, ddx, y, dy, ddy;
};

}  // namespace samples::embedding_page
