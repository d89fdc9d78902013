// Outputs that are made of others: two at once, transposed, or with an amax or column sums on the side.
#pragma once

#include "amax.hpp"
#include "partial_sums.hpp"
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

/// Each tile leaves a partial row of sums, and `conclude` adds those up.
template <class Output, class T>
struct summed_output {
  static constexpr output_needs needs =
      needs_of<Output>() | output_needs{output_needs::cells | output_needs::column_sums};
  Output inner;
  vector_view<T> sums;
  bool accumulate;
  float* partials = nullptr;
  index_t partial_rows = 0;
  index_t partial_stride = 0;

  FUSEDOPS_HOST_DEVICE extents shape() const { return inner.shape(); }

  void declare(operands& call, const char* name) const {
    inner.declare(call, name);
    call.require(sums.size == shape().cols, "dbias has %lld elements, %s has %lld columns", sums.size, name,
                 shape().cols);
    call.writes_elements("dbias", sums);
  }

  template <class Claims>
  void claim(Claims& claims) {
    const auto claimed =
        claim_partials(claims, ceil_div(shape().rows, tile_cells * cell_lines_for(needs)), shape().cols);
    partials = claimed.data;
    partial_rows = claimed.rows;
    partial_stride = claimed.stride;
  }

  template <class Call>
  void conclude(Call& op) const {
    add_partials(op, {partials, partial_rows, partial_stride}, sums, accumulate);
  }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_cell(const Place& place, const Cell& values) const {
    store_sums(place, values);
    detail::store_cell(inner, place, unmerged(values));
  }

 private:
  template <class Place, class Cell>
  FUSEDOPS_DEVICE void store_sums(const Place& place, const Cell& values) const {
    floats<cell_cols> own{};
    FUSEDOPS_UNROLL
    for (const auto& line : values.line) {
      const floats<cell_cols> terms = to_floats(line);
      FUSEDOPS_UNROLL
      for (int i = 0; i < cell_cols; ++i) own[i] += terms[i];
    }
    const float* all = share_down(own);
    const int col = device::thread_index();
    if (col >= tile_cols || place.first_col + col >= place.shape.cols) return;
    float sum = 0;
    FUSEDOPS_UNROLL
    for (int down = 0; down < tile_cells; ++down) sum += all[down * tile_cols + col];
    partials[place.first_row / Place::tile_rows * partial_stride + place.first_col + col] = sum;
  }
};

template <class... Outputs>
FUSEDOPS_HOST_DEVICE constexpr void require_no_sums_inside() {
  static_assert(!(needs_of<Outputs>().any(output_needs::column_sums) || ...),
                "fusedops: with_bias_grad must be the outermost wrapper of an output");
}

}  // namespace detail

/// Gives the values to two outputs.
template <class First, class Second>
FUSEDOPS_HOST_DEVICE detail::both_outputs<detail::output_t<First>, detail::output_t<Second>> both(
    const First& first, const Second& second) {
  detail::require_no_sums_inside<First, Second>();
  return {detail::as_output(first), detail::as_output(second)};
}

/// `output` is [cols, rows], and gets the transpose of the values.
template <class Output>
FUSEDOPS_HOST_DEVICE detail::transposed_output<detail::output_t<Output>> transposed(const Output& output) {
  detail::require_no_sums_inside<Output>();
  return {detail::as_output(output)};
}

/// Also raises `*amax`, on the device, to the largest magnitude of the values before they are rounded.
template <class Output>
FUSEDOPS_HOST_DEVICE detail::both_outputs<detail::output_t<Output>, detail::amax_output> with_amax(const Output& output,
                                                                                                   float* amax) {
  return both(output, detail::amax_output{detail::as_output(output).shape(), amax});
}

/// Also writes, or adds, the sums down the columns to `dbias`. The call then needs a workspace.
template <class Output, class T>
FUSEDOPS_HIDDEN detail::summed_output<detail::output_t<Output>, T> with_bias_grad(const Output& output,
                                                                                  vector_view<T> dbias,
                                                                                  bool accumulate = false) {
  static_assert(detail::are_floating<T>, "fusedops: dbias must have the dtype float, f16 or bf16");
  detail::require_no_sums_inside<Output>();
  return {detail::as_output(output), dbias, accumulate};
}

FUSEDOPS_END_NAMESPACE
