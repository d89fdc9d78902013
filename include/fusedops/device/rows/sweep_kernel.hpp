// The sweep skeleton, for row formulas that also sum down the columns: the backward passes of norms.
//
// Blocks stay resident and take rows in turn, so each thread keeps the same columns and their sums stay in registers.
// That leaves few threads to hide latency, so the next rows are staged through shared memory where the target can.
//
// A formula has `needs` and `operator()(Sweep&)`. It names its tensors with `streamed` and `resident`, in the sizes
// that `needs` gave, and then calls `for_each_row`.
#pragma once

#include "../width_policy.hpp"
#include "column_sums.hpp"
#include "row_kernel.hpp"
#include "staging.hpp"
#include "sweep_plan.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct missing_tensor {
  template <int Slots, class Walk>
  FUSEDOPS_DEVICE void request(const Walk& /*walk*/, int /*stage*/) const {}
};

/// `Slots` is 0 for rows of any width.
template <int Size, bool Aligned, int Slots, int Sums, bool MayStage>
class sweep {
 public:
  using site = slot_site<Size, Aligned>;
  template <class T>
  using tensor = staged_matrix<T, Size, Aligned>;

  FUSEDOPS_DEVICE sweep(const sweep_plan& plan, const partial_sums& partials, index_t block)
      : plan_(plan),
        team_(join_team<(Slots > 0)>(plan.layout, block)),
        walk_(team_, plan.layout.shape.cols, plan.layout.packs, plan.layout.slots),
        group_(block >> plan.layout.cluster_shift),
        sums_(partials, group_) {}

  FUSEDOPS_DEVICE device::team& team() { return team_; }
  FUSEDOPS_DEVICE index_t row() const { return walk_.row(); }

  /// A matrix that is read row by row.
  template <class T>
  FUSEDOPS_DEVICE tensor<T> streamed(matrix_view<const T> view) {
    const int team_bytes = staged_bytes(plan_.layout, Size * bytes_of<T>, Aligned);
    const int stage_bytes = team_bytes * plan_.layout.rows_per_block();
    return {view, claim(stage_bytes * plan_.stages) + team_in_block(plan_.layout) * team_bytes, stage_bytes};
  }

  /// A per-column vector, which all rows read. One that is left out reads as zeros.
  template <class T>
  FUSEDOPS_DEVICE tensor<T> resident(vector_view<const T> view) {
    const tensor<T> copy{as_row(view), claim(staged_bytes(plan_.layout, Size * bytes_of<T>, Aligned)), 0};
    if (is_staged()) {
      walk_.move_to(0, team_in_block(plan_.layout) == 0);
      copy.template request<Slots>(walk_, 0);
    }
    return copy;
  }

  // For tensors that only some forms of a formula have. A missing one costs nothing, and reads as zeros.

  template <bool Present, class T>
  FUSEDOPS_DEVICE auto streamed_if([[maybe_unused]] matrix_view<const T> view) {
    if constexpr (Present) {
      return streamed(view);
    } else {
      return missing_tensor{};
    }
  }

  template <bool Present, class T>
  FUSEDOPS_DEVICE auto resident_if([[maybe_unused]] vector_view<const T> view) {
    if constexpr (Present) {
      return resident(view);
    } else {
      return missing_tensor{};
    }
  }

  FUSEDOPS_DEVICE floats<Size> read(missing_tensor /*source*/, const site& /*at*/) const { return {}; }
  FUSEDOPS_DEVICE floats<Size> read_resident(missing_tensor /*source*/, const site& /*at*/) const { return {}; }

  /// The current row's values at a site that has elements.
  template <class T>
  FUSEDOPS_DEVICE floats<Size> read(const tensor<T>& source, const site& at) const {
    return to_floats(is_staged() ? source.read(at, team_, stage_) : load_pack(source.view(), at));
  }

  template <class T>
  FUSEDOPS_DEVICE floats<Size> read_resident(const tensor<T>& source, const site& at) const {
    pack<T, Size> loaded{};
    if (source.view().data != nullptr) loaded = is_staged() ? source.read(at, team_, 0) : load_pack(source.view(), at);
    return to_floats(loaded);
  }

  template <class Update>
  FUSEDOPS_DEVICE void add_to_sum(int sum, const site& at, Update update) {
    sums_.add(sum, at, walk_.row() < plan_.groups, update);
  }

  /// Calls `visit(site)` for each of the thread's packs in the current row. All lanes of a wave call it together.
  template <class Visit>
  FUSEDOPS_DEVICE void pass(Visit visit) const {
    if constexpr (Slots > 0) {
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < Slots; ++slot) {
        if (Aligned || walk_.wave_has(slot)) visit(walk_.at(slot));
      }
    } else {
      output_pass(visit);
    }
  }

  /// The same for a pass that adds to no sum. It needs no register per slot, so the large misaligned code stays rolled.
  template <class Visit>
  FUSEDOPS_DEVICE void output_pass(Visit visit) const {
    if constexpr (Aligned) {
      pass(visit);
    } else {
      FUSEDOPS_NO_UNROLL
      for (int slot = 0; walk_.wave_has(slot); ++slot) visit(walk_.at(slot));
    }
  }

  /// Calls `process(state)` for each of the team's rows. `load_state(row)` runs one row ahead, to hide its latency.
  template <class LoadState, class Process, class... Streams>
  FUSEDOPS_DEVICE void for_each_row(LoadState load_state, Process process, const Streams&... streams) {
    const index_t rows = plan_.layout.shape.rows;
    const index_t step = plan_.groups * plan_.layout.rows_per_block();
    const int own_team = team_in_block(plan_.layout);
    const auto request = [&](index_t row, int stage) {
      walk_.move_to(row, row < rows);
      (streams.template request<Slots>(walk_, stage), ...);
      async_commit();
    };

    index_t row = group_ * plan_.layout.rows_per_block() + own_team;
    auto state = load_state(smaller(row, rows - 1));
    if (is_staged()) {
      FUSEDOPS_NO_UNROLL
      for (int stage = 0; stage < plan_.stages; ++stage) request(row + stage * step, stage);
      // One team fetched the resident vectors for all; they are in the first group.
      await_oldest_stage(plan_.stages);
      device::sync_block();
    }
    FUSEDOPS_NO_UNROLL
    for (; row - own_team < rows; row += step) {
      const auto next_state = load_state(smaller(row + step, rows - 1));
      if (is_staged()) {
        await_oldest_stage(plan_.stages);
        if constexpr (!Aligned) team_.sync();
      }
      walk_.move_to(row, row < rows);
      process(state);
      if (is_staged()) {
        if constexpr (!Aligned) team_.sync();
        request(row + plan_.stages * step, stage_);
        stage_ = stage_ + 1 == plan_.stages ? 0 : stage_ + 1;
      }
      state = next_state;
    }
    sums_.finish(plan_.layout, walk_, team_scratch_bytes);
  }

 private:
  FUSEDOPS_DEVICE static bool is_staged() { return MayStage && Slots > 0 && has_async_copy(); }

  FUSEDOPS_DEVICE int claim(int bytes) {
    const int offset = claimed_;
    if (is_staged()) claimed_ += bytes;
    return offset;
  }

  const sweep_plan& plan_;
  device::team team_;
  row_walk<Size, Aligned> walk_;
  index_t group_;
  column_sums<Sums, Size, Slots> sums_;
  int claimed_ = team_scratch_bytes;
  int stage_ = 0;
};

template <class Formula, int Kind, bool MayStage>
struct sweep_kernel {
  static constexpr int max_threads = Kind == sweep_wide ? max_block_threads : sweep_threads;
  static constexpr int pack_size = Formula::needs.pack_size;
  static constexpr int sums = Formula::needs.sums;

  Formula formula;
  sweep_plan plan;
  partial_sums partials;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    sweep<pack_size, Kind == sweep_aligned, Kind == sweep_wide ? 0 : sweep_slots, sums, MayStage> rows(plan, partials,
                                                                                                       block);
    formula(rows);
  }
};

/// Where the column sums go. A view that is left out is not computed.
template <class First, class Second>
struct sweep_results {
  vector_view<First> first;
  vector_view<Second> second;
  bool accumulate;

  [[nodiscard]] bool wanted() const { return is_given(first) || is_given(second); }
};

template <class Formula, class Results>
std::size_t sweep_workspace_bytes(const sweep_plan& plan, const Results& results) {
  workspace_layout workspace;
  if (results.wanted()) workspace.add<float>(Formula::needs.sums * plan.groups * plan.partial_stride);
  return workspace.bytes();
}

template <class Formula, class Arch>
sweep_plan plan_sweep(const basic_context<Arch>& ctx, extents shape, bool aligned) {
  return plan_sweep(facts_of(ctx), ctx.multiprocessors(), shape, Formula::needs, aligned);
}

template <class Width, class Formula, class First, class Second, class Arch>
void launch_sweep(call<Arch>& op, extents shape, const Formula& formula, const sweep_results<First, Second>& results) {
  constexpr int pack_size = Formula::needs.pack_size;
  constexpr bool may_stage = is_target_set<Arch> || Arch::async_copy;
  // Whether a wider row fits the registers depends on the device, so a fixed width then compiles all kernels.
  constexpr bool always_fits = ceil_div(Width::cols, pack_size) <= sweep_slots * sweep_threads / 2;
  constexpr int fixed_kind = Width::cols % pack_size == 0 ? sweep_aligned : sweep_misaligned;

  check_row_width(op, shape.cols);
  const bool aligned = choose_aligned<Width>(op, shape.cols, pack_size);
  if (!op.ok()) return;
  const sweep_plan plan = plan_sweep<Formula>(op.context(), shape, aligned);
  op.uses_workspace(sweep_workspace_bytes<Formula>(plan, results));
  if (!op.ready() || shape.cols == 0) return;

  const partial_sums partials{results.wanted() ? op.template scratch<float>(0) : nullptr, plan.groups,
                              plan.partial_stride};
  with_kernel_kind<std::conditional_t<always_fits, Width, any_width>, fixed_kind, sweep_kind_count>(
      plan.kind, [&](auto kind) {
        op.launch(plan.shape(), sweep_kernel<Formula, decltype(kind)::value, may_stage>{formula, plan, partials});
      });
  const add_partials_kernel<First, Second> add{partials, shape.cols, results.first.data, results.second.data,
                                               results.accumulate};
  op.launch(add.shape(), add);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
