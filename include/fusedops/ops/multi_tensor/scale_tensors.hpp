// Scales and casts a list of tensors.
#pragma once

#include "../support.hpp"
#include "detail/maps.hpp"
#include "detail/sum_of_squares.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Both results are on the device, and describe `in` as it was read, before the factor.
struct scale_tensors_options {
  std::int32_t* nonfinite = nullptr;  ///< gets what `check_finite` would
  bool accumulate = false;            ///< only raise the flag, and join the norm with the one that is there
  float* norm = nullptr;              ///< gets the L2 norm. Only this needs a workspace.
};

/// out = factor in. The lists have the same sizes, and each its own dtype. `out` may be exactly `in`; their tensors
/// must not overlap in any other way.
///
/// Fails, and writes nothing, on lists that differ or were not built, null or foreign pointers, overlap with a list's
/// first tensor, or a short workspace.
template <class Arch, class In, class Out>
FUSEDOPS_HIDDEN status scale_tensors(const basic_context<Arch>& ctx, const tensor_list<In>& in, scalar factor,
                                     const tensor_list<Out>& out, const scale_tensors_options& options = {}) {
  if constexpr (detail::require_support<op::multi_tensor, Arch, In, Out>()) {
    using formula = detail::scale_formula<In, Out>;
    static_assert(formula::piece_size == detail::list_chunk, "fusedops: the norm adds up a sum for each chunk");
    const detail::l2_norm_plan plan(detail::table_of(in));
    const detail::nonfinite_flag flag{options.nonfinite};
    const bool has_norm = options.norm != nullptr;
    detail::call op(ctx, "scale_tensors", 1);
    detail::declare_map_input(op, "in", in, "in", detail::table_of(in));
    op.reads_scalar("factor", factor);
    detail::declare_map_output(op, "out", out, "in", detail::table_of(in));
    flag.declare(op);
    if (has_norm) op.writes_elements("norm", vector(options.norm, 1));
    if (has_norm) op.uses_workspace(plan.workspace.bytes());
    auto* sums = has_norm ? op.template scratch<floats<1>>(plan.chunk_sums) : nullptr;
    flag.start(op, options.accumulate);
    detail::launch_list(op, detail::table_of(in), formula{in, factor, out, flag, {sums}},
                        detail::partials_shared_bytes);
    if (has_norm) {
      detail::launch_total(
          op, detail::table_of(in).chunks, op.template scratch<float>(plan.partials),
          detail::joined_norm{reinterpret_cast<float*>(sums), options.norm, options.accumulate, /*squared=*/false});
    }
    return op.result();
  } else {
    return {};
  }
}

/// What a call with a `norm` needs. The pointer may still be null here, so the answer does not depend on it.
template <class Arch, class In, class Out>
FUSEDOPS_HIDDEN std::size_t scale_tensors_workspace_bytes(const basic_context<Arch>& /*ctx*/, const tensor_list<In>& in,
                                                          scalar /*factor*/, const tensor_list<Out>& /*out*/,
                                                          const scale_tensors_options& /*options*/ = {}) {
  return detail::l2_norm_plan(detail::table_of(in)).workspace.bytes();
}

FUSEDOPS_END_NAMESPACE
