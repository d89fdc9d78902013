// Which tile of lines a block has.
//
// Blocks start in order. Heads run in sections whose other side fits the cache together, and a section starts with the
// tiles that a causal mask makes longest, so that short ones fill the end of the launch.
#pragma once

#include "../sequences.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct own_tile {
  int sequence;
  int head;
  int first;  ///< from the start of the sequence
  sequence_span span;

  /// Lines with results to store. None, in a gap between padded rows.
  FUSEDOPS_DEVICE int storage() const { return span.storage - first; }
};

/// A *unit* is one head of one sample.
template <int Lines, bool OfQueries>
class tile_order {
 public:
  /// Each of the `heads` reads `head_bytes` of the other side that no other does.
  tile_order(const sequence_axis& axis, int heads, double head_bytes)
      : units_(static_cast<std::uint32_t>(axis.samples()) * static_cast<std::uint32_t>(heads)),
        tiles_(static_cast<std::uint32_t>(axis.padded_rows() / Lines)),
        section_units_(section_units(units_, head_bytes)),
        by_section_units_(section_units_),
        by_tiles_(larger(tiles_, 1U)),
        by_heads_(static_cast<std::uint32_t>(larger(heads, 1))) {}

  [[nodiscard]] index_t blocks() const { return index_t{round_up(units_, section_units_)} * tiles_; }

  FUSEDOPS_DEVICE bool is_idle(std::uint32_t block) const { return slot_of(block) < idle_slots_; }

  /// Kernels ask again for their stores, which leaves the registers to the loop.
  FUSEDOPS_DEVICE own_tile tile_of(std::uint32_t block, const sequence_axis& axis) const {
    const std::uint32_t unit = slot_of(block) - idle_slots_;
    const std::uint32_t rank = by_tiles_.remainder(by_section_units_.quotient(block));
    const int padded_row = static_cast<int>(OfQueries ? tiles_ - 1 - rank : rank) * Lines;
    const sequence_tile tile = axis.tile_at(static_cast<int>(by_heads_.quotient(unit)), padded_row);
    return {tile.sequence, static_cast<int>(by_heads_.remainder(unit)), tile.first, axis.span(tile.sequence)};
  }

 private:
  /// Sections are as equal as they can be.
  static std::uint32_t section_units(std::uint32_t units, double unit_bytes) {
    constexpr double cached_bytes = 16 << 20;
    const auto most = static_cast<std::uint32_t>(clamped(cached_bytes / larger(unit_bytes, 1.0), 1.0, 256.0));
    return units == 0 ? 1 : ceil_div(units, ceil_div(units, most));
  }

  FUSEDOPS_DEVICE std::uint32_t slot_of(std::uint32_t block) const {
    return by_tiles_.quotient(by_section_units_.quotient(block)) * section_units_ + by_section_units_.remainder(block);
  }

  std::uint32_t units_;
  std::uint32_t tiles_;
  std::uint32_t section_units_;
  std::uint32_t idle_slots_ = round_up(units_, section_units_) - units_;  ///< of the first section
  divisor by_section_units_, by_tiles_, by_heads_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
