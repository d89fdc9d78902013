// y(b, t, u) = dropout(relu(f(b, t) + g(b, u)))
//
// Only the stores reach memory, so what counts is instructions. On the element-wise skeleton, a thread has one pack of
// one position for a run of frames: it finds its sample and loads g once, and the block's other positions share its
// loads of f.
#pragma once

#include "joint_operands.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Finding its place costs a thread as much as six packs.
inline constexpr int joint_run_frames = 16;
inline constexpr int joint_loads_in_flight = 4;
/// Bounds the registers. Left to itself, nvcc saves more of them by loading only after it has drawn a mask.
inline constexpr int joint_forward_blocks = 3;

template <class T, class Y>
struct joint_forward {
  static constexpr int pack_size = pack_size_for<T, Y>();
  static constexpr int lines = 1;
  static constexpr int min_blocks = joint_forward_blocks;

  matrix_view<const T> f;
  matrix_view<const T> g;
  matrix_view<Y> y;
  sample_table table;
  int frames;  ///< `max_frames`, but at least 1
  divisor runs_per_position;
  bool relu;
  bool drops;
  dropout_mask mask;

  /// A row for each run of padded nodes. Packed rows beyond all of those are the padding of further, empty samples.
  [[nodiscard]] extents shape() const {
    const index_t samples =
        larger<index_t>(table.batch, ceil_div(index_t{table.rows}, index_t{frames} * table.max_positions));
    return {samples * ceil_div(frames, joint_run_frames) * table.max_positions, y.cols};
  }

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto at = place.at(0);
    const lattice_node first = first_of_run(static_cast<std::uint32_t>(at.count > 0 ? at.row : 0));
    const int nodes = first.is_padding() ? 0 : smaller(first.span.frames - first.frame, joint_run_frames);
    // Padding first. A misaligned store needs the whole wave, so there every lane takes every turn.
    FUSEDOPS_NO_UNROLL
    for (int i = Place::site::aligned ? nodes : 0; i < joint_run_frames; ++i) {
      const index_t row = padding_row(first, first.frame + i);
      const bool exists = i >= nodes && first.frame + i < frames && row < table.rows;
      store_pack(y, site_in_row(at, row, exists), pack<Y, pack_size>{});
    }
    write_nodes(at, first, nodes);
  }

 private:
  FUSEDOPS_DEVICE lattice_node first_of_run(std::uint32_t run) const {
    const std::uint32_t above = table.per_frame.quotient(run);
    const auto sample = static_cast<int>(runs_per_position.quotient(above));
    return {table[smaller(sample, table.batch)], sample,
            static_cast<int>(runs_per_position.remainder(above)) * joint_run_frames,
            static_cast<int>(table.per_frame.remainder(run))};
  }

  template <class Site>
  FUSEDOPS_DEVICE void write_nodes(const Site& at, const lattice_node& first, int nodes) const {
    constexpr int batch = Site::aligned ? joint_loads_in_flight : 1;
    const int read_nodes = first.span.is_bad != 0 ? 0 : nodes;
    const int pitch = table.pitch(first.span);
    // A sample that ends beyond the matrix may reach 2^32.
    auto row =
        static_cast<unsigned>(first.span.first_row) + static_cast<unsigned>(first.frame * pitch + first.position);
    pack_lines<const T, Site> from(f, at, index_t{first.sample} * table.max_frames + first.frame);
    pack_lines<Y, Site> to(y, at, row, pitch);
    const index_t g_row = index_t{first.sample} * table.max_positions + first.position;
    const auto g_pack = load_pack(g, site_in_row(at, g_row, read_nodes > 0));
    const dropout_mask own_mask = mask.with_key_read();

    FUSEDOPS_NO_UNROLL
    for (int done = 0; done < (Site::aligned ? nodes : joint_run_frames); done += batch) {
      pack<T, pack_size> f_packs[batch];
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) f_packs[i] = from.load(i, done + i < read_nodes);
      from.move_by_lines(batch);
      const floats<pack_size> g_values = read_nodes == 0 ? filled<pack_size>(not_a_number()) : to_floats(g_pack);
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) {
        floats<pack_size> values = activated_sum(to_floats(f_packs[i]), g_values);
        if (drops) values = own_mask.apply(site_in_row(at, row), values);
        to.store(0, done + i < nodes && row < static_cast<unsigned>(table.rows), values);
        to.move_by_lines(1);
        row += pitch;
      }
    }
  }

  FUSEDOPS_DEVICE floats<pack_size> activated_sum(floats<pack_size> values, const floats<pack_size>& other) const {
    FUSEDOPS_UNROLL
    for (int i = 0; i < pack_size; ++i) values[i] += other[i];
    if (!relu) return values;
    FUSEDOPS_UNROLL
    for (int i = 0; i < pack_size; ++i) values[i] = larger(values[i], 0.0F);  // keeps NaN
    return values;
  }

  /// Packed, the n-th padded node that does not exist fills the n-th row after the last sample.
  FUSEDOPS_DEVICE index_t padding_row(const lattice_node& node, int frame) const {
    const index_t padded = (index_t{node.sample} * frames + frame) * table.max_positions + node.position;
    if (!table.packed) return padded;
    const int earlier_nodes = smaller(frame + 1, node.span.frames) * node.span.positions;
    return table.spans[table.batch].first_row + (padded - node.span.first_row - earlier_nodes);
  }
};

template <class Width, class Arch, class T, class Y>
status run_joint(const basic_context<Arch>& ctx, matrix_view<const T> f, matrix_view<const T> g,
                 const transducer_layout& layout, matrix_view<Y> y, const transducer_joint_options& options) {
  if constexpr (require_support<op::transducer_joint, Arch, T, Y>()) {
    using formula_type = joint_forward<T, Y>;
    const dropout_mask mask(options.dropout);
    call op(ctx, "transducer_joint", formula_type::pack_size);
    op.writes("y", y);
    declare_layout(op, layout, "y", y.rows);
    declare_joint_sides(op, "f", f, "g", g, layout, {"y", shape_of(y)});
    mask.declare(op);
    const bool aligned = choose_aligned<Width>(op, y.cols, formula_type::pack_size);
    if (!op.ok()) return op.result();
    workspace_claims claims = op.claims();
    sample_span* spans = claim_spans(claims, layout);
    op.uses_workspace(claims.needed());

    const sample_table table = launch_sample_table(op, layout, y.rows, spans, op.uses_fault_word());
    const int frames = larger(table.max_frames, 1);
    const formula_type formula{f,
                               g,
                               y,
                               table,
                               frames,
                               divisor(ceil_div(frames, joint_run_frames)),
                               options.relu,
                               options.dropout.probability > 0,
                               mask};
    launch_elementwise<Width>(op, formula.shape(), aligned, formula);
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
