// What a sweep formula works with: its tensors, the loop over a team's rows, the passes over each, and the sums.
#pragma once

#include "column_sums.hpp"
#include "pacing.hpp"
#include "run_buffer.hpp"
#include "sweep_plan.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct missing_tensor {};

/// `Slots` is 0 for rows of any width.
template <int Size, bool Aligned, int Slots, int Sums, bool MayStage>
class sweep {
 public:
  using site = slot_site<Size, Aligned>;

  template <class T>
  struct tensor {
    matrix_view<const T> view;
    run_buffer<T, Size, Aligned> buffer;
  };

  FUSEDOPS_DEVICE sweep(const sweep_needs& needs, const sweep_plan& plan, const partial_sums& partials, index_t block)
      : plan_(plan),
        group_(group_of<(Slots > 0)>(plan.layout, block)),
        team_(join_team<(Slots > 0)>(plan.layout, block, group_)),
        walk_(team_, plan.layout),
        sums_(partials, group_),
        runs_(plan.layout.runs_per_wave(device::wave_size())),
        stage_bytes_(needs.stage_bytes(device::wave_size(), runs_, Aligned)) {
    const int resident_bytes = needs.resident_bytes(device::wave_size(), runs_, Aligned);
    const int wave = waves_in(device::thread_index());
    next_resident_ = team_scratch_bytes + wave * (resident_bytes + plan.stages * stage_bytes_);
    next_streamed_ = next_resident_ + resident_bytes;
    team_.await_other_blocks();
    walk_.move_to(0, true);
    if constexpr (!Aligned) {
      FUSEDOPS_NO_UNROLL
      for (int slot = 0; slot < Slots; ++slot) {
        if (walk_.at(slot).count % Size != 0) tail_slot_ = slot;
      }
    }
  }

  FUSEDOPS_DEVICE detail::team& team() { return team_; }

  /// A matrix that is read row by row.
  template <bool Present = true, class T>
  FUSEDOPS_DEVICE auto streamed([[maybe_unused]] matrix_view<const T> view) {
    if constexpr (Present) {
      return tensor<T>{view, claim<T>(next_streamed_)};
    } else {
      return missing_tensor{};
    }
  }

  /// A per-column vector, which all rows read. One that is left out reads as zeros.
  template <bool Present = true, class T>
  FUSEDOPS_DEVICE auto resident([[maybe_unused]] vector_view<const T> view) {
    if constexpr (Present) {
      const tensor<T> copy{as_row(view), claim<T>(next_resident_)};
      if (is_staged() && Aligned && view.data != nullptr) {
        request(copy, 0);  // lands with the first stage
      } else if (is_staged()) {
        FUSEDOPS_NO_UNROLL
        for (int slot = 0; slot < Slots; ++slot) copy.buffer.write(walk_, slot, load_pack(view, walk_.at(slot)));
      }
      return copy;
    } else {
      return missing_tensor{};
    }
  }

  /// The current row's values. In a lane with no elements they may be anything.
  template <class T>
  FUSEDOPS_DEVICE floats<Size> read(const tensor<T>& source, const site& at) const {
    return to_floats(is_staged() ? source.buffer.moved_by(stage_).read(walk_, at.slot) : load_pack(source.view, at));
  }

  template <class T>
  FUSEDOPS_DEVICE floats<Size> read_resident(const tensor<T>& source, const site& at) const {
    const vector_view<const T> view{source.view.data, source.view.cols};
    return to_floats(is_staged() ? source.buffer.read(walk_, at.slot) : load_pack(view, at));
  }

  // A tensor that is not `Present` in this form of a formula costs nothing, and reads as zeros.
  FUSEDOPS_DEVICE floats<Size> read(missing_tensor /*source*/, const site& /*at*/) const { return {}; }
  FUSEDOPS_DEVICE floats<Size> read_resident(missing_tensor /*source*/, const site& /*at*/) const { return {}; }

  template <class Update>
  FUSEDOPS_DEVICE void add_to_sum(int sum, const site& at, Update update) {
    sums_.add(sum, at, walk_.row() < plan_.groups, update);
  }

  /// Calls `visit(site)` for each of the thread's packs in the current row.
  template <class Visit>
  FUSEDOPS_DEVICE void pass(Visit visit) const {
    each_slot<(Slots > 0)>([&](const site& at) {
      if (walk_.has(at.slot)) visit(at);
    });
  }

  /// The row's last pass, which stores the floats that `visit` returns. Lanes without a pack call it too.
  /// A misaligned row leaves through the stage of `spent`, one of the streamed tensors.
  template <class Output, class T, class Visit>
  FUSEDOPS_DEVICE void output_pass(const Output& output, [[maybe_unused]] const tensor<T>& spent, Visit visit) {
    if constexpr (!Aligned && leaves_through<Output, T>) {
      if (is_staged()) {
        const auto buffer = spent.buffer.moved_by(stage_);
        each_slot<(Slots > 0)>([&](const site& at) {
          if (walk_.wave_has(at.slot)) buffer.write(walk_, at.slot, to_pack<typename Output::value_type>(visit(at)));
        });
        return buffer.flush(walk_, Slots, output.view);
      }
    }
    // No sum needs a register for each slot here, so the large code, misaligned or quantizing, can stay rolled.
    float amax = 0;
    if constexpr (needs_of<Output>().any(output_needs::whole_row)) {
      each_slot<false>([&](const site& at) { amax = larger_magnitude(amax, amax_of(at, visit(at))); });
      amax = team_.amax(amax);
    }
    const Output own = with_row_amax(for_row(output, walk_.row(), 0), amax);
    each_slot<Aligned && !needs_of<Output>().any(output_needs::cells)>([&](const site& at) {
      if (walk_.wave_has(at.slot)) own.store(at, visit(at));
    });
  }

  /// Calls `process(state)` for each of the team's rows. `load_state(row)` runs one row ahead, to hide its latency.
  template <class LoadState, class Process, class... Streams>
  FUSEDOPS_DEVICE void for_each_row(LoadState load_state, Process process, const Streams&... streams) {
    const index_t rows = plan_.layout.shape.rows;
    const index_t step = plan_.groups * plan_.layout.block_rows;
    const int own_team = team_in_block(plan_.layout);
    const index_t first = group_ * plan_.layout.block_rows + own_team;
    // With two stages, a turn requests the next row and then computes. Its first turn only requests, so that the code
    // of a request exists once. With one stage, a turn requests its own row.
    const bool looks_ahead = is_staged() && plan_.stages > 1;
    const index_t lead = looks_ahead ? step : 0;
    auto state = load_state(smaller(first, rows - 1));
    timetable turns(plan_.turn_nanoseconds);
    FUSEDOPS_NO_UNROLL
    for (index_t row = first - lead; row - own_team < rows; row += step) {
      if (is_staged()) {
        turns.await_turn(plan_.turn_nanoseconds);
        async_wait<0>();
        if constexpr (!Aligned) device::sync_wave();
        walk_.move_to(row + lead, row + lead < rows);
        (request(streams, stage_), ...);
        async_commit();
        if (looks_ahead) {
          stage_ = stage_bytes_ - stage_;
        } else {
          async_wait<0>();
          if constexpr (!Aligned) device::sync_wave();
        }
        if (row < 0) continue;
      }
      const auto next_state = load_state(smaller(row + step, rows - 1));
      walk_.move_to(row, row < rows);
      if constexpr (!Aligned && Slots > 0) {
        if (is_staged()) (straighten(streams), ...);
      }
      process(state);
      state = next_state;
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
  FUSEDOPS_DEVICE run_buffer<T, Size, Aligned> claim(int& next) const {
    run_buffer<T, Size, Aligned> buffer(walk_, next, Slots);
    next += wave_buffer_bytes(Size * bytes_of<T>, Slots, device::wave_size(), runs_, Aligned);
    return buffer;
  }

  template <class T>
  FUSEDOPS_DEVICE void request(const tensor<T>& source, int stage) const {
    const auto buffer = source.buffer.moved_by(stage);
    if constexpr (Aligned) {
      const T* row = only_row(source.view, walk_.row()).data;
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < Slots; ++slot) buffer.request_pack(walk_, slot, row);
    } else {
      buffer.template request_slice<Slots + 1>(walk_, Slots, source.view);  // one more for the overhang
    }
  }

  /// Shifts a row that has landed into place, once for both passes.
  template <class T>
  FUSEDOPS_DEVICE void straighten(const tensor<T>& source) const {
    using pack_type = pack<T, Size>;
    const auto buffer = source.buffer.moved_by(stage_);
    const int shift = bytes_past_boundary<chunk_words<pack_type>>(source.view.data + walk_.row() * source.view.stride);
    constexpr int batch = 2;  // as many as there are registers for
    static_assert(Slots % batch == 0);
    FUSEDOPS_UNROLL
    for (int first = 0; first < Slots; first += batch) {
      if (!walk_.wave_has(first)) break;
      pack_type packs[batch];
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) packs[i] = buffer.read_shifted(walk_, first + i, shift);
      device::sync_wave();
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) buffer.write(walk_, first + i, packs[i]);
    }
    if (tail_slot_ >= 0) {
      pack_type tail = buffer.read(walk_, tail_slot_);
      clear_from(tail, static_cast<int>(source.view.cols & (Size - 1)));
      buffer.write(walk_, tail_slot_, tail);
    }
  }

  FUSEDOPS_DEVICE void request(missing_tensor /*source*/, int /*stage*/) const {}
  FUSEDOPS_DEVICE void straighten(missing_tensor /*source*/) const {}

  const sweep_plan& plan_;
  index_t group_;
  detail::team team_;
  row_walk<Size, Aligned> walk_;
  column_sums<Sums, Size, Slots> sums_;
  int runs_;
  int stage_bytes_;
  int next_resident_;
  int next_streamed_;
  int stage_ = 0;       ///< the current stage, as an offset in bytes
  int tail_slot_ = -1;  ///< of the row's partial last pack, in the one thread that has it
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
