// Outputs that are made of others: two at once, transposed, or with an amax on the side.
#pragma once

#include "amax.hpp"
#include "tiles/tile.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: public functions return these.
namespace detail {

template <class First, class Second>
struct both_outputs {
  static constexpr output_needs needs = needs_of<First>() | needs_of<Second>();
  First first;
  Second second;

  FUSEDOPS_HOST_DEVICE extents shape() const { return first.shape(); }

  void declare(operands& call, const char* name) const {
    const extents other = second.shape();
    call.require(other.rows == shape().rows && other.cols == shape().cols,
                 "the two outputs in %s differ: the first takes %lld x %lld values, the second %lld x %lld", name,
                 shape().rows, shape().cols, other.rows, other.cols);
    first.declare(call, name);
    second.declare(call, name);
  }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const floats<Site::size>& values) const {
    first.store(at, values);
    second.store(at, values);
  }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_cell(const Place& place, const Cell& values) const {
    // A transposed one goes last, where it can have the cell's registers.
    constexpr bool in_order = !needs_of<First>().any(output_needs::mirrored_tile);
    if constexpr (in_order) detail::store_cell(first, place, values);
    detail::store_cell(second, place, unmerged(values));
    if constexpr (!in_order) detail::store_cell(first, place, unmerged(values));
  }

  FUSEDOPS_DEVICE both_outputs for_row(row_number row) const {
    return {detail::for_row(first, row.index, 0), detail::for_row(second, row.index, 0)};
  }
  FUSEDOPS_DEVICE both_outputs with_row_amax(float amax) const {
    return {detail::with_row_amax(first, amax), detail::with_row_amax(second, amax)};
  }
};

/// `Stores` is false for an output that only measures.
template <class Output, bool Stores = true>
struct transposed_output {
  static constexpr output_needs needs =
      needs_of<Output>() | output_needs{output_needs::cells | output_needs::whole_tile | output_needs::mirrored_tile |
                                        (Stores ? unsigned{output_needs::mirrored_packs} : 0U)};
  Output inner;

  FUSEDOPS_HOST_DEVICE extents shape() const { return {inner.shape().cols, inner.shape().rows}; }
  void declare(operands& call, const char* name) const { operand_access::declare_mirrored(call, name, inner); }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_cell(const Place& place, const Cell& values) const {
    detail::store_cell(inner, place.mirrored(), mirrored(values));
  }
};

/// The transpose of a tensor of const elements, which can only be a product's factor.
template <class Tensor>
struct read_only_transpose {
  Tensor inner;
};

struct amax_output {
  static constexpr output_needs needs{output_needs::cells};
  extents size;
  float* amax;

  FUSEDOPS_HOST_DEVICE extents shape() const { return size; }
  FUSEDOPS_HIDDEN void declare(operands& call, const char* /*name*/) const {
    operand_access::indexes(call, "amax", matrix(amax, 1, 1), operand_access::amax_result);
  }

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const floats<Site::size>& values) const {
    raise_amax_from_wave(amax, amax_of(at, values));
  }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_cell(const Place& /*place*/, const Cell& values) const {
    raise_amax_from_wave(amax, amax_of(values));
  }
};

/// What a wrapper holds of its argument. It drops what is wrong, so that the assertion is the only error.
template <class Output>
FUSEDOPS_HOST_DEVICE auto as_inner_output(const Output& output) {
  static_assert(!has_sums<Output>, "fusedops: with_bias_grad must be the outermost wrapper of an output");
  constexpr bool is_writable = are_floating<written_t<Output>>;
  static_assert(is_writable,
                "fusedops: an output has an unsupported dtype. A plain matrix must be float, f16 or bf16; "
                "a narrow one needs fusedops::quantized, with non-const elements and scales");
  if constexpr (has_sums<Output>) {
    return output.inner;
  } else if constexpr (!is_writable) {
    return matrix_output<float>{};
  } else {
    return as_output(output);
  }
}

template <class Output>
using inner_output_t = decltype(as_inner_output(*static_cast<const Output*>(nullptr)));

}  // namespace detail

namespace FUSEDOPS_DETAIL {
template <class Tensor>
struct written<read_only_transpose<Tensor>> : written<none_t> {
  using type = const none_t;  // which no op supports
};
}  // namespace detail

/// Gives the values to two outputs.
template <class First, class Second>
FUSEDOPS_HOST_DEVICE detail::both_outputs<detail::inner_output_t<First>, detail::inner_output_t<Second>> both(
    const First& first, const Second& second) {
  return {detail::as_inner_output(first), detail::as_inner_output(second)};
}

/// As an output, `tensor` is [cols, rows] and gets the transpose of the values. As a factor, it stands for its
/// transpose.
template <class Tensor>
FUSEDOPS_HOST_DEVICE auto transposed(const Tensor& tensor) {
  if constexpr (std::is_const_v<detail::written_t<Tensor>>) {
    return detail::read_only_transpose<Tensor>{tensor};
  } else {
    return detail::transposed_output<detail::inner_output_t<Tensor>>{detail::as_inner_output(tensor)};
  }
}

/// Also raises `*amax`, on the device, to the largest magnitude of the values before they are rounded.
template <class Output>
FUSEDOPS_HOST_DEVICE detail::both_outputs<detail::inner_output_t<Output>, detail::amax_output> with_amax(
    const Output& output, float* amax) {
  return both(output, detail::amax_output{detail::as_inner_output(output).shape(), amax});
}

FUSEDOPS_END_NAMESPACE
