// Where the copies of each token lie among the permuted rows.
#pragma once

#include "../../core/views.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Device memory that `moe_sort` fills, and that permuting and unpermuting read.
struct moe_row_map {
  matrix_view<std::int32_t> rows;     ///< [tokens, k]: the row of each choice, or -1 if it was dropped
  vector_view<std::int32_t> choices;  ///< [rows]: token * k + j for each row, or -1 after the last group
};

FUSEDOPS_END_NAMESPACE
