// The ways in which an optimizer's parameters can be stored.
#pragma once

#include "../../device/tensor_list/tensor_list.hpp"

FUSEDOPS_BEGIN_NAMESPACE

// Not hidden: a public function returns it.
namespace detail {

/// `exact` is read and updated. `Copy` is void, or the type of a list that receives the rounded result.
template <class Exact, class Copy>
struct parameter_lists {
  static constexpr bool has_copy = !std::is_void_v<Copy>;
  using exact_type = Exact;
  using copy_type = std::conditional_t<has_copy, Copy, Exact>;
  tensor_list<Exact> exact;
  tensor_list<copy_type> copy;
};

}  // namespace detail

/// As an optimizer's parameters: updates the fp32 `masters`, and writes them, rounded, to `params`.
template <class T>
detail::parameter_lists<float, T> with_master(const tensor_list<T>& params, const tensor_list<float>& masters) {
  return {masters, params};
}

namespace FUSEDOPS_DETAIL {

template <class T>
parameter_lists<T, void> as_parameters(const tensor_list<T>& params) {
  return {params, {}};
}
template <class Exact, class Copy>
parameter_lists<Exact, Copy> as_parameters(const parameter_lists<Exact, Copy>& params) {
  return params;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
