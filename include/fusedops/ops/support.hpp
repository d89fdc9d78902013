// Which combinations of op, dtype, scaling mode and architecture exist.
#pragma once

#include "../arch/context.hpp"
#include "../scaling/modes.hpp"

FUSEDOPS_BEGIN_NAMESPACE

// Not hidden: the public tags derive from it.
namespace detail {
/// An op that needs no matrix instruction, and so runs on every target.
struct portable_op {
  template <class T, class Scaling, class Arch>
  static constexpr bool supports = are_floating<storage_t<T>> && std::is_same_v<Scaling, unscaled>;
};
}  // namespace detail

/// Names for the support query. Each stands for the op and its backward.
namespace op {
struct rms_norm : detail::portable_op {};
struct layer_norm : detail::portable_op {};
struct swiglu : detail::portable_op {};
struct cross_entropy : detail::portable_op {};
struct embedding : detail::portable_op {};
struct l2_norm : detail::portable_op {};
struct adamw : detail::portable_op {};
}  // namespace op

template <class Op, class T, class Scaling = unscaled, class Arch = arch::native>
inline constexpr bool is_supported = Op::template supports<T, Scaling, Arch>;

namespace FUSEDOPS_DETAIL {

/// Use it in `if constexpr`, so that the assertion is the only error that the user reads.
template <class Op, class Arch, class... T>
constexpr bool require_support() {
  constexpr bool supported = (is_supported<Op, T, unscaled, Arch> && ...);
  static_assert(supported,
                "fusedops: this op does not support one of these dtypes. Plain tensors must be float, f16 or bf16; "
                "fusedops::is_supported<op, dtype, scaling mode, architecture> tells at compile time");
  return supported;
}

template <class Index>
constexpr bool require_index() {
  static_assert(is_index<Index>, "fusedops: labels and indices must be std::int32_t, std::int64_t or std::uint8_t");
  return is_index<Index>;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
