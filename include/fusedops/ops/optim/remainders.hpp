// Converts between fp32 parameters and the two halves that `with_remainder` takes, for checkpoints.
#pragma once

#include "detail/conversion.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Splits fp32 values into bf16 `params` and `remainders`. Nothing is lost, except that all NaNs become one.
///
/// Fails, and writes nothing, on lists that differ or were not built, or one list in two roles.
template <class Arch, class Master>
FUSEDOPS_HIDDEN status split_masters(const basic_context<Arch>& ctx, const tensor_list<Master>& masters,
                                     const tensor_list<bf16>& params, const tensor_list<std::int16_t>& remainders) {
  static_assert(detail::is_one_of<Master, float>, "fusedops: masters are a list of float");
  return detail::convert(ctx, "split_masters", {"masters", detail::table_of(masters)}, detail::for_reading(masters),
                         "params", with_remainder(params, remainders));
}

/// Undoes `split_masters`, and fails as it does.
template <class Arch>
FUSEDOPS_HIDDEN status join_masters(const basic_context<Arch>& ctx, const tensor_list<bf16>& params,
                                    const tensor_list<std::int16_t>& remainders, const tensor_list<float>& masters) {
  return detail::convert(ctx, "join_masters", {"params", detail::table_of(params)},
                         detail::for_reading(with_remainder(params, remainders)), "masters", masters);
}

FUSEDOPS_END_NAMESPACE
