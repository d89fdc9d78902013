// The results of a norm over a list: one for the list, one for each tensor, or both.
#pragma once

#include "../../../device/tensor_list/list_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T, class Arch>
void declare_norms(call<Arch>& op, const tensor_list<T>& tensors, float* norm, vector_view<float> per_tensor) {
  declare_list<false>(op, "tensors", tensors, "tensors", table_of(tensors));
  // An empty list's `per_tensor` looks like one that is left out.
  const bool needs_norm = !is_given(per_tensor) && tensors.count() > 0;
  if (norm != nullptr || needs_norm) op.writes_elements("norm", vector(norm, 1));
  op.writes_optional("per_tensor", per_tensor, "the list", tensors.count(), "tensors");
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
