// out = softmax(q k^T) v, on the target's matrix tiles.
//
// A block has a tile of one head's queries, and walks along the keys that they see. The values of a step arrive while
// its scores are computed, and the next keys while the values are summed.
#pragma once

#include "../online_softmax.hpp"
#include "strip_products.hpp"
#include "tile_order.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Arch, class T, class Rules, int HeadSize, int ValueSize,
          class Tiling = forward_tiling<Arch, Rules, HeadSize, ValueSize>>
class attention_forward_kernel {
  using wave = strip_products<Arch, T, Tiling>;
  using layout = typename wave::layout;
  using own_queries = typename wave::template own_lines<HeadSize>;
  using key_loader = typename wave::template position_loader<HeadSize>;
  using value_loader = typename wave::template position_loader<ValueSize>;

 public:
  static constexpr int max_threads = wave::max_threads;
  static constexpr int min_blocks = 2;
  static constexpr int shared_bytes = larger(own_queries::lasting_bytes + key_loader::bytes + value_loader::bytes,
                                             wave::template passing_bytes<HeadSize, ValueSize>);
  static_assert(shared_bytes <= Arch::shared_bytes);

  explicit attention_forward_kernel(const attention_forward_problem<T, Rules>& work)
      : work_(work),
        order_(work.in.queries, work.in.heads,
               2.0 * (HeadSize + ValueSize) * work.in.keys.tokens / larger(work.in.group, 1)),
        by_group_(static_cast<std::uint32_t>(larger(work.in.group, 1))) {}

  [[nodiscard]] launch_shape shape() const { return {order_.blocks(), wave::threads, shared_bytes}; }

  FUSEDOPS_DEVICE void operator()([[maybe_unused]] index_t block) const {
    if constexpr (multiplies<Arch, T>) {
      const auto number = static_cast<std::uint32_t>(block);
      if (order_.is_idle(number)) return;
      const own_tile tile = order_.tile_of(number, work_.in.queries);
      if (tile.storage() <= 0) return;
      running_sums sums{};
      accumulate(tile, sums);
      store(order_.tile_of(kept(number), work_.in.queries), sums);
    }
  }

 private:
  struct running_sums {
    typename wave::template sums<ValueSize> values;
    online_softmax<layout, attention_inputs<T, Rules>> softmax[wave::strips];
  };

  FUSEDOPS_DEVICE void accumulate(const own_tile& tile, running_sums& sums) const {
    constexpr int width = wave::width;
    const attention_inputs<T, Rules>& in = work_.in;
    const sequence_span key_span = in.keys.span(tile.sequence);
    const position_range lines{tile.first, tile.first + wave::lines};
    const position_range steps = tiles_of<width>(in.band(tile.span.length, key_span.length).keys_of(lines));
    if (steps.begin == steps.end) return;

    const auto key_rows = [&](const heads_view<const T>& view) {
      const auto head = static_cast<int>(by_group_.quotient(static_cast<std::uint32_t>(tile.head)));
      return rows_of(view, key_span, head, in.is_aligned).from_row(steps.begin * width);
    };
    const int k_place = shared_place(0) + own_queries::lasting_bytes;
    const int v_place = k_place + key_loader::bytes;
    const own_queries queries(shared_place(0), rows_of(in.q, tile.span, tile.head, in.is_aligned).from_row(tile.first));
    key_loader keys(key_rows(in.k));
    value_loader values(key_rows(in.v));
    keys.load(k_place, key_span.length - steps.begin * width);
    FUSEDOPS_NO_UNROLL
    for (int key = steps.begin * width;; key += width) {
      wave::await_copies();
      values.start(v_place, key_span.length - key);
      auto scores = queries.products(k_place);

      // Or all that follows from these stays in registers throughout.
      const int first_line = kept(tile.first + wave::first_line(0));
      const visible_band band = in.band(tile.span.length, kept(key_span.length));
      typename wave::weights weights;
      FUSEDOPS_UNROLL
      for (int i = 0; i < wave::strips; ++i) {
        const score_strip<layout, true, width> strip{band, tile.sequence, tile.head, first_line + 16 * i, key};
        const floats<layout::lines> shrink = sums.softmax[i].absorb(in, strip, scores.of[i]);
        wave::round_strip(scores, i, weights);
        FUSEDOPS_UNROLL
        for (int j = 0; j < sums.values.count; ++j) sums.values.of[i][j] *= shrink[layout::slot(j)];
      }
      values.finish(v_place, key_span.length - key);

      wave::await_copies();
      const bool has_next = key + width < steps.end * width;
      if (has_next) keys.start(k_place, key_span.length - key - width);
      wave::template add_weighted<ValueSize>(weights, v_place, sums.values);
      if (!has_next) break;
      keys.finish(k_place, key_span.length - key - width);
    }
  }

  FUSEDOPS_DEVICE void store(const own_tile& tile, const running_sums& sums) const {
    const attention_inputs<T, Rules>& in = work_.in;
    typename wave::line_values factors;
    FUSEDOPS_UNROLL
    for (int i = 0; i < wave::strips; ++i) {
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < layout::lines; ++slot) {
        const finished_row row = sums.softmax[i].finish(in, tile.head, slot);
        factors.of[i][slot] = row.factor;
        const int query = tile.first + wave::line(i, slot);
        if (work_.lse.data != nullptr && layout::first(wave::lane()) == 0 && query < tile.span.storage) {
          work_.lse.of(tile.span.sample, tile.head, in.heads)[tile.span.start + query] =
              query < tile.span.length ? row.lse : -infinity();
        }
      }
    }
    wave::store(
        sums.values, [&](int strip, int slot) { return factors.of[strip][slot]; },
        rows_of(work_.out, tile.span, tile.head, in.is_aligned).from_row(tile.first), tile.storage());
  }

  attention_forward_problem<T, Rules> work_;
  tile_order<wave::lines, true> order_;
  divisor by_group_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
