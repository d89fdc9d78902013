// (a, b) -> (a cos - b sin, b cos + a sin), for each pair of channels.
//
// A *column* is two packs of a head, which hold whole pairs. A thread has one column of a few heads of a token, and a
// block has a few tokens, or part of one. Threads first start their loads. While those are in flight the block finds
// its tokens' rotations, each once, and passes them on through shared memory. So the table's type and alignment, and
// the way to a position, cost nothing per head.
#pragma once

#include "../../../device/tile_grid.hpp"
#include "positions.hpp"
#include "tables.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Which channels make up each column of a head. The columns that rotate come first, then those that are copied.
template <int Size, int Sections>
struct rope_columns {
  int pairs;  ///< of a section
  int size;   ///< the channels that are written
  bool is_interleaved;

  struct packs {
    int first, second;  ///< their channels. In the last copied column `second` may be `size`, and is then left out.
  };

  FUSEDOPS_HOST_DEVICE int rotated() const { return Sections * pairs / Size; }
  FUSEDOPS_HOST_DEVICE int count() const { return ceil_div(size, 2 * Size); }
  FUSEDOPS_DEVICE int section_of(int column) const { return Sections > 1 && column * Size >= pairs ? 1 : 0; }

  /// Interleaved packs lie half a section apart too, so that neighbouring lanes have neighbouring packs.
  FUSEDOPS_DEVICE packs packs_of(int column) const {
    if (column >= rotated()) return {(column + rotated()) * Size, (column + count()) * Size};
    if (Size == 1 && is_interleaved) return {2 * column, 2 * column + 1};
    const int first = column * Size + section_of(column) * pairs;
    return {first, first + pairs};
  }

  /// The table's column for pair `i` of a column that rotates.
  FUSEDOPS_DEVICE int pair_of(int column, int i) const {
    const int first = column * Size - section_of(column) * pairs;
    if (Size == 1 || !is_interleaved) return first + i;
    return i < Size / 2 ? first / 2 + i : (first + pairs) / 2 + i - Size / 2;
  }
};

/// Q or K. Group g has the heads g, g + groups, and so on.
template <class In, class Out>
struct rope_tensor {
  heads_view<const In> x;
  heads_view<Out> y;
  int groups;
  int full_groups;  ///< the groups after these have one head less
  int group_heads;

  struct group {
    const In* from;
    Out* to;
    index_t from_step, to_step;
    int count;
  };

  FUSEDOPS_DEVICE group group_at(const token_place& at, int index) const {
    return {x.at(at.sample, at.token, index), y.at(at.sample, at.token, index), groups * x.strides.head,
            groups * y.strides.head, index < full_groups ? group_heads : group_heads - 1};
  }
};

/// A token has a *slot* for each column of each group. A block has the same run of slots in each of its tokens.
struct rope_tiling {
  int token_slots;
  int block_slots;
  int block_tokens;
  int block_columns;  ///< after that many, a block's slots repeat their columns
  divisor by_columns;
  divisor by_block_slots;
  divisor by_block_columns;

  static rope_tiling of(int columns, int groups, int most_threads) {
    const int slots = columns * groups;
    const int block_slots = ceil_div(slots, ceil_div(slots, most_threads));
    const int block_columns = smaller(columns, block_slots);
    const auto by = [](int value) { return divisor(static_cast<std::uint32_t>(value)); };
    return {slots,       block_slots,     most_threads / block_slots, block_columns,
            by(columns), by(block_slots), by(block_columns)};
  }
};

template <class In, class Out, class Table, int Size, int Heads>
struct rope_kernel {
  static constexpr int max_threads = 128;
  static constexpr int min_blocks = 7;
  /// A thread finds the rotations of half a column at a time, which are neighbours in the table in both layouts.
  static constexpr int run_pairs = larger(Size / 2, 1);
  using columns_type = rope_columns<Size, table_rules<Table>::sections>;
  using own_heads = typename rope_tensor<In, Out>::group;

  /// What a column of a token needs.
  struct alignas(smaller(8 * Size, 16)) column_rotations {
    floats<Size> cos, sin;
  };

  rope_tensor<In, Out> q, k;
  Table table;
  position_finder positions;
  float direction;  ///< -1 in backward
  std::uint32_t* fault_word;
  columns_type columns;
  token_rows rows;
  rope_tiling tiling;
  tile_grid grid;

  FUSEDOPS_HOST_DEVICE int shared_columns() const { return tiling.block_tokens * tiling.block_columns; }
  FUSEDOPS_HOST_DEVICE int flags_offset() const { return shared_columns() * bytes_of<column_rotations>; }
  [[nodiscard]] int shared_bytes() const { return flags_offset() + shared_columns() * bytes_of<int>; }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const auto [block_token, block_slot] = split(device::thread_index(), tiling.by_block_slots);
    const int slot = static_cast<int>(grid.col(block, block_slot));
    const auto [group, column] = split(slot, tiling.by_columns);
    const index_t row = grid.row(block, block_token);
    const bool exists = block_token < tiling.block_tokens && slot < tiling.token_slots && row < rows.count();
    const token_place at = rows.place_of(exists ? row : 0);
    const auto packs = columns.packs_of(column);
    const bool has_second = packs.second < columns.size;
    const own_heads own = !exists            ? own_heads{}
                          : group < q.groups ? q.group_at(at, group)
                                             : k.group_at(at, group - q.groups);

    head_pack<In, Size> first[Heads];
    head_pack<In, Size> second[Heads];
    FUSEDOPS_UNROLL
    for (int i = 0; i < Heads; ++i) {
      if (i >= own.count) continue;
      const In* from = own.from + i * own.from_step;
      first[i] = head_pack<In, Size>::load(from + packs.first);
      if (has_second) second[i] = head_pack<In, Size>::load(from + packs.second);
    }

    share_rotations(block);
    device::sync_block();
    if (!exists) return;

    const int shared_column = block_token * tiling.block_columns + split(block_slot, tiling.by_block_columns).remainder;
    const bool is_copied = copy_flags()[shared_column] != 0;
    const column_rotations by = rotations()[shared_column];
    FUSEDOPS_UNROLL
    for (int i = 0; i < Heads; ++i) {
      if (i >= own.count) break;
      floats<Size> a = first[i].values();
      floats<Size> b = second[i].values();
      if (!is_copied) rotate(a, b, by);
      Out* to = own.to + i * own.to_step;
      head_pack<Out, Size>::rounded(a).store(to + packs.first);
      if (has_second) head_pack<Out, Size>::rounded(b).store(to + packs.second);
    }
  }

 private:
  struct division {
    int quotient, remainder;
  };

  FUSEDOPS_DEVICE static division split(int value, const divisor& by) {
    const auto bits = static_cast<std::uint32_t>(value);
    return {static_cast<int>(by.quotient(bits)), static_cast<int>(by.remainder(bits))};
  }

  FUSEDOPS_DEVICE column_rotations* rotations() const { return device::shared<column_rotations>(0, shared_columns()); }
  FUSEDOPS_DEVICE int* copy_flags() const { return device::shared<int>(flags_offset(), shared_columns()); }

  FUSEDOPS_DEVICE void share_rotations(index_t block) const {
    constexpr int runs = Size / run_pairs;
    FUSEDOPS_NO_UNROLL
    for (int run = device::thread_index(); run < shared_columns() * runs; run += device::block_threads()) {
      const int shared_column = run / runs;
      const int first = run % runs * run_pairs;
      const auto [block_token, block_slot] = split(shared_column, tiling.by_block_columns);
      const index_t row = grid.row(block, block_token);
      if (row >= rows.count()) break;
      const int slot = static_cast<int>(grid.col(block, block_slot));
      const int column = split(slot, tiling.by_columns).remainder;
      const token_place at = rows.place_of(row);
      const token_position position = positions.find(at);
      const bool is_copied = position.is_padding || column >= columns.rotated();
      rotation found[run_pairs];
      FUSEDOPS_UNROLL
      for (rotation& each : found) each = {not_a_number(), not_a_number()};
      if (!is_copied && position.faults == 0)
        table_rules<Table>::read(table, position.value, columns.section_of(column), columns.pair_of(column, first),
                                 found);
      FUSEDOPS_UNROLL
      for (int i = 0; i < run_pairs; ++i) {
        rotations()[shared_column].cos[first + i] = found[i].cos;
        rotations()[shared_column].sin[first + i] = found[i].sin * direction;
      }
      if (first == 0) copy_flags()[shared_column] = is_copied ? 1 : 0;
      if (first == 0 && slot == 0 && fault_word != nullptr) {
        const std::uint32_t faults = position.faults | positions.faults_in_share_of(at.token);
        if (faults != 0) atomic_or(fault_word, faults);
      }
    }
  }

  FUSEDOPS_DEVICE static void rotate_pair(float& a, float& b, const column_rotations& by, int i) {
    const float rotated_a = multiply_add(a, by.cos[i], -(b * by.sin[i]));
    b = multiply_add(b, by.cos[i], a * by.sin[i]);
    a = rotated_a;
  }

  FUSEDOPS_DEVICE void rotate(floats<Size>& first, floats<Size>& second, const column_rotations& by) const {
    if (Size > 1 && columns.is_interleaved) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size / 2; ++i) {
        rotate_pair(first[2 * i], first[2 * i + 1], by, i);
        rotate_pair(second[2 * i], second[2 * i + 1], by, Size / 2 + i);
      }
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) rotate_pair(first[i], second[i], by, i);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
