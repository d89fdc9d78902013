// The gradient of an additive bias. A block owns a tile of it, and adds up the samples and heads that share that tile.
#pragma once

#include "query_terms.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Arch, class T, class Rules, int HeadSize, int ValueSize>
class attention_bias_gradient_kernel {
  using wave = strip_products<Arch, T, bias_gradient_tiling<Arch>>;
  using own_queries = typename wave::template own_lines<HeadSize>;
  using own_d_out = typename wave::template own_lines<ValueSize>;
  using key_loader = typename wave::template position_loader<HeadSize>;
  using value_loader = typename wave::template position_loader<ValueSize>;
  static constexpr int keys_offset = own_queries::lasting_bytes + own_d_out::lasting_bytes;

 public:
  static constexpr int max_threads = wave::max_threads;
  static constexpr int min_blocks = 2;
  static constexpr int shared_bytes =
      larger(keys_offset + key_loader::bytes + value_loader::bytes, wave::template passing_bytes<HeadSize, ValueSize>);
  static_assert(shared_bytes <= Arch::shared_bytes);

  explicit attention_bias_gradient_kernel(const attention_backward_problem<T, Rules>& work) : work_(work) {}

  [[nodiscard]] launch_shape shape() const {
    const head_extents& extents = gradient().shape;
    return {extents.batch * extents.heads * query_tiles() * key_tiles(), wave::threads, shared_bytes};
  }

  FUSEDOPS_DEVICE void operator()([[maybe_unused]] index_t block) const {
    if constexpr (multiplies<Arch, T>) {
      const auto take = [&](index_t count) {
        const index_t all = block;
        block /= count;
        return static_cast<int>(all - block * count);
      };
      const head_extents& extents = gradient().shape;
      const int first_key = take(key_tiles()) * wave::width;
      const int first_query = take(query_tiles()) * wave::lines;
      const int own_head = take(extents.heads);
      const auto own_sample = static_cast<int>(block);
      const int sample_end = extents.batch == 1 ? work_.in.queries.sequences : own_sample + 1;
      const int head_end = extents.heads == 1 ? work_.in.heads : own_head + 1;

      tile_sums sums{};
      FUSEDOPS_NO_UNROLL
      for (int sample = own_sample; sample < sample_end; ++sample) {
        FUSEDOPS_NO_UNROLL
        for (int head = own_head; head < head_end; ++head) add(sample, head, first_query, first_key, sums);
      }
      const strip_type strip{{}, own_sample, own_head, first_query + wave::first_line(0), first_key};
      using bias_type = typename std::decay_t<decltype(gradient())>::value_type;
      FUSEDOPS_UNROLL
      for (int i = 0; i < strip_type::count; ++i) {
        if (strip.query(i) < work_.in.queries.tokens && strip.key(i) < work_.in.keys.tokens)
          gradient().at(own_sample, strip.query(i), own_head)[strip.key(i)] = static_cast<bias_type>(sums.of[0][i]);
      }
    }
  }

 private:
  using tile_sums = typename wave::template sums<wave::width>;
  using strip_type = score_strip<typename wave::layout, true, wave::width>;

  FUSEDOPS_HOST_DEVICE const auto& gradient() const { return find_rule<is_bias>(work_.in.rules).gradient; }
  FUSEDOPS_HOST_DEVICE int query_tiles() const { return ceil_div(work_.in.queries.tokens, wave::lines); }
  FUSEDOPS_HOST_DEVICE int key_tiles() const { return ceil_div(work_.in.keys.tokens, wave::width); }

  FUSEDOPS_DEVICE void add(int sample, int head, int first_query, int first_key, tile_sums& sums) const {
    const attention_inputs<T, Rules>& in = work_.in;
    const sequence_span query_span = in.queries.span(sample);
    const sequence_span key_span = in.keys.span(sample);
    const visible_band band = in.band(query_span.length, key_span.length);
    const position_range seen = band.keys_of({first_query, first_query + wave::lines});
    if (larger(seen.begin, first_key) >= smaller(seen.end, first_key + wave::width)) return;

    const auto query_rows = [&](const heads_view<const T>& view) {
      return rows_of(view, query_span, head, in.is_aligned).from_row(first_query);
    };
    const auto key_rows = [&](const heads_view<const T>& view) {
      return rows_of(view, key_span, head / in.group, in.is_aligned).from_row(first_key);
    };
    device::sync_block();  // the head before is no longer read
    const int k_place = shared_place(0) + keys_offset;
    const int v_place = k_place + key_loader::bytes;
    const own_queries queries(shared_place(0), query_rows(in.q));
    const own_d_out dout(shared_place(0) + own_queries::lasting_bytes, query_rows(work_.dout));
    key_loader(key_rows(in.k)).load(k_place, band.keys - first_key);
    value_loader(key_rows(in.v)).load(v_place, band.keys - first_key);
    const line_terms<wave> terms(work_, query_span, head, first_query);
    wave::await_copies();
    auto scores = queries.products(k_place);
    auto d_scores = dout.products(v_place);

    // Or the compiler works out every score's site before the first head, and keeps them all.
    const strip_type strip{band, sample, head, kept(first_query + wave::first_line(0)), kept(first_key)};
    to_score_gradients<true>(
        in, strip, scores.of[0], d_scores.of[0], [&](int i) { return terms.offset(0, i); },
        [&](int i) { return terms.delta(0, i); });
    FUSEDOPS_UNROLL
    for (int i = 0; i < strip_type::count; ++i) sums.of[0][i] += d_scores.of[0][i];
  }

  attention_backward_problem<T, Rules> work_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
