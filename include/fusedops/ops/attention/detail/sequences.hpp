// Where each sequence lies among the tokens, and which sequence a tile belongs to.
//
// Tiles are cut from *padded rows*, in which every sequence starts at a multiple of 128. Packed sequence s starts at
// 128 (start / 128 + s), which needs no prefix sum and leaves gaps of less than two such blocks.
#pragma once

#include "../../../arch/backend.hpp"
#include "../options.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Sums of a few positions and tile sizes then fit an int.
inline constexpr int most_attention_tokens = 1 << 29;
inline constexpr int padded_row_granule = 128;

/// An entry of the checked table. One more follows the last sequence's, and starts at the end of the tokens.
struct alignas(8) sequence_entry {
  int start;
  int length;
};

struct sequence_span {
  int sample;  ///< on the tensors' batch axis
  int start;   ///< on their token axis
  int length;
  int storage;       ///< with the padding after it, whose results must be zeroed
  int padded_start;  ///< among the sample's padded rows
};

/// A tile of padded rows. It has no rows if `first` is not below its sequence's `storage`.
struct sequence_tile {
  int sequence;
  int first;  ///< from the start of the sequence
};

/// The tokens of the queries, or of the keys.
struct sequence_axis {
  const sequence_entry* table;  ///< null if each sample is one whole sequence
  int sequences;
  int tokens;
  bool is_packed;

  FUSEDOPS_HOST_DEVICE int samples() const { return is_packed ? 1 : sequences; }

  /// Of one sample.
  FUSEDOPS_HOST_DEVICE int padded_rows() const {
    return is_packed ? padded_start(sequences, tokens) : round_up(tokens, padded_row_granule);
  }

  FUSEDOPS_DEVICE sequence_span span(int sequence) const {
    if (!is_packed) return {sequence, 0, table == nullptr ? tokens : table[sequence].length, tokens, 0};
    const sequence_entry own = table[sequence];
    return {0, own.start, own.length, table[sequence + 1].start - own.start, padded_start(sequence, own.start)};
  }

  FUSEDOPS_DEVICE sequence_tile tile_at(int sample, int padded_row) const {
    if (!is_packed) return {sample, padded_row};
    int low = 0;
    for (int high = sequences; high - low > 1;) {
      const int middle = low + (high - low) / 2;
      (padded_start(middle, table[middle].start) <= padded_row ? low : high) = middle;
    }
    return {low, padded_row - padded_start(low, table[low].start)};
  }

 private:
  FUSEDOPS_HOST_DEVICE static int padded_start(int sequence, int start) {
    return (start / padded_row_granule + sequence) * padded_row_granule;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
