// An output with sums down its columns on the side. Each tile leaves a partial row, and a second kernel adds those up.
//
// The host calls `claim` before the launch and `conclude` after it. A thread gives `add` its cell, whole or in parts,
// and then the block calls `publish`.
#pragma once

#include "combined_outputs.hpp"
#include "partial_sums.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: a public function returns it.
namespace detail {

template <class Output, class T>
struct summed_output {
  using totals = floats<cell_cols>;
  static constexpr output_needs needs = needs_of<Output>() | output_needs{output_needs::column_sums};
  Output inner;
  vector_view<T> sums;
  bool accumulate;
  partial_sums partials = {};

  FUSEDOPS_HOST_DEVICE extents shape() const { return inner.shape(); }

  void declare(operands& call, const char* name) const {
    inner.declare(call, name);
    call.require(sums.size == shape().cols, "dbias has %lld elements, %s has %lld columns", sums.size, name,
                 shape().cols);
    call.writes_elements("dbias", sums);
  }

  void claim(workspace_claims& claims) {
    partials = claim_partials(claims, ceil_div(shape().rows, tile_cols), shape().cols);
  }

  template <class Arch>
  void conclude(call<Arch>& op) const {
    add_partials(op, partials, sums, accumulate);
  }

  template <class Place, class Cell>
  FUSEDOPS_DEVICE void add(const Place& place, const Cell& values, totals& own) const {
    FUSEDOPS_UNROLL
    for (const auto& line : values.line) {
      const floats<cell_cols> terms = to_floats(line);
      FUSEDOPS_UNROLL
      for (int i = 0; i < cell_cols; ++i) own[i] += terms[i];
    }
    // Or the compiler moves the sums down to their use, and keeps the cell alive for them.
    FUSEDOPS_UNROLL
    for (float& sum : own.value) sum = float_of(kept(bits_in(sum)));
    store_cell(inner, place, unmerged(values));
  }

  template <class Place>
  FUSEDOPS_DEVICE void publish(const Place& place, const totals& own) const {
    const float* all = share_down(own);
    const int col = device::thread_index();
    if (col >= tile_cols || place.first_col + col >= place.shape.cols) return;
    float sum = 0;
    FUSEDOPS_UNROLL
    for (int down = 0; down < tile_cells; ++down) sum += all[down * tile_cols + col];
    partials.row(0, place.first_row / tile_cols)[place.first_col + col] = sum;
  }
};

}  // namespace detail

/// Also writes, or adds, the sums down the columns to `dbias`. The call then needs a workspace.
template <class Output, class T>
FUSEDOPS_HIDDEN detail::summed_output<detail::inner_output_t<Output>, T> with_bias_grad(const Output& output,
                                                                                        vector_view<T> dbias,
                                                                                        bool accumulate = false) {
  static_assert(detail::are_floating<T>, "fusedops: dbias must have the dtype float, f16 or bf16");
  return {detail::as_inner_output(output), dbias, accumulate};
}

FUSEDOPS_END_NAMESPACE
