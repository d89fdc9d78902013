// A few numbers for each tensor of a list, such as its norm. Each piece of a list formula leaves its partials in the
// workspace, and a second kernel joins those of each tensor, in an order that follows from the tensor's size alone.
#pragma once

#include "../team.hpp"
#include "list_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

// The ways to join. Zero changes nothing under either.

struct add_up {
  FUSEDOPS_DEVICE float operator()(float a, float b) const { return a + b; }
};

/// NaN wins.
struct keep_largest_magnitude {
  FUSEDOPS_DEVICE float operator()(float a, float b) const { return larger_magnitude(a, b); }
};

/// The shared memory that a formula needs to leave its partials.
inline constexpr int partials_shared_bytes = bytes_of<device::team_scratch>;

/// `Count` numbers for each piece of a formula whose `piece_size` is `PieceSize`.
template <int PieceSize, int Count = 1, class Join = add_up>
struct piece_partials {
  using values = floats<Count>;
  static constexpr int piece_size = PieceSize;
  static constexpr int pieces_per_chunk = list_chunk / PieceSize;

  values* of_piece;

  /// How many `values` the workspace must hold.
  static index_t count_for(const list_table& table) { return table.chunks * pieces_per_chunk; }

  FUSEDOPS_DEVICE static float join(float a, float b) { return Join{}(a, b); }

  FUSEDOPS_DEVICE static values join(values a, const values& b) {
    FUSEDOPS_UNROLL
    for (int i = 0; i < Count; ++i) a[i] = join(a[i], b[i]);
    return a;
  }

  FUSEDOPS_DEVICE static values join_across(team& threads, const values& own) {
    return threads.reduce(own, values{}, [](const values& a, const values& b) { return join(a, b); });
  }

  /// Every thread of the block calls it, once, with what it has gathered from its packs.
  FUSEDOPS_DEVICE void leave(const list_piece& piece, const values& own) const {
    team block = block_team();
    const values joined = join_across(block, own);
    if (block.is_leader()) of_piece[piece.block] = joined;
  }
};

/// A block owns a few neighbouring tensors. Each of its waves joins one, and then all of them join the long ones.
template <class Partials, class Finish>
struct tensor_totals_kernel {
  using values = typename Partials::values;
  static constexpr int max_threads = 256;
  static constexpr int loads_in_flight = values::size <= 2 ? 16 : 8;

  Partials partials;
  Finish finish;
  const list_entry* entries;
  int count;
  int tensors_per_block;  ///< at most its waves

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int first = static_cast<int>(block) * tensors_per_block;
    const int end = smaller(first + tensors_per_block, count);
    const int own = first + waves_in(device::thread_index());
    if (own < end && !is_long(own)) {
      team wave(lane_in_wave(), device::wave_size(), nullptr);
      total(wave, own);
    }
    team all = block_team();
    FUSEDOPS_NO_UNROLL
    for (int tensor = first; tensor < end; ++tensor) {
      if (is_long(tensor)) total(all, tensor);
    }
  }

 private:
  /// Too long for one round of a wave's loads.
  FUSEDOPS_DEVICE bool is_long(int tensor) const {
    return entries[tensor].size > index_t{Partials::piece_size} * loads_in_flight * device::wave_size();
  }

  FUSEDOPS_DEVICE void total(team& threads, int tensor) const {
    const values* next = partials.of_piece + entries[tensor].first_chunk * Partials::pieces_per_chunk;
    const int round = loads_in_flight * threads.lanes();
    values own{};
    FUSEDOPS_NO_UNROLL
    for (index_t rest = ceil_div(entries[tensor].size, Partials::piece_size); rest > 0; rest -= round) {
      const auto pieces = static_cast<int>(smaller<index_t>(rest, round));
      values of_round{};
      FUSEDOPS_UNROLL
      for (int i = 0; i < loads_in_flight; ++i) {
        // Clamped rather than skipped, so that no branch keeps the loads apart.
        const int piece = threads.lane() + i * threads.lanes();
        const values loaded = next[smaller(piece, pieces - 1)];
        FUSEDOPS_UNROLL
        for (int j = 0; j < values::size; ++j)
          of_round[j] = Partials::join(of_round[j], piece < pieces ? loaded[j] : 0);
      }
      own = Partials::join(own, of_round);
      next += pieces;
    }
    own = Partials::join_across(threads, own);
    if (threads.is_leader()) finish(tensor, own);
  }
};

/// Calls `finish(int tensor, const floats<Count>& totals)` in one thread for each tensor. An empty one's are zero.
template <class Partials, class Finish, class Arch>
void launch_tensor_totals(call<Arch>& op, const list_table& table, const Partials& partials, const Finish& finish) {
  using kernel = tensor_totals_kernel<Partials, Finish>;
  if (!op.ready()) return;
  // A block takes its long tensors in turn, so blocks share tensors only if they could not all run at once.
  constexpr int blocks_per_multiprocessor = 4;
  const int at_once = blocks_per_multiprocessor * op.facts().multiprocessors;
  const int tensors_per_block = clamped(ceil_div(table.count, at_once), 1, kernel::max_threads / op.facts().wave_size);
  op.launch({ceil_div(table.count, tensors_per_block), kernel::max_threads, partials_shared_bytes},
            kernel{partials, finish, table.entries, table.count, tensors_per_block});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
