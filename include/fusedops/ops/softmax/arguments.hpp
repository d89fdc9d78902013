// The options of softmax and log_softmax, and the argument type that fuses a mask into them.
#pragma once

#include "../../core/key_window.hpp"
#include "../../device/inputs_outputs.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Backward takes the same. The rows are [batch, heads, queries], and the columns are the keys; only a window and a
/// mask need to know that.
struct softmax_options {
  float scale = 1;  ///< multiplies x; positive
  key_window window = {};
  index_t queries = 0;  ///< rows of each head; 0 stands for all rows
  index_t heads = 1;    ///< of each sample
};

// Not hidden: a public function returns it.
namespace detail {

/// `Mask` is `std::uint8_t` for one that hides, a float type for one that is added, and `none_t` without one.
template <class Input, class Mask>
struct masked_input {
  using value_type = element_t<Input>;
  Input input;
  heads_view<const Mask> mask;
};

template <class Mask>
using mask_element_t = std::conditional_t<is_one_of<Mask, bool>, std::uint8_t, std::remove_const_t<Mask>>;

}  // namespace detail

/// As a softmax's `x`. A mask of `bool` or `std::uint8_t` hides the scores where it is not zero; one of a float type is
/// added to the scaled scores. It is [batch, queries, heads, cols], and each of the first three may be 1.
template <class X, class Mask>
FUSEDOPS_HOST_DEVICE detail::masked_input<detail::input_t<X>, detail::mask_element_t<Mask>> masked(
    const X& x, const heads_view<Mask>& mask) {
  return {detail::as_input(x),
          {reinterpret_cast<const detail::mask_element_t<Mask>*>(mask.data), mask.shape, mask.strides}};
}

/// The same with a mask of [queries or 1, cols], for all samples and heads.
template <class X, class Mask>
FUSEDOPS_HOST_DEVICE auto masked(const X& x, matrix_view<Mask> mask) {
  return masked(x, heads_view<Mask>(mask.data, {1, mask.rows, 1, mask.cols}, {0, mask.stride, 0}));
}

FUSEDOPS_END_NAMESPACE
