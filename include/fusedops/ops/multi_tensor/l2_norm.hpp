// The Euclidean norm of a whole list of tensors, and of each one.
#pragma once

#include "../../device/tensor_list/tensor_totals.hpp"
#include "../support.hpp"
#include "detail/norm_results.hpp"
#include "detail/sum_of_squares.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct l2_norm_options {
  vector_view<float> per_tensor = {};  ///< [tensors]; gets each one's norm, whatever `accumulate` is
  bool accumulate = false;             ///< join `*norm` with the one that is there, as if the lists were one
  bool squared = false;                ///< all results are sums of squares, which ranks can add up
};

/// *norm = sqrt(the sum of all squares), in device memory. It is not finite if any element is not, or if the sum
/// overflows float, so it also serves as the overflow check of loss scaling.
///
/// Fails, and writes nothing, on a list that was not built, a null or foreign `norm`, or a short workspace.
template <class Arch, class T>
FUSEDOPS_HIDDEN status l2_norm(const basic_context<Arch>& ctx, const tensor_list<T>& tensors, float* norm) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, T>()) {
    const detail::l2_norm_plan plan(detail::table_of(tensors));
    detail::call op(ctx, "l2_norm", 1);
    detail::declare_list<false>(op, "tensors", tensors, "tensors", detail::table_of(tensors));
    op.writes_elements("norm", vector(norm, 1));
    const float* chunk_sums = plan.launch_chunks(op, tensors);
    detail::launch_total(op, detail::table_of(tensors).chunks, op.template scratch<float>(plan.partials),
                         detail::joined_norm{chunk_sums, norm, /*accumulate=*/false, /*squared=*/false});
    return op.result();
  } else {
    return {};
  }
}

/// With `per_tensor`, `norm` may be null. It also fails on a `per_tensor` of another length, and on overlap.
template <class Arch, class T>
FUSEDOPS_HIDDEN status l2_norm(const basic_context<Arch>& ctx, const tensor_list<T>& tensors, float* norm,
                               const l2_norm_options& options) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, T>()) {
    const detail::l2_norm_plan plan(detail::table_of(tensors));
    detail::call op(ctx, "l2_norm", 1);
    detail::declare_norms(op, tensors, norm, options.per_tensor);
    float* chunk_sums = plan.launch_chunks(op, tensors);
    if (norm != nullptr) {
      detail::launch_total(op, detail::table_of(tensors).chunks, op.template scratch<float>(plan.partials),
                           detail::joined_norm{chunk_sums, norm, options.accumulate, options.squared});
    }
    if (detail::is_given(options.per_tensor)) {
      detail::launch_tensor_totals(op, detail::table_of(tensors),
                                   detail::piece_partials<detail::list_chunk>{reinterpret_cast<floats<1>*>(chunk_sums)},
                                   detail::tensor_norms{options.per_tensor.data, options.squared});
    }
    return op.result();
  } else {
    return {};
  }
}

template <class Arch, class T>
FUSEDOPS_HIDDEN std::size_t l2_norm_workspace_bytes(const basic_context<Arch>& /*ctx*/, const tensor_list<T>& tensors,
                                                    float* /*norm*/, const l2_norm_options& /*options*/ = {}) {
  return detail::l2_norm_plan(detail::table_of(tensors)).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE

#if defined(FUSEDOPS_PRECOMPILED)
#include <fusedops/precompiled/l2_norm.hpp>
#endif
