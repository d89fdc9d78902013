// The order in which resident blocks draw tiles of 128 tokens.
//
// Heads form sections. All heads of a section have their first tile drawn, then their second, and so on. A small
// section stays in the cache. The last may be larger, so that its long tiles start early and the short ones fill the
// end.
#pragma once

#include "../problem.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int owned_tokens = padded_row_granule;

/// What a block works on: tokens of one side, and the `steps` of the other side that they see.
struct alignas(16) attention_tile {
  int sequence;  ///< negative after the last tile
  int head;
  int first;
  position_range steps;
  sequence_span queries, keys;
};

/// Calls `visit(first token, head)` from the last step to the first, of which there must be one, for each of the
/// `group` heads that read `own_head`. Heads are the inner loop, or a short tile would catch up with the one that it
/// must follow.
template <int Step, class Visit>
FUSEDOPS_DEVICE void for_each_step(position_range steps, int own_head, int group, Visit visit) {
  const int first_head = own_head * group;
  int head = first_head;
  int first = (steps.end - 1) * Step;
  FUSEDOPS_NO_UNROLL
  do {
    visit(first, head);
    const bool wraps = ++head == first_head + group;
    head = wraps ? first_head : head;
    first -= wraps ? Step : 0;
  } while (first >= steps.begin * Step);
}

struct attention_schedule {
  std::uint32_t* drawn;  ///< starts at 0
  int blocks;
  int tiles;  ///< of a head
  int heads;  ///< of a sample
  int all_heads;
  int section_heads;
  int last_section;  ///< its first head

  /// Even a block's first tile is drawn, because others may wait for a tile, and a block may be kept from starting.
  template <bool OfQueries, int Step, class Inputs>
  FUSEDOPS_DEVICE attention_tile next(const Inputs& in) const {
    for (int number = draw(); number < all_heads * tiles; number = draw()) {
      const int passed = number / tiles;
      const bool is_last = passed >= last_section;
      const int first_head = is_last ? last_section : passed - passed % section_heads;
      const int width = is_last ? all_heads - last_section : section_heads;
      const int within = number - first_head * tiles;
      const int head = first_head + within % width;
      // Under a causal mask the last queries and the first keys have the most steps.
      const int index = OfQueries ? tiles - 1 - within / width : within / width;
      const sequence_tile at = (OfQueries ? in.queries : in.keys).tile_at(head / heads, index * owned_tokens);
      const sequence_span queries = in.queries.span(at.sequence);
      const sequence_span keys = in.keys.span(at.sequence);
      if (at.first >= (OfQueries ? queries : keys).storage) continue;  // a gap between packed sequences
      const visible_band band = in.band(queries.length, keys.length);
      const position_range own{at.first, at.first + owned_tokens};
      return {at.sequence, head % heads, at.first, tiles_of<Step>(OfQueries ? band.keys_of(own) : band.queries_of(own)),
              queries,     keys};
    }
    return {-1, 0, 0, {}, {}, {}};
  }

 private:
  FUSEDOPS_DEVICE int draw() const { return static_cast<int>(atomic_increment(drawn)); }
};

/// The call's checks keep the tiles of all heads below 2^31.
inline attention_schedule schedule_of(std::uint32_t* drawn, int multiprocessors, const sequence_axis& owned, int heads,
                                      index_t section_heads, index_t last_heads) {
  const int tiles = owned.padded_rows() / owned_tokens;
  const int all_heads = owned.samples() * heads;
  const auto some_heads = [&](index_t count) { return static_cast<int>(clamped<index_t>(count, 1, all_heads)); };
  const int section = some_heads(section_heads);
  return {drawn,
          smaller(multiprocessors, all_heads * tiles),
          tiles,
          heads,
          all_heads,
          section,
          (all_heads - some_heads(last_heads)) / section * section};
}

/// For tiles that wait for no other. Those of a head run together, so that what they read comes from memory once.
template <bool OfQueries, class Inputs>
attention_schedule free_schedule(const Inputs& in, std::uint32_t* drawn, int multiprocessors, int cache_bytes) {
  const sequence_axis& owned = OfQueries ? in.queries : in.keys;
  const index_t read_tokens = OfQueries ? in.k.shape.tokens : in.q.shape.tokens * in.group;
  const index_t read_bytes = read_tokens * (in.k.shape.size + in.v.shape.size) * bytes_of<typename Inputs::value_type>;
  const index_t cached = larger<index_t>(cache_bytes / 3 / read_bytes, 1) * (OfQueries ? in.group : 1);
  const index_t wave = ceil_div(multiprocessors, owned.padded_rows() / owned_tokens);  // a tile for each block
  return schedule_of(drawn, multiprocessors, owned, OfQueries ? in.heads : in.heads / in.group, smaller(cached, wave),
                     OfQueries ? smaller(cached, 3 * wave) : 2 * wave);
}

/// A head's next tile should start about two steps after this one. Sooner it waits for its turn at each patch of dq,
/// and later it finds the queries and patches gone from the cache.
template <class Inputs>
attention_schedule ordered_schedule(const Inputs& in, std::uint32_t* drawn, int multiprocessors, int step_queries) {
  constexpr index_t most_cached_heads = 40;
  const index_t queries = in.queries.tokens / (in.queries.is_packed ? in.queries.sequences : 1);
  const index_t seen = smaller(in.right == 0 ? queries / 2 : queries, index_t{in.left} + in.right + owned_tokens);
  const index_t steps = larger<index_t>(seen / step_queries, 1) * in.group;
  const index_t section = smaller(ceil_div(index_t{2} * multiprocessors, steps), most_cached_heads);
  return schedule_of(drawn, multiprocessors, in.keys, in.heads / in.group, section, section);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
