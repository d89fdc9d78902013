// The scores that one wave holds, and which of them are visible. Every kernel masks through this.
#pragma once

#include "../../../arch/matrix/line_layouts.hpp"
#include "problem.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// 16 lines by `Width` positions, which start at multiples of 16 within their sequences. The lines are queries and the
/// positions keys if `OfQueries`, and else the other way round.
///
/// A call of Philox is one long chain, so dropout runs several side by side where a kernel has `SpareRegisters`.
template <class Layout, bool OfQueries, int Width, bool SpareRegisters = false>
struct score_strip {
  using layout = Layout;
  static constexpr bool of_queries = OfQueries;
  static constexpr int width = Width;
  static constexpr int count = Width / 16 * Layout::per_tile;  ///< in a lane
  static constexpr int draws_at_once = SpareRegisters ? (Width % 64 == 0 ? 4 : 2) : 1;

  visible_band band;
  int sequence;
  int head;
  int first_line;
  int first_position;

  FUSEDOPS_DEVICE static int lane() { return device::thread_index() & (Layout::lanes - 1); }
  FUSEDOPS_DEVICE int line(int i) const { return first_line + Layout::line(lane(), Layout::slot(i)); }
  FUSEDOPS_DEVICE int position(int i) const { return first_position + Layout::first(lane()) + Layout::step(i); }
  FUSEDOPS_DEVICE int query(int i) const { return OfQueries ? line(i) : position(i); }
  FUSEDOPS_DEVICE int key(int i) const { return OfQueries ? position(i) : line(i); }

  /// The same in all lanes.
  FUSEDOPS_DEVICE bool is_inside_band() const {
    const position_range lines{first_line, first_line + 16};
    const position_range positions{first_position, first_position + Width};
    return OfQueries ? band.covers(lines, positions) : band.covers(positions, lines);
  }

  /// The compiler makes the mask once for each line. Testing its bits takes a third of the time of comparing positions.
  FUSEDOPS_DEVICE bool is_visible(int i) const {
    static_assert(count / Layout::lines <= 32);
    const position_range own{line(i), line(i) + 1};
    const position_range seen = OfQueries ? band.keys_of(own) : band.queries_of(own);
    const auto bits_before = [&](int position) {
      const int steps = Layout::steps_below(clamped(position - first_position - Layout::first(lane()), 0, Width));
      return static_cast<std::uint32_t>((std::uint64_t{1} << steps) - 1);
    };
    return (bits_before(seen.end) & ~bits_before(seen.begin) & 1U << Layout::steps_below(Layout::step(i))) != 0;
  }

  /// For plain scores.
  FUSEDOPS_DEVICE void hide_outside_band(float (&products)[count]) const {
    if (is_inside_band()) return;
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < Layout::lines;
         ++slot) {  // a line at a time, so that neighbouring bits are tested at once
      FUSEDOPS_UNROLL
      for (int i = 0; i < count; ++i) {
        if (Layout::slot(i) == slot && !is_visible(i)) products[i] = -infinity();
      }
    }
  }

  /// For all others. The sequence must have a query and a key, which stand in for those beyond its end.
  template <class Inputs>
  FUSEDOPS_DEVICE ruled_score ruled(const Inputs& in, float product, int i) const {
    const score_site at{sequence, head, smaller(query(i), band.queries - 1), smaller(key(i), band.keys - 1),
                        band.shift};
    const ruled_score score = apply_rules(in.rules, {product * in.scale}, at);
    return score.is_kept && is_visible(i) ? score : ruled_score{-infinity(), false};
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
