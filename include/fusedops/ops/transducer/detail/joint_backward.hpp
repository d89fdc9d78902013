// With d = dy times the dropout's factors, and zero where the ReLU was shut:
//
//   df(b, t) = sum over u of d(b, t, u)            dg(b, u) = sum over t of d(b, t, u)
//
// dy is read once. A block has a chunk of one sample's frames and a slice of the columns, and walks the positions. A
// thread has one pack of a few frames, and keeps their df in registers. At each position the threads' shares of dg meet
// in shared memory, and leave as the chunk's partial row. A second kernel adds the chunks in order.
#pragma once

#include "joint_operands.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct joint_backward_tuning {
  static constexpr int threads = 128;
  static constexpr int blocks = 4;         ///< on a multiprocessor
  static constexpr int lanes = 8;          ///< across a slice, which is then one cache line wide
  static constexpr int thread_frames = 4;  ///< a power of two up to `lanes`
  /// How many positions ahead the cache is asked. Registers hold only one, which is too little in flight.
  static constexpr int prefetch_positions = 3;

  static constexpr int groups = threads / lanes;
  /// Writing and reading the partial rows costs 8 bytes for this many elements of dy.
  static constexpr int chunk_frames = groups * thread_frames;
};

/// [batch, chunks, max_positions] rows, padded to whole packs. Those of padding are never touched.
struct joint_partials {
  float* data;
  int chunks;
  int positions;
  index_t stride;

  FUSEDOPS_DEVICE float* row(int sample, int chunk, int position) const {
    return data + ((sample * chunks + chunk) * positions + position) * stride;
  }
};

struct joint_backward_plan {
  sample_span* spans;
  joint_partials partials{};

  joint_backward_plan(workspace_claims& claims, const transducer_layout& layout, index_t cols)
      : spans(claim_spans(claims, layout)) {
    if (!is_within_limits(layout)) return;
    partials.chunks = static_cast<int>(ceil_div(layout.max_frames, joint_backward_tuning::chunk_frames));
    partials.positions = static_cast<int>(layout.max_labels + 1);
    partials.stride = round_up(cols, 8);
    partials.data = claims.take<float>(batch_of(layout) * partials.chunks * partials.positions * partials.stride);
  }
};

template <class DY, class T, class Gradient>
struct joint_backward_operands {
  static constexpr int pack_size = pack_size_for<DY, T>();

  matrix_view<const DY> dy;
  matrix_view<const T> f;
  matrix_view<const T> g;
  matrix_view<Gradient> df;
  sample_table table;
  joint_partials partials;
  divisor chunks_per_sample;
  bool relu;
  bool drops;
  dropout_mask mask;
};

template <class Operands, bool Aligned>
struct joint_backward_kernel : joint_backward_tuning {
  static constexpr int max_threads = threads;
  static constexpr int min_blocks = Aligned ? blocks : blocks / 2;
  static constexpr int size = Operands::pack_size;
  static constexpr int slice_cols = lanes * size;
  // Each four floats of a pack have their own plane, half of the banks apart, so that no access has a conflict.
  static constexpr int plane_floats = 4 * threads + 16;
  static constexpr int stage_floats = size / 4 * plane_floats;
  static constexpr int shared_bytes = 2 * stage_floats * bytes_of<float>;

  Operands of;
  tile_grid grid;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const auto run = static_cast<std::uint32_t>(grid.row(block, 0));
    const auto sample = static_cast<int>(of.chunks_per_sample.quotient(run));
    const auto chunk = static_cast<int>(of.chunks_per_sample.remainder(run));
    const sample_span span = of.table[sample];
    const int lane = device::thread_index() & (lanes - 1);
    const int frame = chunk * chunk_frames + static_cast<int>(unsigned_thread() / lanes) * thread_frames;
    const site at = site_at<size, Aligned>(0, true, grid.col(block, lane * size), of.dy.cols, lane, lanes);

    floats<size> df[thread_frames];
    FUSEDOPS_UNROLL
    for (auto& sums : df) sums = filled<size>(span.is_bad != 0 ? not_a_number() : 0);
    if (span.is_bad == 0 && chunk * chunk_frames < span.frames) {
      walk_positions(at, {span, sample, frame, 0}, of.partials.row(sample, chunk, 0), grid.col(block, 0), df);
    }
    const pack_lines to(of.df, at, index_t{sample} * of.table.max_frames + frame);
    FUSEDOPS_UNROLL
    for (int i = 0; i < thread_frames; ++i) to.store(i, frame + i < of.table.max_frames, df[i]);
  }

 private:
  using site = pack_site<size, Aligned>;
  using dy_pack = pack<typename decltype(Operands::dy)::value_type, size>;
  using side_pack = pack<typename decltype(Operands::f)::value_type, size>;

  FUSEDOPS_DEVICE static unsigned unsigned_thread() { return static_cast<unsigned>(device::thread_index()); }

  FUSEDOPS_DEVICE void walk_positions(const site& at, const lattice_node& first, float* partial_row, index_t first_col,
                                      floats<size> (&df)[thread_frames]) const {
    const sample_span& span = first.span;
    const int frames = kept(span.frames - first.frame);
    const int pitch = of.table.pitch(span);
    auto row = static_cast<unsigned>(span.first_row + smaller(first.frame, span.frames) * pitch);
    pack_lines dy_lines(of.dy, at, row, pitch);
    pack_lines g_line(of.g, at, index_t{first.sample} * of.table.max_positions);
    // The lanes of a slice share a cache line, so each asks for another frame's.
    const int asked = device::thread_index() & (thread_frames - 1);
    const index_t ahead = kept((asked * index_t{pitch} + prefetch_positions) * of.dy.stride);
    const int asked_positions = kept(at.count > 0 && asked < frames ? span.positions - prefetch_positions : 0);

    side_pack f[thread_frames];
    const pack_lines f_lines(of.f, at, index_t{first.sample} * of.table.max_frames + first.frame);
    FUSEDOPS_UNROLL
    for (int i = 0; i < thread_frames; ++i) f[i] = f_lines.load(i, of.relu && i < frames);
    const dropout_mask mask = of.mask.with_key_read();

    // A turn starts the loads of its position, and adds up the shares of the one before while they are on their way.
    FUSEDOPS_NO_UNROLL
    for (int position = 0;; ++position, ++row) {
      const bool exists = position < span.positions;
      dy_pack dy[thread_frames];
      FUSEDOPS_UNROLL
      for (int i = 0; i < thread_frames; ++i) dy[i] = dy_lines.load(i, exists && i < frames);
      const side_pack g = g_line.load(0, of.relu && exists);
      if (position < asked_positions) prefetch(dy_lines.address(0) + ahead);
      dy_lines.move_by(of.dy.stride);
      g_line.move_by(of.g.stride);
      if (position > 0) {
        device::sync_block();
        add_shares(position - 1, partial_row, first_col);
        partial_row += of.partials.stride;
      }
      if (!exists) return;

      floats<size> dg{};
      FUSEDOPS_UNROLL
      for (int i = 0; i < thread_frames; ++i) {
        floats<size> d = to_floats(dy[i]);
        if (of.drops) d = mask.apply(site_in_row(at, row + static_cast<unsigned>(i) * pitch), d);
        if (of.relu) d = gated(d, f[i], g);
        FUSEDOPS_UNROLL
        for (int j = 0; j < size; ++j) {
          df[i][j] += d[j];
          dg[j] = i == 0 ? d[j] : dg[j] + d[j];
        }
      }
      leave_share(position, dg);
    }
  }

  /// f + g <= 0 without the sum. Unpacking f once would take more registers than there are.
  FUSEDOPS_DEVICE static floats<size> gated(floats<size> d, side_pack& f, const side_pack& g) {
    FUSEDOPS_UNROLL
    for (auto& word : f.word) word = kept(word);
    const floats<size> left = to_floats(f);
    const floats<size> right = to_floats(g);
    FUSEDOPS_UNROLL
    for (int j = 0; j < size; ++j) d[j] = left[j] <= -right[j] ? 0 : d[j];
    return d;
  }

  /// Positions alternate between two stages, so that each needs only one barrier.
  FUSEDOPS_DEVICE static float* stage_of(int position) {
    return device::shared<float>((position & 1) * stage_floats * bytes_of<float>, stage_floats);
  }

  FUSEDOPS_DEVICE static void leave_share(int position, const floats<size>& dg) {
    const pack<float, size> all = to_pack<float>(dg);
    FUSEDOPS_UNROLL
    for (int first = 0; first < size; first += 4) {
      const int place = first / 4 * plane_floats + 4 * device::thread_index();
      store_words(stage_of(position) + place, words_from<4>(all, first));
    }
  }

  /// It takes a thread for each column, so the waves take turns.
  FUSEDOPS_DEVICE void add_shares(int position, float* partial_row, index_t first_col) const {
    const unsigned col = unsigned_thread() % slice_cols;
    const bool has_turn = unsigned_thread() / slice_cols == static_cast<unsigned>(position) % (threads / slice_cols);
    if (!has_turn || first_col + col >= of.partials.stride) return;
    const float* shares = stage_of(position) + (col % size / 4 * plane_floats + col / size * 4 + col % 4);
    float sum = *shares;
    FUSEDOPS_UNROLL
    for (int place = 4 * lanes; place < 4 * threads; place += 4 * lanes) sum += shares[place];
    partial_row[first_col + col] = sum;
  }
};

/// dg, on the element-wise skeleton.
template <int Size, class Gradient>
struct joint_chunk_sums {
  static constexpr int pack_size = Size;
  static constexpr int lines = 1;
  static constexpr int min_blocks = 4;  // left to itself, nvcc spills for sm_120

  sample_table table;
  joint_partials partials;
  matrix_view<Gradient> dg;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto at = place.at(0);
    const auto row = static_cast<std::uint32_t>(at.count > 0 ? at.row : 0);
    const auto sample = static_cast<int>(table.per_frame.quotient(row));
    const auto position = static_cast<int>(table.per_frame.remainder(row));
    const sample_span span = table[sample];
    const bool is_node = at.count > 0 && span.is_bad == 0 && position < span.positions;
    const int chunks = is_node ? ceil_div(span.frames, joint_backward_tuning::chunk_frames) : 0;
    floats<Size> sums = filled<Size>(span.is_bad != 0 ? not_a_number() : 0);
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const floats<Size> terms =
          to_floats(load_aligned<pack<float, Size>>(partials.row(sample, chunk, position) + at.col));
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) sums[i] += terms[i];
    }
    store_pack(dg, at, to_pack<Gradient>(sums));
  }
};

template <class Width, class Operands, class Arch>
void launch_joint_backward(call<Arch>& op, bool aligned, const Operands& of) {
  with_kernel_kind<Width, Width::cols % Operands::pack_size == 0 ? 1 : 0, 2>(aligned ? 1 : 0, [&](auto is_aligned) {
    using kernel = joint_backward_kernel<Operands, decltype(is_aligned)::value == 1>;
    const extents chunks{index_t{of.table.batch} * of.partials.chunks, of.dy.cols};
    for_each_grid(op, chunks, 1, kernel::slice_cols, [&](index_t blocks, const tile_grid& grid) {
      const launch_shape shape{blocks, kernel::threads, kernel::shared_bytes};
      const kernel own{{}, of, grid};
      op.launch(shape, own);
    });
  });
}

template <class Width, class Arch, class DY, class T, class Gradient>
status run_joint_backward(const basic_context<Arch>& ctx, matrix_view<const DY> dy, matrix_view<const T> f,
                          matrix_view<const T> g, const transducer_layout& layout, matrix_view<Gradient> df,
                          matrix_view<Gradient> dg, const transducer_joint_options& options) {
  if constexpr (require_support<op::transducer_joint, Arch, DY, T, Gradient>()) {
    using operands_type = joint_backward_operands<DY, T, Gradient>;
    constexpr int pack_size = operands_type::pack_size;
    const dropout_mask mask(options.dropout);
    const joint_nodes nodes{"dy", shape_of(dy)};
    call op(ctx, "transducer_joint_backward", pack_size);
    operand_access::gathers(op, "dy", dy);
    declare_layout(op, layout, "dy", dy.rows);
    if (options.relu) declare_joint_sides(op, "f", f, "g", g, layout, nodes);
    declare_joint_sides(op, "df", df, "dg", dg, layout, nodes);
    mask.declare(op);
    const bool aligned = choose_aligned<Width>(op, dy.cols, pack_size);
    if (!op.ok()) return op.result();
    workspace_claims claims = op.claims();
    const joint_backward_plan plan(claims, layout, dy.cols);
    op.uses_workspace(claims.needed());

    const sample_table table = launch_sample_table(op, layout, dy.rows, plan.spans, op.uses_fault_word());
    const operands_type of{dy,
                           options.relu ? f : matrix_view<const T>{},
                           options.relu ? g : matrix_view<const T>{},
                           df,
                           table,
                           plan.partials,
                           divisor(larger(plan.partials.chunks, 1)),
                           options.relu,
                           options.dropout.probability > 0,
                           mask};
    launch_joint_backward<Width>(op, aligned, of);
    const joint_chunk_sums<pack_size, Gradient> sums{table, plan.partials, dg};
    launch_elementwise<Width>(op, shape_of(dg), aligned, sums);
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
