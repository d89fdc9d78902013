// With B(t, u) and Y(t, u) the probabilities of the blank and of the next label at a node:
//
//   alpha(t, u) = alpha(t - 1, u) B(t - 1, u) + alpha(t, u - 1) Y(t, u - 1)          alpha(0, 0) = 1
//   beta(t, u)  = B(t, u) beta(t + 1, u) + Y(t, u) beta(t, u + 1)                    beta(T, U) = 1
//   loss        = -log(beta(0, 0))
//
// A block has alpha or beta of one sample, so the two run at once; beta's sees the lattice from its far corner. A lane
// has a position u and is one frame behind its left neighbour, so a step is one shuffle and one sum. A wave has a strip
// of positions. Its first lane computes nothing: it replays the last position of the strip before, which is far enough
// ahead that this can be loaded a batch of steps early, like B and Y. So a step never waits for memory or a barrier.
#pragma once

#include "../../../device/team.hpp"
#include "probability.hpp"
#include "sample_table.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Steps between two barriers, and the distance of the loads. Each takes ten registers, and may quadruple a mantissa.
inline constexpr int lattice_batch = 8;
/// How many steps ahead of the loads the cache is asked. The pass over the logits has pushed B and Y out of it.
inline constexpr int lattice_prefetch_steps = 24;
inline constexpr int max_lattice_threads = 512;

/// Each array has an entry for every row. A sample's nodes lie by diagonals, which makes a step's accesses contiguous.
/// Diagonal t + u is line (t + u) mod T, so that the short diagonals at both ends share lines and nothing is wasted.
struct lattice_arrays {
  probability* blank;
  probability* label;  ///< zero at the last position
  probability* alpha;  ///< null if only the loss is wanted
  probability* beta;
};

FUSEDOPS_DEVICE int diagonal_line(const sample_span& span, int diagonal) {
  return static_cast<int>(static_cast<unsigned>(diagonal) % static_cast<unsigned>(span.frames));
}

FUSEDOPS_DEVICE int lattice_entry(const sample_span& span, int line, int position) {
  return span.first_row + line * span.positions + position;
}

/// One lane's way down its position.
template <bool IsAlpha>
class lattice_walk {
 public:
  /// `column` counts positions from the corner where the walk starts. The first batch only loads.
  FUSEDOPS_DEVICE lattice_walk(const lattice_arrays& arrays, const sample_span& span, int column, int lane)
      : lane_(lane),
        frames_(column >= 0 && column < span.positions ? span.frames : 0),
        pitch_(span.positions),
        last_line_((span.frames - 1) * span.positions),
        frame_(-lane - lattice_batch),
        value_(column == 0 ? probability::one() : probability::zero()) {
    const int within = clamped(column, 0, span.positions - 1);
    const int top = lattice_entry(span, 0, IsAlpha ? within : span.positions - 1 - within);
    values_ = kept_global((IsAlpha ? arrays.alpha : arrays.beta) + top);
    blanks_ = kept_global(lane == 0 ? values_ : arrays.blank + top);
    labels_ = kept_global(arrays.label + top);
    // The wave's first diagonal, counted from the walk's corner, is at least -1. Adding T leaves a line as it is.
    const int line = diagonal_line(span, column - lane + span.frames);
    line_ = (IsAlpha ? line : diagonal_line(span, span.frames - 1 - line + span.positions - 1)) * pitch_;
    FUSEDOPS_UNROLL
    for (node_loads& each : loaded_) each = {probability::one(), probability::zero(), 0};
  }

  /// The whole wave must call it.
  FUSEDOPS_DEVICE void run_batch() {
    prefetch_ahead();
    node_loads next[lattice_batch];
    FUSEDOPS_UNROLL
    for (int i = 0; i < lattice_batch; ++i) next[i] = load(frame_ + lattice_batch + i);
    FUSEDOPS_UNROLL
    for (int i = 0; i < lattice_batch; ++i) step(loaded_[i], i + 1 == lattice_batch);
    FUSEDOPS_UNROLL
    for (int i = 0; i < lattice_batch; ++i) loaded_[i] = next[i];
  }

  /// Of beta, after the last batch: its value at the first frame.
  FUSEDOPS_DEVICE probability value() const { return value_; }

 private:
  struct node_loads {
    probability blank;  ///< or in the first lane the value itself
    probability label;
    int line;
  };

  FUSEDOPS_DEVICE bool exists(int frame) const { return static_cast<unsigned>(frame) < static_cast<unsigned>(frames_); }

  /// Off the lattice, a lane keeps its value and passes nothing on.
  FUSEDOPS_DEVICE node_loads load(int frame) {
    node_loads node{probability::one(), probability::zero(), line_};
    if (exists(frame)) {
      node.blank = blanks_[line_];
      node.label = labels_[line_];
    }
    if constexpr (IsAlpha) {
      line_ = line_ == last_line_ ? 0 : line_ + pitch_;
    } else {
      line_ = line_ == 0 ? last_line_ : line_ - pitch_;
    }
    return node;
  }

  FUSEDOPS_DEVICE void step(const node_loads& node, bool normalizes) {
    const probability left = device::shuffle(IsAlpha ? passed_ : value_, lane_ - 1);
    probability sum = IsAlpha ? value_ + left : value_ * node.blank + left * node.label;
    if (lane_ == 0) sum = node.blank;
    if (normalizes) sum = sum.normalized();
    if (lane_ != 0 && exists(frame_)) values_[node.line] = sum;
    ++frame_;
    value_ = IsAlpha ? sum * node.blank : sum;
    passed_ = sum * node.label;
  }

  /// Neighbouring lanes share a cache line, so each takes another step's.
  FUSEDOPS_DEVICE void prefetch_ahead() const {
    const index_t distance = index_t{lattice_prefetch_steps + (lane_ & (lattice_batch - 1))} * pitch_;
    const index_t line = IsAlpha ? line_ + distance : line_ - distance;
    if (line < 0 || line > last_line_ || lane_ == 0) return;
    prefetch(blanks_ + line);
    prefetch(labels_ + line);
  }

  int lane_;
  int frames_;
  int pitch_;
  int last_line_;  ///< lines are kept as offsets, in entries
  int line_ = 0;   ///< of the next load
  int frame_;      ///< of the next step
  probability* values_ = nullptr;
  const probability* blanks_ = nullptr;
  const probability* labels_ = nullptr;
  probability value_;                         ///< for alpha, times B
  probability passed_ = probability::zero();  ///< alpha times Y
  node_loads loaded_[lattice_batch];
};

struct lattice_kernel {
  static constexpr int max_threads = max_lattice_threads;
  static constexpr int min_blocks = 1;

  sample_table table;
  lattice_arrays arrays;
  float* sample_losses;

  [[nodiscard]] launch_shape shape(int wave_size) const {
    const int waves = smaller(ceil_div(table.max_positions, wave_size - 1), max_threads / wave_size);
    return {index_t{table.batch} * (arrays.alpha != nullptr ? 2 : 1), waves * wave_size};
  }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const bool is_alpha = block >= table.batch;
    const auto sample = static_cast<int>(is_alpha ? block - table.batch : block);
    const sample_span span = table[sample];
    if (span.is_bad != 0 || span.frames == 0) {
      // Without frames, the only path is the empty one.
      const float loss = span.is_bad != 0 ? not_a_number() : (span.positions == 1 ? 0 : infinity());
      if (!is_alpha && device::thread_index() == 0) sample_losses[sample] = loss;
    } else if (is_alpha) {
      walk_strips<true>(span, sample);
    } else {
      walk_strips<false>(span, sample);
    }
  }

 private:
  template <bool IsAlpha>
  FUSEDOPS_DEVICE void walk_strips(const sample_span& span, [[maybe_unused]] int sample) const {
    const int width = device::wave_size() - 1;
    const int wave = waves_in(device::thread_index());
    const int waves = waves_in(device::block_threads());
    // A wave's last lane is `width` steps behind its first, and must have stored what the next wave loads a batch
    // early.
    const int lag = ceil_div(width, lattice_batch) + 2;
    const auto batches_from = [&](int first_column) {
      return ceil_div(span.frames + smaller(width, span.positions - first_column), lattice_batch) + 1;
    };
    FUSEDOPS_NO_UNROLL
    for (int first = 0; first < span.positions; first += waves * width) {
      const int last_wave = smaller(waves, ceil_div(span.positions - first, width)) - 1;
      const int turns = last_wave * lag + batches_from(first + last_wave * width);
      const int own_batches = wave <= last_wave ? batches_from(first + wave * width) : 0;
      const int column = first + wave * width + lane_in_wave() - 1;
      lattice_walk<IsAlpha> walk(arrays, span, column, lane_in_wave());
      FUSEDOPS_NO_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        if (turn >= wave * lag && turn < wave * lag + own_batches) walk.run_batch();
        device::sync_block();
      }
      if constexpr (!IsAlpha) {
        if (column == span.positions - 1 && lane_in_wave() != 0) sample_losses[sample] = walk.value().negative_log();
      }
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
