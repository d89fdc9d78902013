// The options of the matrix products, and the output that fuses an activation into them.
#pragma once

#include "../../core/views.hpp"
#include "../activation/functions.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct gemm_options {
  bool accumulate = false;        ///< add to the output
  scalar alpha = 1;               ///< multiplies the product, before the bias
  bool zero_unused_rows = false;  ///< in `grouped_gemm`: the rows after the last group get the product 0
};

struct linear_backward_options {
  bool accumulate = false;  ///< add to `dweight` and `dbias`
};

// Not hidden: a public function returns it.
namespace detail {

/// `F` is `none_t` for a plain matrix.
template <class F, class T>
struct activated_output {
  F f;
  matrix_view<T> y;
  matrix_view<T> z;
  bool has_z;
};

}  // namespace detail

/// As a product's output: y = f(result).
template <class F, class T>
FUSEDOPS_HIDDEN detail::activated_output<F, T> activated(const F& f, matrix_view<T> y) {
  return {f, y, {}, false};
}

/// Also z = result, for `activate_backward`.
template <class F, class T>
FUSEDOPS_HIDDEN detail::activated_output<F, T> activated(const F& f, matrix_view<T> y, matrix_view<T> z) {
  return {f, y, z, true};
}

FUSEDOPS_END_NAMESPACE
