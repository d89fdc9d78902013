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
  template <class Walk>
  FUSEDOPS_DEVICE void request(const Walk& /*walk*/, int /*stage_offset*/) const {}
};

/// `Slots` is 0 for rows of any width.
template <int Size, bool Aligned, int Slots, int Sums, bool MayStage>
class sweep {
 public:
  using site = slot_site<Size, Aligned>;
  template <class T>
  using tensor = staged_matrix<T, Size, Aligned, Slots>;

  FUSEDOPS_DEVICE sweep(const sweep_needs& needs, const sweep_plan& plan, const partial_sums& partials, index_t block)
      : plan_(plan),
        team_(join_team<(Slots > 0)>(plan.layout, block)),
        walk_(team_, plan.layout.shape.cols, plan.layout.packs, plan.layout.slots),
        group_(block >> plan.layout.cluster_shift),
        sums_(partials, group_),
        runs_(larger(device::wave_size() >> plan.layout.team_shift, 1)),
        stage_bytes_(needs.stage_bytes(device::wave_size(), runs_, Aligned)) {
    const int resident_bytes = needs.resident_bytes(device::wave_size(), runs_, Aligned);
    const int wave = device::thread_index() / device::wave_size();
    next_resident_ = team_scratch_bytes + wave * (resident_bytes + plan.stages * stage_bytes_);
    next_streamed_ = next_resident_ + resident_bytes;
    walk_.keep_in_registers();
  }

  FUSEDOPS_DEVICE device::team& team() { return team_; }

  /// A matrix that is read row by row.
  template <class T>
  FUSEDOPS_DEVICE tensor<T> streamed(matrix_view<const T> view) {
    return {view, walk_, claim<T>(next_streamed_)};
  }

  /// A per-column vector, which all rows read. One that is left out reads as zeros.
  template <class T>
  FUSEDOPS_DEVICE tensor<T> resident(vector_view<const T> view) {
    const tensor<T> copy{as_row(view), walk_, claim<T>(next_resident_)};
    walk_.move_to(0, true);
    if (is_staged() && view.data == nullptr) copy.clear(walk_);
    if (is_staged() && view.data != nullptr) copy.request(walk_, 0);  // lands with the first stage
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

  /// The current row's values. In a lane with no elements they may be anything.
  template <class T>
  FUSEDOPS_DEVICE floats<Size> read(const tensor<T>& source, const site& at) const {
    return to_floats(is_staged() ? source.read(walk_, at, stage_offset_) : load_pack(source.view(), at));
  }

  template <class T>
  FUSEDOPS_DEVICE floats<Size> read_resident(const tensor<T>& source, const site& at) const {
    return to_floats(is_staged() ? source.read(walk_, at, 0)
                                 : load_pack(vector(source.view().data, source.view().cols), at));
  }

  template <class Update>
  FUSEDOPS_DEVICE void add_to_sum(int sum, const site& at, Update update) {
    sums_.add(sum, at, walk_.row() < plan_.groups, update);
  }

  /// Calls `visit(site)` for each of the thread's packs in the current row.
  template <class Visit>
  FUSEDOPS_DEVICE void pass(Visit visit) const {
    each_slot<(Slots > 0)>([&](const site& at) {
      if (at.count > 0) visit(at);
    });
  }

  /// The same for a pass that stores, which all lanes of a wave make together. It adds to no sum and so needs no
  /// register per slot, which lets the large misaligned code stay rolled.
  template <class Visit>
  FUSEDOPS_DEVICE void output_pass(Visit visit) const {
    each_slot<Aligned>([&](const site& at) {
      if (walk_.wave_has(at.slot)) visit(at);
    });
  }

  /// Calls `process(state)` for each of the team's rows. `load_state(row)` runs one row ahead, to hide its latency.
  template <class LoadState, class Process, class... Streams>
  FUSEDOPS_DEVICE void for_each_row(LoadState load_state, Process process, const Streams&... streams) {
    const index_t rows = plan_.layout.shape.rows;
    const index_t step = plan_.groups * plan_.layout.rows_per_block();
    const int own_team = team_in_block(plan_.layout);
    const int ring_bytes = plan_.stages * stage_bytes_;
    const auto request = [&](index_t row, int stage_offset) {
      walk_.move_to(row, row < rows);
      (streams.request(walk_, stage_offset), ...);
      async_commit();
    };

    // The first turns only fill the ring, so that the code of a request exists once.
    const index_t lead = is_staged() ? plan_.stages * step : 0;
    const index_t first = group_ * plan_.layout.rows_per_block() + own_team;
    auto state = load_state(smaller(first, rows - 1));
    FUSEDOPS_NO_UNROLL
    for (index_t row = first - lead; row - own_team < rows; row += step) {
      if (row >= 0) {
        const auto next_state = load_state(smaller(row + step, rows - 1));
        if (is_staged()) await_oldest_stage(plan_.stages);
        if (is_staged() && !Aligned) device::sync_wave();
        walk_.move_to(row, row < rows);
        process(state);
        if (is_staged() && !Aligned) device::sync_wave();
        state = next_state;
      }
      if (is_staged()) {
        request(row + lead, stage_offset_);
        stage_offset_ = stage_offset_ + stage_bytes_ == ring_bytes ? 0 : stage_offset_ + stage_bytes_;
      }
    }
    sums_.finish(plan_.layout, walk_, team_scratch_bytes);
  }

 private:
  FUSEDOPS_DEVICE static bool is_staged() { return MayStage && Slots > 0 && has_async_copy(); }

  template <bool Unrolled, class Visit>
  FUSEDOPS_DEVICE void each_slot(Visit visit) const {
    if constexpr (Unrolled) {
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < Slots; ++slot) visit(walk_.at(slot));
    } else {
      FUSEDOPS_NO_UNROLL
      for (int slot = 0; walk_.wave_has(slot); ++slot) visit(walk_.at(slot));
    }
  }

  template <class T>
  FUSEDOPS_DEVICE int claim(int& next) const {
    const int offset = next;
    next += staged_wave_bytes(Size * bytes_of<T>, Slots, device::wave_size(), runs_, Aligned);
    return offset;
  }

  const sweep_plan& plan_;
  device::team team_;
  row_walk<Size, Aligned> walk_;
  index_t group_;
  column_sums<Sums, Size, Slots> sums_;
  int runs_;
  int stage_bytes_;
  int next_resident_;
  int next_streamed_;
  int stage_offset_ = 0;
};

template <class Formula, int Kind, bool MayStage>
struct sweep_kernel {
  static constexpr int max_threads = Kind == sweep_wide ? max_block_threads : sweep_threads;

  Formula formula;
  sweep_plan plan;
  partial_sums partials;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    constexpr sweep_needs needs = Formula::needs;
    constexpr int slots = Kind == sweep_wide ? 0 : sweep_slots;
    sweep<needs.pack_size, Kind == sweep_aligned, slots, needs.sums, MayStage> rows(needs, plan, partials, block);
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
