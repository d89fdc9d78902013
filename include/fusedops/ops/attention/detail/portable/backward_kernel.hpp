// dq = dS k, or dk = dS^T q and dv = P^T dout, on the target's matrix tiles.
//
// A block owns a tile of one side, and walks along the other. Both sides have a *head* tensor (q, k), whose product is
// the scores, and a *value* tensor (dout, v), whose product is the gradient of the probabilities. So one kernel serves
// both. Each computes the scores for itself, which costs seven products for five, but no block waits for another.
#pragma once

#include "query_terms.hpp"
#include "tile_order.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Arch, class T, class Rules, int HeadSize, int ValueSize, bool OfQueries,
          class Tiling = backward_tiling<Arch, Rules, HeadSize, ValueSize, OfQueries>>
class attention_backward_kernel {
  using problem = attention_backward_problem<T, Rules>;
  using wave = strip_products<Arch, T, Tiling>;
  using own_heads = typename wave::template own_lines<HeadSize>;
  using own_values = typename wave::template own_lines<ValueSize>;
  using head_stage = typename wave::template position_loader<HeadSize>;
  using value_stage = typename wave::template position_loader<ValueSize>;
  static constexpr int stages_offset = own_heads::lasting_bytes + own_values::lasting_bytes;
  static constexpr int stage_bytes = head_stage::bytes + value_stage::bytes;

 public:
  static constexpr int max_threads = wave::max_threads;
  static constexpr int min_blocks = 2;
  static constexpr int shared_bytes =
      larger(stages_offset + Tiling::stages * stage_bytes, wave::template passing_bytes<HeadSize, ValueSize>);
  static_assert(shared_bytes <= Arch::shared_bytes);

  explicit attention_backward_kernel(const problem& work)
      : work_(work),
        order_(OfQueries ? work.in.queries : work.in.keys,
               parts * static_cast<int>((OfQueries ? work.in.q : work.in.k).shape.heads),
               2.0 * (HeadSize + ValueSize) / parts *
                   (OfQueries ? 1.0 * work.in.keys.tokens / larger(work.in.group, 1)
                              : 1.0 * work.in.queries.tokens * work.in.group)) {}

  [[nodiscard]] launch_shape shape() const { return {order_.blocks(), wave::threads, shared_bytes}; }

  FUSEDOPS_DEVICE void operator()([[maybe_unused]] index_t block) const {
    if constexpr (multiplies<Arch, T>) {
      const auto number = static_cast<std::uint32_t>(block);
      if (order_.is_idle(number)) return;
      const own_tile tile = order_.tile_of(number, own_axis());
      if (tile.storage() <= 0) return;
      gradients sums{};
      accumulate(tile, sums);
      const own_tile stored = order_.tile_of(kept(number), own_axis());
      store<head_cols>(stored, sums.of_heads, work_.in.scale, OfQueries ? work_.dq : work_.dk);
      if constexpr (!OfQueries) store<value_cols>(stored, sums.of_values, dropout_factor(work_.in.rules), work_.dv);
    }
  }

 private:
  static constexpr int width = wave::width;
  static constexpr int parts = Tiling::column_parts;
  static constexpr int head_cols = HeadSize / parts;
  static constexpr int value_cols = ValueSize / parts;
  using strip_type = score_strip<typename wave::layout, OfQueries, width>;
  using staged_terms = position_terms<wave, HeadSize, Arch::async_copy>;

  struct gradients {
    typename wave::template sums<head_cols> of_heads;
    typename wave::template sums<value_cols> of_values;  ///< only the keys use them
  };

  /// Brings the other side's rows, a step at a time.
  struct step_loader {
    head_stage heads;
    value_stage values;
    staged_terms terms;

    FUSEDOPS_DEVICE void start(int place, int rows) {
      heads.start(place, rows);
      values.start(place + head_stage::bytes, rows);
      if constexpr (!OfQueries) terms.start(place);
    }

    FUSEDOPS_DEVICE void finish(int place, int rows) {
      heads.finish(place, rows);
      values.finish(place + head_stage::bytes, rows);
      if constexpr (!OfQueries) terms.finish(place);
    }
  };

  /// What stays the same for all steps.
  struct own_side {
    own_heads heads;
    own_values values;
    line_terms<wave> terms;
    int part;
  };

  FUSEDOPS_DEVICE const sequence_axis& own_axis() const { return OfQueries ? work_.in.queries : work_.in.keys; }

  /// The order counts each part of a head as a head.
  FUSEDOPS_DEVICE static int head_of(const own_tile& tile) { return tile.head / parts; }
  FUSEDOPS_DEVICE static int part_of(const own_tile& tile) { return tile.head % parts; }

  FUSEDOPS_DEVICE void accumulate(const own_tile& tile, gradients& sums) const {
    const attention_inputs<T, Rules>& in = work_.in;
    const sequence_span other = (OfQueries ? in.keys : in.queries).span(tile.sequence);
    const visible_band band =
        OfQueries ? in.band(tile.span.length, other.length) : in.band(other.length, tile.span.length);
    const position_range lines{tile.first, tile.first + wave::lines};
    const position_range steps = tiles_of<width>(OfQueries ? band.keys_of(lines) : band.queries_of(lines));
    if (steps.begin == steps.end || in.group == 0) return;

    const auto own_rows = [&](const heads_view<const T>& view) {
      return rows_of(view, tile.span, head_of(tile), in.is_aligned).from_row(tile.first);
    };
    const own_side own{{shared_place(0), own_rows(OfQueries ? in.q : in.k)},
                       {shared_place(0) + own_heads::lasting_bytes, own_rows(OfQueries ? work_.dout : in.v)},
                       OfQueries ? line_terms<wave>(work_, tile.span, head_of(tile), tile.first) : line_terms<wave>{},
                       part_of(tile)};
    const int head = OfQueries ? head_of(tile) / in.group : head_of(tile) * in.group;
    const int first = steps.begin * width;
    const int end = steps.end * width;
    const auto rows = [&](const heads_view<const T>& view) {
      return rows_of(view, other, head, in.is_aligned).from_row(first);
    };
    step_loader loader{head_stage(rows(OfQueries ? in.k : in.q)), value_stage(rows(OfQueries ? in.v : work_.dout)),
                       OfQueries ? staged_terms{} : staged_terms(work_, other, head, first)};
    FUSEDOPS_NO_UNROLL
    for (int member = 0;; ++member) {
      walk({band, tile.sequence, OfQueries ? head_of(tile) : head + member, tile.first + wave::first_line(0), first},
           end, own, loader, sums);
      if (OfQueries || member + 1 == in.group) return;
      const int walked = kept(end) - first;
      loader.heads.rewind(walked, in.q.strides.head);
      loader.values.rewind(walked, work_.dout.strides.head);
      loader.terms.rewind(walked, work_.offsets.stride);
      device::sync_block();
    }
  }

  FUSEDOPS_DEVICE void walk(strip_type strip, int end, const own_side& own, step_loader& loader,
                            gradients& sums) const {
    constexpr bool loads_ahead = Tiling::stages == 2 || !Arch::async_copy;
    const int length = OfQueries ? strip.band.keys : strip.band.queries;
    const int stages_place = shared_place(0) + stages_offset;
    loader.start(stages_place, length - strip.first_position);
    loader.finish(stages_place, length - strip.first_position);
    FUSEDOPS_NO_UNROLL
    for (int stage = 0;; strip.first_position += width) {
      const int next_stage = (Tiling::stages - 1) * stage_bytes - stage;
      const int next = strip.first_position + width;
      const bool has_next = next < end;
      wave::await_copies();
      if (loads_ahead && has_next) loader.start(stages_place + next_stage, length - next);
      add_step(strip, own, stages_place + stage, sums);
      if (!has_next) return;
      if (Tiling::stages == 1) device::sync_block();
      if (!loads_ahead) loader.start(stages_place + next_stage, length - next);
      loader.finish(stages_place + next_stage, length - next);
      stage = next_stage;
    }
  }

  FUSEDOPS_DEVICE void add_step(strip_type strip, const own_side& own, int place, gradients& sums) const {
    auto scores = own.heads.products(place);
    auto d_scores = own.values.products(place + head_stage::bytes);
    strip.first_line = kept(strip.first_line);  // or each line's bounds stay in registers
    typename wave::weights probabilities;
    typename wave::weights d_products;
    FUSEDOPS_UNROLL
    for (int i = 0; i < wave::strips; ++i, strip.first_line += 16) {
      to_score_gradients(
          work_.in, strip, scores.of[i], d_scores.of[i],
          [&](int j) { return OfQueries ? own.terms.offset(i, j) : staged_terms::offset(place, j); },
          [&](int j) { return OfQueries ? own.terms.delta(i, j) : staged_terms::delta(place, j); });
      if constexpr (!OfQueries) wave::round_strip(scores, i, probabilities);
      wave::round_strip(d_scores, i, d_products);
    }
    if constexpr (!OfQueries) {
      wave::template add_weighted<ValueSize>(probabilities, place + head_stage::bytes + 2 * own.part * value_cols,
                                             sums.of_values);
    }
    wave::template add_weighted<HeadSize>(d_products, place + 2 * own.part * head_cols, sums.of_heads);
  }

  template <int Cols>
  FUSEDOPS_DEVICE void store(const own_tile& tile, const typename wave::template sums<Cols>& sums, float factor,
                             const heads_view<T>& view) const {
    head_rows<T> rows = rows_of(view, tile.span, head_of(tile), work_.in.is_aligned).from_row(tile.first);
    rows.first += part_of(tile) * Cols;
    rows.cols -= part_of(tile) * Cols;
    wave::store(sums, [&](int /*strip*/, int /*slot*/) { return factor; }, rows, tile.storage());
  }

  problem work_;
  tile_order<wave::lines, OfQueries> order_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
