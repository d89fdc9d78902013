// Turns the caller's lengths into a table that can be trusted, and finds a row's node in it.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/realign.hpp"
#include "../arguments.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Rows are 32-bit, and so is the sum of a frame and a position.
inline constexpr index_t max_transducer_rows = INT32_MAX;
inline constexpr index_t max_transducer_length = index_t{1} << 30;

/// A bad sample still has the rows that become NaN. They may reach beyond the matrix.
struct sample_span {
  int first_row;
  int frames;
  int positions;  ///< one more than its labels
  int is_bad;
};

struct lattice_node {
  sample_span span;
  int sample;
  int frame;
  int position;

  FUSEDOPS_DEVICE bool is_padding() const { return frame >= span.frames || position >= span.positions; }
  FUSEDOPS_DEVICE bool is_valid() const { return !is_padding() && span.is_bad == 0; }
  FUSEDOPS_DEVICE bool has_label() const { return position + 1 < span.positions; }
};

struct sample_table {
  sample_span* spans;  ///< and after the last sample's an empty one, which starts where that ends
  int batch;
  int max_frames;
  int max_positions;
  int rows;
  bool packed;
  divisor per_sample;
  divisor per_frame;

  FUSEDOPS_DEVICE sample_span operator[](int sample) const {
    return bit_cast<sample_span>(load_words<4>(spans + sample));
  }

  /// The rows from one frame to the next.
  FUSEDOPS_DEVICE int pitch(const sample_span& span) const { return packed ? span.positions : max_positions; }

  /// A row beyond the matrix is padding.
  FUSEDOPS_DEVICE lattice_node node_at(index_t any_row) const {
    const auto row = static_cast<int>(smaller<index_t>(any_row, rows));
    const int sample = packed ? search(row) : static_cast<int>(per_sample.quotient(row));
    const sample_span span = (*this)[sample];
    const auto within = static_cast<unsigned>(row - span.first_row);
    const auto frame =
        static_cast<int>(packed ? within / static_cast<unsigned>(span.positions) : per_frame.quotient(within));
    return {span, sample, frame, static_cast<int>(within) - frame * pitch(span)};
  }

 private:
  /// The last sample that does not start after the row.
  FUSEDOPS_DEVICE int search(int row) const {
    int first = 0;
    FUSEDOPS_NO_UNROLL
    for (int count = batch + 1; count > 1; count -= count >> 1) {
      if (spans[first + (count >> 1)].first_row <= row) first += count >> 1;
    }
    return first;
  }
};

/// One wave. A lane has a sample, and a prefix sum places it.
struct sample_table_kernel {
  static constexpr int max_threads = 64;

  length_vector frame_lengths;
  length_vector label_lengths;
  sample_table table;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    const int lane = device::thread_index();
    int earlier_rows = 0;
    FUSEDOPS_NO_UNROLL
    for (int first = 0; first <= table.batch; first += device::wave_size()) {
      const int sample = first + lane;
      sample_span span{0, 0, 1, 0};
      if (sample < table.batch) span = checked_lengths(sample);
      const int own_rows =
          sample < table.batch && !table.packed ? table.max_frames * table.max_positions : span.frames * span.positions;
      const int end = earlier_rows + sum_up_to(lane, own_rows);
      earlier_rows = device::shuffle(end, device::wave_size() - 1);
      span.first_row = smaller(end - own_rows, table.rows);
      if (sample < table.batch && end > table.rows) span.is_bad = 1;
      if (sample <= table.batch) store_words(table.spans + sample, bit_cast<words<4>>(span));
      if (span.is_bad != 0 && fault_word != nullptr) atomic_or(fault_word, fault::sequence_out_of_range);
    }
  }

 private:
  FUSEDOPS_DEVICE static index_t length_of(const length_vector& lengths, int sample) {
    return widths::of(lengths).wide.data != nullptr ? widths::of(lengths).wide.data[sample]
                                                    : widths::of(lengths).narrow.data[sample];
  }

  FUSEDOPS_DEVICE sample_span checked_lengths(int sample) const {
    const index_t given_frames = length_of(frame_lengths, sample);
    const index_t given_labels = length_of(label_lengths, sample);
    const auto frames = static_cast<int>(clamped<index_t>(given_frames, 0, table.max_frames));
    const auto labels = static_cast<int>(clamped<index_t>(given_labels, 0, table.max_positions - 1));
    if (frames == given_frames && labels == given_labels) return {0, frames, labels + 1, 0};
    return {0, table.packed ? frames : table.max_frames, table.packed ? labels + 1 : table.max_positions, 1};
  }

  FUSEDOPS_DEVICE static int sum_up_to(int lane, int sum) {
    FUSEDOPS_NO_UNROLL
    for (int distance = 1; distance < device::wave_size(); distance *= 2) {
      const int earlier = device::shuffle(sum, lane - distance);
      if (lane >= distance) sum += earlier;
    }
    return sum;
  }
};

inline index_t samples_in(const length_vector& lengths) {
  return widths::of(lengths).narrow.size + widths::of(lengths).wide.size;
}
inline index_t batch_of(const transducer_layout& layout) { return samples_in(layout.frame_lengths); }

inline bool is_within_limits(const transducer_layout& layout) {
  const auto fits = [](index_t length) { return length >= 0 && length <= max_transducer_length; };
  return fits(batch_of(layout)) && fits(layout.max_frames) && fits(layout.max_labels) &&
         larger<index_t>(layout.max_frames, 1) * (layout.max_labels + 1) <=
             max_transducer_rows / larger<index_t>(batch_of(layout), 1);
}

/// `nodes` names the matrix that has a row for each. After it succeeds, products of the layout's extents fit an int.
inline void declare_layout(call_checks& op, const transducer_layout& layout, const char* nodes, index_t rows) {
  const index_t batch = batch_of(layout);
  op.same_length("label_lengths", samples_in(layout.label_lengths), "frame_lengths", batch, "elements");
  op.reads_elements("frame_lengths", widths::of(layout.frame_lengths).narrow);
  op.reads_elements("frame_lengths", widths::of(layout.frame_lengths).wide);
  op.reads_elements("label_lengths", widths::of(layout.label_lengths).narrow);
  op.reads_elements("label_lengths", widths::of(layout.label_lengths).wide);
  op.require(is_within_limits(layout),
             "the batch is %lld, max_frames %lld and max_labels %lld; each must be in [0, 2^30], and batch x "
             "max_frames x (max_labels + 1) below 2^31",
             batch, layout.max_frames, layout.max_labels);
  if (!op.ok()) return;
  op.require(rows <= max_transducer_rows, "%s has %lld rows, the limit is %lld", nodes, rows, max_transducer_rows);
  const index_t padded_rows = batch * layout.max_frames * (layout.max_labels + 1);
  op.require(layout.packed || rows == padded_rows,
             "%s has %lld rows, but padded it must have batch x max_frames x (max_labels + 1) = %lld x %lld x %lld = "
             "%lld",
             nodes, rows, batch, layout.max_frames, layout.max_labels + 1, padded_rows);
}

inline sample_span* claim_spans(workspace_claims& claims, const transducer_layout& layout) {
  return claims.take<sample_span>(batch_of(layout) + 1);
}

/// The workspace of a call that needs only the table.
inline std::size_t sample_table_bytes(const transducer_layout& layout) {
  workspace_claims claims;
  claim_spans(claims, layout);
  return claims.needed();
}

/// The first launch of every call, whose checks must have passed.
template <class Arch>
sample_table launch_sample_table(call<Arch>& op, const transducer_layout& layout, index_t rows, sample_span* spans,
                                 std::uint32_t* fault_word) {
  const auto frames = static_cast<int>(layout.max_frames);
  const auto positions = static_cast<int>(layout.max_labels + 1);
  const sample_table table{spans,
                           static_cast<int>(batch_of(layout)),
                           frames,
                           positions,
                           static_cast<int>(rows),
                           layout.packed,
                           divisor(larger(frames, 1) * positions),
                           divisor(positions)};
  const launch_shape one_wave{1, op.facts().wave_size};
  const sample_table_kernel kernel{layout.frame_lengths, layout.label_lengths, table, fault_word};
  op.launch(one_wave, kernel);
  return table;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
