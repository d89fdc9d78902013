// permuted[row(t, j)] = x[t], times weights[t, j] if `Weighted`; zero in the rows after the last group.
//
// A plain matrix is written token by token, so that each token is read once. Any other output may need neighbouring
// rows together, and is written in its own order, from a source that looks each row's token up. That reads a token k
// times, and so runs in bands of columns that stay in the cache.
#pragma once

#include "../../quantize/detail/calls.hpp"
#include "token_parts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <int Size>
FUSEDOPS_DEVICE floats<Size> times(float weight, floats<Size> values) {
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) values[i] *= weight;
  return values;
}

/// The copies are k times the size of the tokens, and stay out of the cache's way.
template <class T, int Size, bool Aligned>
FUSEDOPS_DEVICE void store_copy(const matrix_view<T>& view, const pack_site<Size, Aligned>& at,
                                const pack<T, Size>& stored) {
  if constexpr (Aligned) {
    if (at.count > 0)
      store_streaming(view.data + at.row * view.stride + at.col, words_from<pack<T, Size>::word_count>(stored, 0));
  } else {
    store_pack(view, at, stored);
  }
}

/// A token's threads also look at k consecutive permuted rows, and clear those without a choice.
template <class X, class T, bool Weighted>
struct copy_tokens {
  static constexpr int pack_size = pack_size_for<X, T>();
  static constexpr int lines = 1;
  // Without weights there are instructions to spare, and memory is 3% faster with one pack for each thread.
  static constexpr bool splits_rows = Weighted;

  matrix_view<const X> x;
  map_reader map;
  matrix_view<T> permuted;
  row_halves halves;
  index_t tokens_ahead;  ///< of the one to prefetch

  [[nodiscard]] extents shape() const { return {larger(x.rows, ceil_div(permuted.rows, map.k())), halves.middle}; }

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    constexpr int parts = splits_rows ? row_halves::parts<typename Place::site> : 1;
    constexpr int batch = Place::site::aligned ? 2 : 1;
    const auto at = place.at(0);
    const bool is_token = at.count > 0 && at.row < x.rows;
    pack<X, pack_size> packs[parts];
    FUSEDOPS_UNROLL
    for (int i = 0; i < parts; ++i) packs[i] = load_pack(x, in_row(halves.part(at, i), at.row, is_token));
    const bool prefetches = at.count > 0 && at.row + tokens_ahead < x.rows && at.col % (128 / bytes_of<X>) == 0;
    FUSEDOPS_UNROLL
    for (int i = 0; i < parts; ++i) {
      const auto own = halves.part(at, i);
      if (prefetches && own.count > 0) prefetch(x.data + (at.row + tokens_ahead) * x.stride + own.col);
    }
    const index_t first_watched = at.row * map.k();
    const index_t end_watched = at.count > 0 ? smaller(first_watched + map.k(), permuted.rows) : 0;
    const int last_watched = first_watched < end_watched ? map.choices.data[end_watched - 1] : 0;

    token_choices choices(map, at.row, is_token);
    auto own = choices.load<batch>(0);
    FUSEDOPS_NO_UNROLL
    for (int first = 0; first < map.k(); first += batch) {
      const auto next = choices.load<batch>(first + batch);
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch * parts; ++i) {
        const int row = own.rows[i / parts];
        const floats<pack_size> values = to_floats(packs[i % parts]);
        store_copy(permuted, in_row(halves.part(at, i % parts), row, map.is_row(row)),
                   to_pack<T>(Weighted ? times(own.weights[i / parts], values) : values));
      }
      own = next;
    }
    if (choices.has_bad_row(map) && at.col == 0) report_bad_index(map.fault_word);

    // Rows without a choice come last. A misaligned store needs the whole wave.
    if (Place::site::aligned && last_watched >= 0) return;
    FUSEDOPS_NO_UNROLL
    for (index_t row = first_watched; row < first_watched + map.k(); ++row) {
      const bool is_unused = last_watched < 0 && row < end_watched && map.choices.data[row] < 0;
      FUSEDOPS_UNROLL
      for (int i = 0; i < parts; ++i)
        store_pack(permuted, in_row(halves.part(at, i), row, is_unused), pack<T, pack_size>{});
    }
  }
};

template <class X, bool Weighted>
struct permuted_source {
  using value_type = std::conditional_t<Weighted, float, X>;
  static constexpr output_needs needs{output_needs::column_bands};
  static constexpr int pack_size = pack_size_for<X>();
  static constexpr int lines = 4;

  matrix_view<const X> x;
  map_reader map;
  divisor per_token;
  int band_cols;

  template <int Size>
  struct looked_up {
    pack<X, Size> values;
    float weight;
    int choice;
  };

  FUSEDOPS_HOST_DEVICE extents shape() const { return {map.choices.size, x.cols}; }

  template <class Site>
  FUSEDOPS_DEVICE looked_up<Site::size> load(const Site& at) const {
    const int choice = at.count > 0 ? map.choices.data[at.row] : nowhere;
    const bool exists = map.is_choice(choice);
    const std::uint32_t token = per_token.quotient(static_cast<std::uint32_t>(choice));
    const auto j = static_cast<int>(per_token.remainder(static_cast<std::uint32_t>(choice)));
    return {load_pack(x, in_row(at, token, exists)), Weighted && exists ? map.weight(token, j) : 0, choice};
  }

  template <class Site>
  FUSEDOPS_DEVICE pack<value_type, Site::size> finish(const Site& at, const looked_up<Site::size>& row) const {
    if (at.col == 0 && row.choice != nowhere && !map.is_choice(row.choice)) report_bad_index(map.fault_word);
    if constexpr (Weighted) {
      return computed_pack(at, times(row.weight, to_floats(row.values)));
    } else {
      return row.values;
    }
  }
};

/// As wide as leaves most of the cache to what is written meanwhile, and no narrower than a tile.
inline int band_cols_for(const device_facts& facts, index_t tokens, int element_bytes) {
  const index_t fitting = facts.cache_bytes / 6 / larger<index_t>(tokens * element_bytes, 1);
  return 1 << (ceil_log2(larger<index_t>(fitting, tile_cols) + 1) - 1);
}

/// Chooses between the two ways by the type of the output, and holds the output's share of the workspace.
template <class X, class Output, bool Weighted>
class spread_plan {
  using source = permuted_source<X, Weighted>;

 public:
  static constexpr int pack_size = map_pack_size<source, Output>();

  spread_plan(const Output& output, workspace_claims claims)
      : claims_(claims), reads_(split_quantize<source>(output, claims_)) {}

  [[nodiscard]] std::size_t workspace_bytes() const { return claims_.needed(); }

  template <class Width, class Arch>
  void launch(call<Arch>& op, matrix_view<const X> x, const map_reader& map) const {
    const source rows{x, map, divisor(static_cast<std::uint32_t>(map.k())),
                      band_cols_for(op.facts(), x.rows, bytes_of<X>)};
    launch_reads<Width, /*Writes=*/true, pack_size>(op, rows, reads_);
  }

 private:
  workspace_claims claims_;
  decltype(split_quantize<source>(*static_cast<const Output*>(nullptr), claims_)) reads_;
};

template <class X, class T, bool Weighted>
class spread_plan<X, matrix_output<T>, Weighted> {
  using formula = copy_tokens<X, T, Weighted>;

 public:
  static constexpr int pack_size = formula::pack_size;

  spread_plan(const matrix_output<T>& output, workspace_claims /*claims*/) : permuted_(output.view) {}

  [[nodiscard]] std::size_t workspace_bytes() const { return 0; }

  template <class Width, class Arch>
  void launch(call<Arch>& op, matrix_view<const X> x, const map_reader& map) const {
    const bool aligned = choose_aligned<Width>(op, x.cols, pack_size);
    // Reads wait behind the many writes. They start early, but not so early that those writes evict them.
    const index_t tokens_ahead = (index_t{1} << 24) / larger(map.k(), 8) / larger<index_t>(x.cols * bytes_of<X>, 1);
    const formula copies{x, map, permuted_, row_halves(x.cols, aligned && formula::splits_rows), tokens_ahead};
    launch_elementwise<Width>(op, copies.shape(), aligned, copies);
  }

 private:
  matrix_view<T> permuted_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
