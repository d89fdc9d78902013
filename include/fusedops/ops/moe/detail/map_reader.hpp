// A row map and its weights as the kernels read them.
#pragma once

#include "../row_map.hpp"
#include "choices.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Short of 2^31, so that a loop over choices may step past their end.
inline constexpr index_t max_choices = INT32_MAX - 1023;

/// Takes a map whose extents have been declared.
inline void check_map_size(call_checks& op, const moe_row_map& map) {
  op.require(map.rows.cols >= 1, "map.rows has %lld columns, but each token needs a choice", map.rows.cols);
  if (!op.ok()) return;
  op.require(larger<index_t>(map.rows.rows, 1) <= max_choices / map.rows.cols && map.choices.size <= max_choices,
             "map.rows is %lld x %lld and map.choices has %lld elements, the limit for each is %lld", map.rows.rows,
             map.rows.cols, map.choices.size, max_choices);
}

struct map_reader {
  matrix_view<const std::int32_t> rows;
  vector_view<const std::int32_t> choices;
  matrix_view<const float> weights;  ///< null stands for ones
  std::uint32_t* fault_word;

  FUSEDOPS_HOST_DEVICE int k() const { return static_cast<int>(rows.cols); }

  // Sizes are below 2^31, so one unsigned comparison tests both ends.
  FUSEDOPS_DEVICE bool is_row(int row) const {
    return static_cast<std::uint32_t>(row) < static_cast<std::uint32_t>(choices.size);
  }
  FUSEDOPS_DEVICE bool is_choice(int choice) const {
    return static_cast<std::uint32_t>(choice) < static_cast<std::uint32_t>(rows.rows * rows.cols);
  }

  FUSEDOPS_DEVICE float weight(index_t token, int j) const {
    return weights.data != nullptr ? element_at(weights, token, j) : 1;
  }
};

/// The same columns of another row, which is below 2^31, or nothing if that does not exist.
template <class Site>
FUSEDOPS_DEVICE pack_site<Site::size, Site::aligned> in_row(const Site& at, index_t row, bool exists) {
  pack_site<Site::size, Site::aligned> moved = at;
  moved.row = exists ? static_cast<std::uint32_t>(row) : 0U;
  moved.count = exists ? at.count : 0;
  moved.is_inner = exists && at.is_inner;
  return moved;
}

template <class T>
matrix_view<T> optional_matrix(matrix_view<T> view) {
  return view;
}
template <class T>
matrix_view<T> optional_matrix(none_t /*unused*/) {
  return {};
}

/// `tokens` and `permuted` are the shapes of the two matrices that the map connects.
template <class Arch>
map_reader declare_map(call<Arch>& op, const moe_row_map& map, matrix_view<const float> weights,
                       const char* tokens_name, extents tokens, const char* permuted_name, extents permuted) {
  operand_access::indexes(op, "map.rows", matrix_view<const std::int32_t>(map.rows));
  op.reads_elements("map.choices", map.choices);
  check_map_size(op, map);
  op.require(map.rows.rows == tokens.rows, "map.rows has %lld rows, %s has %lld", map.rows.rows, tokens_name,
             tokens.rows);
  op.same_length("map.choices", map.choices.size, permuted_name, permuted.rows, "rows");
  op.require(permuted.cols == tokens.cols, "%s has %lld columns, %s has %lld", permuted_name, permuted.cols,
             tokens_name, tokens.cols);
  if (is_given(weights)) declare_per_choice(op, "weights", weights, "map.rows", shape_of(map.rows));
  return {map.rows, map.choices, weights, op.uses_fault_word()};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
