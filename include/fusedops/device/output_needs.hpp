// What an output asks of the kernel that feeds it. Skeletons and ops read this, so none has code for a scaling mode.
#pragma once

#include "../core/integers.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: public outputs have one.
namespace detail {

/// A plain matrix, or an output of the user's own, needs nothing.
struct output_needs {
  enum : std::uint16_t {
    cells = 1,       ///< has `store_cell(place, cell)`, which does better than `store` line by line, or takes its place
    whole_row = 2,   ///< gets `with_row_amax(amax)` before a row's first `store`
    whole_tile = 4,  ///< needs the cells of a square tile
    mirrored_tile = 8,    ///< passes them through shared memory
    mirrored_packs = 16,  ///< and then stores them, so that the alignment of the columns matters
    column_sums = 32,     ///< needs a tile, and the calls that summed_output.hpp describes
    tensor_amax = 64,     ///< cannot store before the whole tensor has been read
    long_cast = 128,      ///< spends long on a pack: rotates it, or rounds stochastically or to four bits
    column_bands = 256,   ///< of a source: its blocks run in the order that bands.hpp describes
  };

  unsigned flags = 0;
  int block_cols = 1;  ///< aligned groups of this many columns must reach `store` in neighbouring lanes
  int bits = 0;        ///< written for each value, where that is known

  [[nodiscard]] FUSEDOPS_HOST_DEVICE constexpr bool any(unsigned wanted) const { return (flags & wanted) != 0; }
  [[nodiscard]] FUSEDOPS_HOST_DEVICE constexpr bool tiles() const { return any(whole_tile | column_sums); }

  /// A kernel has either rows or tiles, so the amax of a row must then come from a read of its own.
  [[nodiscard]] FUSEDOPS_HOST_DEVICE constexpr bool two_reads() const {
    return any(tensor_amax) || (any(whole_row) && tiles());
  }

  [[nodiscard]] FUSEDOPS_HOST_DEVICE constexpr int lanes(int pack_size) const {
    return block_cols > pack_size ? block_cols / pack_size : 1;
  }

  FUSEDOPS_HOST_DEVICE constexpr output_needs operator|(output_needs other) const {
    return {flags | other.flags, block_cols > other.block_cols ? block_cols : other.block_cols, bits + other.bits};
  }
};

}  // namespace detail

namespace FUSEDOPS_DETAIL {

template <class Output, class = const output_needs>
struct needs_lookup {
  static constexpr output_needs value{};
};
template <class Output>
struct needs_lookup<Output, decltype(Output::needs)> {
  static constexpr output_needs value = Output::needs;
};

template <class Output>
FUSEDOPS_HOST_DEVICE constexpr output_needs needs_of() {
  constexpr output_needs needs = needs_lookup<Output>::value;
  return needs;
}

template <class Output>
inline constexpr bool has_sums = needs_of<Output>().any(output_needs::column_sums);

template <class Output>
FUSEDOPS_DEVICE Output with_row_amax(const Output& output, [[maybe_unused]] float amax) {
  if constexpr (needs_of<Output>().any(output_needs::whole_row)) {
    return output.with_row_amax(amax);
  } else {
    return output;
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
