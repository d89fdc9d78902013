// What the calls of this family share: matrices with an entry for each of a token's choices, and their checks.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/inputs_outputs.hpp"
#include "../../support.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// As an expert, a row or a choice.
inline constexpr int nowhere = -1;

template <class... Index>
constexpr bool require_signed_indices() {
  constexpr bool are_signed = ((is_index<std::remove_const_t<Index>> && sizeof(Index) >= 4) && ...);
  static_assert(are_signed, "fusedops: experts and group sizes must be std::int32_t or std::int64_t");
  return are_signed;
}

template <class T>
FUSEDOPS_DEVICE T& element_at(const matrix_view<T>& view, index_t row, int col) {
  return view.data[row * view.stride + col];
}

FUSEDOPS_DEVICE bool is_below(index_t index, index_t count) {
  return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(count);
}

FUSEDOPS_DEVICE bool is_bad_index(index_t index, index_t count) { return index != nowhere && !is_below(index, count); }

FUSEDOPS_DEVICE void report_bad_index(std::uint32_t* fault_word) {
  if (fault_word != nullptr) atomic_or(fault_word, fault::index_out_of_range);
}

/// Declares a matrix of the shape `model`, which is written unless its elements are const.
template <class T>
void declare_per_choice(call_checks& op, const char* name, matrix_view<T> view, const char* model_name, extents model) {
  op.same_shape(name, shape_of(view), model_name, model);
  operand_access::indexes(op, name, view);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
