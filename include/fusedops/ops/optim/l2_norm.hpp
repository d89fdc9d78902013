// The Euclidean norm of a whole list of tensors.
#pragma once

#include "../support.hpp"
#include "detail/sum_of_squares.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// *norm = sqrt(the sum of all squares), in device memory. It is not finite if any element is not, or if the sum
/// overflows float, so it also serves as the overflow check of loss scaling.
///
/// Fails, and writes nothing, on a list that was not built, a null or foreign `norm`, or a short workspace.
template <class Arch, class T>
FUSEDOPS_HIDDEN status l2_norm(const basic_context<Arch>& ctx, const tensor_list<T>& tensors, float* norm) {
  if constexpr (detail::require_support<op::l2_norm, Arch, T>()) {
    const detail::l2_norm_plan plan(tensors.table());
    detail::call op(ctx, "l2_norm", 1);
    detail::declare_list<false>(op, "tensors", tensors, "tensors", tensors.table());
    op.writes_elements("norm", vector(norm, 1));
    op.uses_workspace(plan.workspace.bytes());
    auto* chunk_sums = op.template scratch<float>(plan.chunk_sums);
    detail::launch_list(op, tensors.table(), detail::chunk_squares<T>{tensors, chunk_sums},
                        detail::bytes_of<device::team_scratch>);
    detail::launch_total(op, tensors.table().chunks, op.template scratch<float>(plan.partials),
                         detail::root_of_chunks{chunk_sums, norm});
    return op.result();
  } else {
    return {};
  }
}

template <class Arch, class T>
FUSEDOPS_HIDDEN std::size_t l2_norm_workspace_bytes(const basic_context<Arch>& /*ctx*/, const tensor_list<T>& tensors,
                                                    float* /*norm*/) {
  return detail::l2_norm_plan(tensors.table()).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE
