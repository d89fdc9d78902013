// The skeleton for reductions over each channel. A thread reduces the places of its pack down its lines, a block joins
// its threads' values by channel, and channel_totals.hpp joins the blocks' partials. Every order is fixed by the plan.
//
// A formula has `pack_size`, `line_bytes`, `survey()` and `terms` as in channel_map.hpp, a `rule` as in
// channel_totals.hpp, and a class `running<Batch>`. That is made of the formula, the tile and the offset of the terms'
// table, and has `add(batch)` and `partial(place)`.
#pragma once

#include "channel_totals.hpp"
#include "line_batch.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Formula>
inline constexpr line_counts summed_lines{Formula::line_bytes, std::is_empty_v<typename Formula::terms>
                                                                   ? channel_tuning::summing_bytes
                                                                   : channel_tuning::summing_bytes_with_terms};

template <class Formula, bool InPlanes, bool Aligned>
struct channel_sums_kernel {
  static constexpr int max_threads = channel_tuning::threads;
  static constexpr int min_blocks = channel_tuning::resident_blocks;
  static constexpr int size = Formula::pack_size;
  static constexpr int lines = summed_lines<Formula>.of(Aligned);
  using rule = typename Formula::rule;
  using partial = typename rule::partial;
  using tile_type = channel_tile<size, InPlanes>;
  using batch_type = line_batch<size, lines, Aligned, InPlanes>;
  static constexpr int values_bytes = max_threads * size * bytes_of<partial>;

  Formula formula;
  channel_grid grid;
  summing_shares shares;
  channel_partials<rule> partials;

  [[nodiscard]] launch_shape shape() const {
    using terms = typename Formula::terms;
    const int table_bytes = std::is_empty_v<terms> ? 0 : tile_type::template table_bytes<terms>(grid);
    return {index_t{grid.tiles} * shares.parts, max_threads, values_bytes + table_bytes};
  }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const tile_type tile(grid, block);
    typename Formula::template running<batch_type> running(formula, tile, values_bytes);
    const int in_cohort = tile.part % shares.cohort;
    index_t batch = index_t{tile.part - in_cohort} * shares.turns + in_cohort;
    FUSEDOPS_NO_UNROLL
    for (int turn = 0; turn < shares.turns && batch < grid.batches; ++turn, batch += shares.cohort) {
      running.add(batch_type(tile, batch));
    }
    FUSEDOPS_UNROLL
    for (int i = 0; i < size; ++i) {
      store_aligned(value_at(device::thread_index() * size + i), to_pack<float>(running.partial(i)));
    }
    device::sync_block();
    join_runs(tile);
  }

 private:
  /// Values are numbered by group and then by column. The exchange spreads the lanes over the banks.
  FUSEDOPS_DEVICE static float* value_at(int number) {
    return device::shared<float>((number ^ ((number >> 3) & 7)) * bytes_of<partial>, partial::size);
  }

  FUSEDOPS_DEVICE void join_runs(const tile_type& tile) const {
    const int runs = smaller(tile.runs, shares.period);
    const int repeats = grid.groups * grid.lanes * size / shares.period;
    const int team_shift = trailing_zeros(shares.team);
    const int member = device::thread_index() & (shares.team - 1);
    FUSEDOPS_NO_UNROLL
    for (int first = 0; first < runs; first += max_threads >> team_shift) {
      const int run = first + (device::thread_index() >> team_shift);
      partial own{};
      if (run < runs) {
        const int begin = larger(run * tile.run() - tile.skipped, 0);
        const int end = smaller((run + 1) * tile.run() - tile.skipped, smaller(tile.cols, shares.period));
        const int width = InPlanes ? end - begin : 1;
        FUSEDOPS_NO_UNROLL
        for (int next = member; next < width * repeats; next += shares.team) {
          const float* value = value_at(next / width * shares.period + begin + next % width);
          own = rule::join(own, to_floats(load_aligned<pack<float, partial::size>>(value)));
        }
      }
      // A team of the whole block has one run, and its scratch lies over the values.
      if (shares.team == max_threads) device::sync_block();
      own = join_in_team<rule>(own, member, shares.team);
      if (member == 0 && run < runs) leave(tile, run, own);
    }
  }

  FUSEDOPS_DEVICE void leave(const tile_type& tile, int run, const partial& joined) const {
    const int channel = tile.channel_of(run);
    const auto leave_as = [&](int piece, const partial& value) {
      partials.store(channel, index_t{piece} * shares.parts + tile.part, value);
    };
    if constexpr (InPlanes) {
      const int span = run == 0 ? ceil_div(tile.skipped, grid.lanes * size) : 0;
      leave_as(span, joined);
      // A run that touches fewer tiles than others do fills the rest of its places.
      if ((run + 1) * tile.run() - tile.skipped > tile.cols) return;
      FUSEDOPS_NO_UNROLL
      for (int unused = span + 1; unused < shares.spans; ++unused) leave_as(unused, partial{});
    } else {
      leave_as(tile_type::quotient(grid.by_channels, tile.first_run + run), joined);
    }
  }
};

inline index_t partials_of_plan(const channel_plan& plan, int pack_size, const device_facts& facts) {
  index_t count = 0;
  for (const channel_grid& grid : plan) {
    count += summing_shares(grid, pack_size, facts.multiprocessors, facts.wave_size).partials_per_channel();
  }
  return count;
}

/// Room for the partials, wherever the tensors lie.
template <bool InPlanes, class Formula>
float* claim_channel_partials(workspace_claims& claims, const device_facts& facts, const Formula& formula) {
  channel_survey tensors = formula.survey();
  index_t count = 0;
  for (int is_aligned = 0; is_aligned < 2; ++is_aligned) {
    tensors.starts_aligned = is_aligned == 1;
    const channel_plan plan(tensors, InPlanes, summed_lines<Formula>);
    count = larger(count, partials_of_plan(plan, Formula::pack_size, facts));
  }
  return claims.take<float>(tensors.shape.channels * count * Formula::rule::partial::size);
}

/// Calls `finish` with each channel's total. `room` is from `claim_channel_partials`.
template <bool InPlanes, class Formula, class Finish, class Arch>
void launch_channel_sums(call<Arch>& op, const Formula& formula, float* room, const Finish& finish) {
  if (!op.ready()) return;
  const device_facts& facts = op.facts();
  const channel_survey tensors = formula.survey();
  const channel_plan plan(tensors, InPlanes, summed_lines<Formula>);
  const channel_partials<typename Formula::rule> all{room, partials_of_plan(plan, Formula::pack_size, facts)};
  auto rest = all;
  const auto launch = [&](const auto& kernel) { op.launch(kernel.shape(), kernel); };
  for (const channel_grid& grid : plan) {
    const summing_shares shares(grid, Formula::pack_size, facts.multiprocessors, facts.wave_size);
    if (grid.is_aligned) {
      launch(channel_sums_kernel<Formula, InPlanes, true>{formula, grid, shares, rest});
    } else {
      launch(channel_sums_kernel<Formula, InPlanes, false>{formula, grid, shares, rest});
    }
    rest.data += shares.partials_per_channel() * Formula::rule::partial::size;
  }
  launch_channel_totals(op, tensors.shape.channels, all, finish);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
