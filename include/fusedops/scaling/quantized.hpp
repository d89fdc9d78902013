// Quantized tensors, as the outputs of ops. docs/quantizing.md says which op takes which.
#pragma once

#include "../device/summed_output.hpp"
#include "quantizing_output.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Codes of type `T`, in the member `data`, with their scales. It owns nothing. With a const `T` it can only be read.
template <class T, class Mode>
using quantized_view = detail::quantizing_output<T, Mode>;

namespace FUSEDOPS_DETAIL {

template <class T, class Scale>
using const_if_either = std::conditional_t<std::is_const_v<Scale>, const T, T>;

template <class Mode, class Layout, class T, class Scale>
FUSEDOPS_HOST_DEVICE quantized_view<const_if_either<T, Scale>, Mode> make_quantized(
    matrix_view<T> data, matrix_view<Scale> scales, bool scales_are_matrix, const typename Mode::options& options) {
  static_assert(facts_of_mode<Mode>::template holds<T>,
                "fusedops: this scaling mode does not exist for this dtype. Blocks are block_scaled<1 or 128, 128> of "
                "FP8, mx_scaled<1, 32>, <32, 1> or <32, 32> of FP8 or e2m1, and nvfp4_scaled<1 or 16, 16> of e2m1");
  static_assert(is_one_of<Scale, typename Mode::scale_type>,
                "fusedops: the scales must have the mode's scale_type: e8m0 for MX, e4m3 for NVFP4, and else float");
  scale_grid grid = lay_out_scales<Mode, Layout>({data.rows, data.cols});
  if (scales_are_matrix) grid.line_step = scales.stride;
  if constexpr (is_one_of<Scale, typename Mode::scale_type>) {
    return {{data, scales, scales_are_matrix, grid, options, nullptr}};
  } else {
    return {};
  }
}

}  // namespace detail

/// `scales` has exactly `scale_count<Mode, Layout>(rows, cols)` elements.
template <class Mode, class Layout = scale_layout::plain, class T, class Scale>
FUSEDOPS_HOST_DEVICE quantized_view<detail::const_if_either<T, Scale>, Mode> quantized(
    matrix_view<T> data, vector_view<Scale> scales, const typename Mode::options& options = {}) {
  return detail::make_quantized<Mode, Layout>(data, detail::as_row(scales), false, options);
}

/// `scales` is a matrix of lines by blocks, with any row stride.
template <class Mode, class Layout = scale_layout::plain, class T, class Scale>
FUSEDOPS_HOST_DEVICE quantized_view<detail::const_if_either<T, Scale>, Mode> quantized(
    matrix_view<T> data, matrix_view<Scale> scales, const typename Mode::options& options = {}) {
  static_assert(
      std::is_same_v<Layout, scale_layout::plain>,
      "fusedops: only scale_layout::plain takes the scales as a matrix. Pass a vector of scale_count elements");
  return detail::make_quantized<Mode, Layout>(data, scales, true, options);
}

/// Rounds the elements stochastically, with the numbers that `key` names.
template <class T, class Mode, bool AmaxKnown>
FUSEDOPS_HOST_DEVICE detail::quantizing_output<T, Mode, true, AmaxKnown> stochastic(
    const detail::quantizing_output<T, Mode, false, AmaxKnown>& q, const random_key& key) {
  auto result = q.template as<true, AmaxKnown>();
  result.key = key;
  return result;
}

/// Takes the tensor's amax from `*amax`, on the device, so that one pass is enough. The options' `amax` gets a copy.
/// With `hadamard`, that must be the amax after the rotation, which only `amax(ctx, x, q)` gives.
template <class T, class Mode, bool Stochastic>
FUSEDOPS_HOST_DEVICE detail::quantizing_output<T, Mode, Stochastic, true> with_known_amax(
    const detail::quantizing_output<T, Mode, Stochastic, false>& q, const float* amax) {
  static_assert(detail::facts_of_mode<Mode>::has_tensor_amax,
                "fusedops: with_known_amax is for tensor_scaled and nvfp4_scaled, the modes that need a tensor's amax");
  auto result = q.template as<Stochastic, true>();
  result.known_amax = amax;
  return result;
}

namespace FUSEDOPS_DETAIL {
template <class Output>
FUSEDOPS_HOST_DEVICE Output refuse_wrapped(const Output& output) {
  static_assert(sizeof(Output) == 0,
                "fusedops: stochastic and with_known_amax each go once around a quantized tensor, "
                "inside transposed, both and the other wrappers");
  return output;
}
}  // namespace detail

template <class Output>
FUSEDOPS_HOST_DEVICE Output stochastic(const Output& output, const random_key& /*key*/) {
  return detail::refuse_wrapped(output);
}

template <class Output>
FUSEDOPS_HOST_DEVICE Output with_known_amax(const Output& output, const float* /*amax*/) {
  return detail::refuse_wrapped(output);
}

FUSEDOPS_END_NAMESPACE
