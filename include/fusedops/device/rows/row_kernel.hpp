// The row skeleton: a team reads a row once, and a formula makes passes over it with reductions in between.
//
// A formula has an `input`, its `row_needs` as `needs`, and `operator()(Row&, detail::team&)`. row_storage.hpp lists
// what a Row offers. Instead of that operator it may have `at_row(row)`, which gives an object that has it and an
// `input` of its own, such as a clipped one.
#pragma once

#include "../width_policy.hpp"
#include "held_row.hpp"
#include "parked_row.hpp"
#include "row_plan.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Formula>
FUSEDOPS_DEVICE auto at_row(const Formula& formula, index_t row, int /*preferred*/) -> decltype(formula.at_row(row)) {
  return formula.at_row(row);
}
template <class Formula>
FUSEDOPS_DEVICE const Formula& at_row(const Formula& formula, index_t /*row*/, long /*fallback*/) {
  return formula;  // NOLINT(bugprone-return-const-ref-from-parameter): callers hold it
}

template <class Formula, int Kind>
struct row_kernel {
  using input_type = decltype(Formula::input);
  static constexpr bool is_held = Kind >= held_lean;
  static constexpr bool aligned = Kind != parked_misaligned;
  static constexpr bool keeps_row = Formula::needs.keeps_row;
  static constexpr int held_slots = Formula::needs.held_slots(Kind);
  static constexpr int max_threads = max_row_threads;
  // Left to itself, the compiler spills in the parked kernels to reach an occupancy that shared memory rules out.
  static constexpr int min_blocks = is_held ? 0 : 2;

  Formula formula;
  row_plan plan;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const row_layout& layout = plan.layout;
    const index_t group = group_of<!is_held>(layout, block);
    detail::team team = join_team<!is_held>(layout, block, group);
    const index_t first_row = group * layout.block_rows;
    const index_t row = first_row + team_in_block(layout);
    row_walk<input_pack_size<input_type>, aligned> walk(team, layout);
    walk.move_to(row, row < layout.shape.rows);
    const auto& own = at_row(formula, row, 0);
    if constexpr (is_held) {
      held_row<decltype(own.input), held_slots, Kind == held_eager> stored(own.input, walk);
      own(stored, team);
    } else {
      const bool all_rows_exist = first_row + layout.block_rows <= layout.shape.rows;
      const int buffer = team_scratch_bytes + waves_in(device::thread_index()) * plan.wave_bytes;
      parked_row<decltype(own.input), aligned, keeps_row> stored(own.input, walk, all_rows_exist, buffer,
                                                                 plan.parked_slots, buffer + plan.wave_bytes / 2);
      own(stored, team);
    }
  }
};

inline void check_row_width(call_checks& call, index_t cols) {
  call.require(cols <= max_row_cols, "the rows have %lld columns, the limit is %lld", cols, max_row_cols);
}

/// Checks what the skeleton needs, and plans. Call it after declaring the operands and before the first launch.
template <class Width, class Formula, class Arch>
row_plan prepare_rows(call<Arch>& op, const Formula& formula) {
  constexpr int pack_size = input_pack_size<decltype(Formula::input)>;
  const extents shape = formula.input.shape();
  check_row_width(op, shape.cols);
  const bool aligned = choose_aligned<Width>(op, shape.cols, pack_size);
  return plan_rows(op.facts(), shape, pack_size, aligned, Formula::needs);
}

template <class Width, class Formula, class Arch>
void launch_rows(call<Arch>& op, const row_plan& plan, const Formula& formula) {
  constexpr int pack_size = input_pack_size<decltype(Formula::input)>;
  constexpr int fixed_kind =
      row_kind_for(ceil_div(Width::cols, pack_size), Width::cols % pack_size == 0, Formula::needs);
  if (!op.ready()) return;
  with_kernel_kind<Width, fixed_kind, Formula::needs.kinds()>(plan.kind, [&](auto kind) {
    op.launch(plan.shape(op.facts().wave_size), row_kernel<Formula, decltype(kind)::value>{formula, plan});
  });
}

/// Runs a formula on one row from inside a user's kernel.
template <class Formula>
FUSEDOPS_DEVICE auto apply_to_row(device::team threads, index_t row, const Formula& formula) {
  detail::team team = start_team(threads);
  using input_type = decltype(Formula::input);
  const extents shape = formula.input.shape();
  const row_layout layout = lay_out_team(shape, input_pack_size<input_type>, team.lanes(), device::wave_size(), 1);
  row_walk<input_pack_size<input_type>, false> walk(team, layout);
  walk.move_to(row, row >= 0 && row < shape.rows);
  const auto& own = at_row(formula, walk.exists() ? row : 0, 0);
  unkept_row<decltype(own.input)> stored(own.input, walk);
  return own(stored, team);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
