// What travels beside a row: its local experts, its weights and its scales. They share one record, so that a peer gets
// two messages and not four.
#pragma once

#include "dense_rows.hpp"
#include "plan_tables.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Either may have no columns.
struct row_choices {
  matrix_view<std::int32_t> experts;
  matrix_view<float> weights;
};

/// Three views of the same records.
template <class Scale>
struct row_notes {
  row_choices choices;
  matrix_view<Scale> scales;

  row_notes(workspace_claims& claims, index_t rows, index_t k, index_t blocks) {
    const index_t words = 2 * k + ceil_div(blocks * bytes_of<Scale>, 4);
    std::int32_t* first = claim_dense_rows<std::int32_t>(claims, {rows, words}).data;
    const auto at_word = [&](index_t word) -> void* { return first != nullptr && rows > 0 ? first + word : nullptr; };
    choices = {{first, rows, k, words}, {static_cast<float*>(at_word(k)), rows, k, words}};
    scales = {static_cast<Scale*>(at_word(2 * k)), rows, blocks, words * (4 / bytes_of<Scale>)};
  }

  [[nodiscard]] void* data() const { return choices.experts.data; }
  [[nodiscard]] index_t row_bytes() const { return 4 * choices.experts.stride; }
};

/// A thread for each choice of each slot. A choice stays in its column, and is blank if its expert is elsewhere.
struct write_notes_kernel {
  map_reader map;
  plan_tables tables;
  matrix_view<const float> weights;
  divisor per_token;
  row_choices notes;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = plan_entry(block);
    if (index >= map.choices.size * map.k()) return;
    const index_t slot = per_token.quotient(static_cast<std::uint32_t>(index));
    const auto j = static_cast<int>(per_token.remainder(static_cast<std::uint32_t>(index)));
    const int leader = map.choices.data[slot];
    const index_t token = per_token.quotient(static_cast<std::uint32_t>(leader));
    const index_t first = token * map.k();
    const bool is_there = map.is_choice(leader) && tables.leaders[first + j] == leader - first;
    element_at(notes.experts, slot, j) = is_there ? tables.local_experts[first + j] : nowhere;
    element_at(notes.weights, slot, j) = is_there ? element_at(weights, token, j) : 0;
  }
};

/// A thread for each choice and each scale of each received row.
template <class Scale>
struct read_notes_kernel {
  row_notes<Scale> notes;
  index_t local_experts;
  row_choices choices;
  Scale* scales;
  scale_grid grid;
  std::uint32_t* fault_word;

  FUSEDOPS_HOST_DEVICE index_t entries_in_row() const { return notes.choices.experts.cols + notes.scales.cols; }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t row = plan_entry(block) / entries_in_row();
    const index_t entry = plan_entry(block) - row * entries_in_row();
    if (row >= notes.scales.rows) return;
    if (entry < notes.scales.cols) {
      grid.write(scales, {row, entry}, notes.scales.data[row * notes.scales.stride + entry]);
      return;
    }
    const auto j = static_cast<int>(entry - notes.scales.cols);
    const int expert = element_at(notes.choices.experts, row, j);
    if (is_bad_index(expert, local_experts)) report_bad_index(fault_word);
    const bool exists = is_below(expert, local_experts);
    element_at(choices.experts, row, j) = exists ? expert : nowhere;
    element_at(choices.weights, row, j) = exists ? element_at(notes.choices.weights, row, j) : 0;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
