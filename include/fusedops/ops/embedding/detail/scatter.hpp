// sums[v] = the sum of a lookup's terms over all positions i with indices[i] = v, in a fixed order.
//
// A stable sort brings each token's positions together, which replaces atomics and fixes the order. Text is skewed: one
// token can have a fifth of all positions. So the sorted list is cut into runs, those that belong to a single token are
// summed first and in parallel, and a token's owner then adds its few loose positions and its runs' sums.
//
// The lookup (gather.hpp) has `term(position)`, and says how many `position_packs` it loads. Each position is read
// once, so one that `writes_positions` gets those results from the same read. Others need only `load_position`.
#pragma once

#include "../../../arch/sort.hpp"
#include "../../../device/elementwise.hpp"
#include "../../../device/math.hpp"
#include "embedding_lookups.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int scatter_threads = 256;
inline constexpr int run_length = 32;
inline constexpr int scatter_batch_packs = 8;  ///< that a thread has in flight

/// Padding and bad indices get the key `tokens`, which sorts them behind every real one.
template <class Index>
struct make_keys_kernel {
  const Index* indices;
  index_t count;
  index_t tokens;
  index_t padding_index;
  std::uint32_t* keys;
  std::uint32_t* positions;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t i = block * scatter_threads + device::thread_index();
    if (i >= count) return;
    const auto token = static_cast<index_t>(indices[i]);
    const bool is_bad = token < 0 || token >= tokens;
    if (is_bad && fault_word != nullptr) atomic_or(fault_word, fault::index_out_of_range);
    keys[i] = static_cast<std::uint32_t>(is_bad || token == padding_index ? tokens : token);
    positions[i] = static_cast<std::uint32_t>(i);
  }
};

/// starts[v] = the first sorted place with a key of at least v, for v up to and including `tokens`.
struct find_starts_kernel {
  const std::uint32_t* sorted_keys;
  int count;
  index_t tokens;
  int* starts;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t token = block * scatter_threads + device::thread_index();
    if (token > tokens) return;
    starts[token] = keys_below(sorted_keys, count, token);
  }
};

/// Adds the terms of the positions `row_of(first)` to `row_of(last - 1)` to `sum`, in that order, with several in
/// flight. `write(row, loaded)` sees each of them too.
template <class Lookup, class Site, class RowOf, class Write>
FUSEDOPS_DEVICE void add_terms(floats<Site::size>& sum, const Lookup& lookup, const Site& at, int first, int last,
                               RowOf row_of, Write write) {
  using loaded_type = decltype(lookup.load_position(at));
  constexpr int batch = Site::aligned ? ceil_div(scatter_batch_packs, Lookup::position_packs) : 1;
  FUSEDOPS_NO_UNROLL
  for (; first < last; first += batch) {
    loaded_type loaded[batch];
    index_t rows[batch];
    FUSEDOPS_UNROLL
    for (int i = 0; i < batch; ++i) {
      Site from = at;
      from.row = rows[i] = row_of(smaller(first + i, last - 1));
      from.count = first + i < last ? at.count : 0;
      loaded[i] = lookup.load_position(from);
    }
    FUSEDOPS_UNROLL
    for (int i = 0; i < batch; ++i) {
      const floats<Site::size> values = lookup.term(loaded[i]);
      FUSEDOPS_UNROLL
      for (int j = 0; j < Site::size; ++j) sum[j] += values[j];
      if (first + i < last) write(rows[i], loaded[i]);
    }
  }
}

struct no_writes {
  template <class Loaded>
  FUSEDOPS_DEVICE void operator()(index_t /*row*/, const Loaded& /*loaded*/) const {}
};

template <class T, class Site, class RowOf>
FUSEDOPS_DEVICE void add_rows(floats<Site::size>& sum, const matrix_view<T>& source, const Site& at, int first,
                              int last, RowOf row_of) {
  add_terms(sum, summed_rows<std::remove_const_t<T>, Site::size>{source}, at, first, last, row_of, no_writes{});
}

/// `store_pack` for lanes that loop unequally often, and so cannot shuffle.
template <class T, class Site>
FUSEDOPS_DEVICE void store_alone(const matrix_view<T>& view, const Site& at, const pack<T, Site::size>& stored) {
  T* to = view.data + at.row * view.stride + at.col;
  if (at.count == Site::size && (Site::aligned || is_aligned_for<pack<T, Site::size>>(to))) {
    store_aligned(to, stored);
  } else if (!Site::aligned) {
    store_elements<0, Site::size>(to, stored, 0, at.count);
  }
}

/// The `write` for the positions with one key. The key after the last token has the bad indices, whose results are NaN.
template <class Lookup, class Site>
FUSEDOPS_DEVICE auto writer_for([[maybe_unused]] const Lookup& lookup, [[maybe_unused]] const Site& at,
                                [[maybe_unused]] index_t key) {
  if constexpr (Lookup::writes_positions) {
    const bool is_bad = key == lookup.table.rows;
    Site in_table = at;
    in_table.row = is_bad ? 0 : key;
    in_table.count = is_bad ? 0 : at.count;
    return [&lookup, at, is_bad, token = lookup.load_token(in_table)](index_t row, const auto& position) {
      Site to = at;
      to.row = row;
      lookup.write(token, position, [&](const auto& output, const auto& values) {
        using element = written_t<std::decay_t<decltype(output)>>;
        store_alone(output.view, to, to_pack<element>(is_bad ? filled<Site::size>(not_a_number()) : to_floats(values)));
      });
    };
  } else {
    return no_writes{};
  }
}

/// Leaves enough registers for a batch, without spills.
template <class Lookup>
inline constexpr int scatter_min_blocks = Lookup::position_packs < 3 ? 3 : 2;

/// Rows are runs. Only a run of a single token is summed; nobody reads the others' sums.
template <class Lookup>
struct sum_runs {
  static constexpr int min_blocks = Lookup::position_packs == 1 ? 4 : scatter_min_blocks<Lookup>;
  static constexpr int pack_size = Lookup::pack_size;
  static constexpr int lines = 1;
  Lookup lookup;
  const std::uint32_t* sorted_keys;
  const std::uint32_t* sorted_positions;
  matrix_view<float> run_sums;  ///< padded to whole packs

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto at = place.at(0);
    if (at.count == 0) return;
    const int first = static_cast<int>(at.row) * run_length;
    if (sorted_keys[first] != sorted_keys[first + run_length - 1]) return;
    floats<pack_size> sum{};
    add_terms(
        sum, lookup, at, first, first + run_length, [&](int place) { return sorted_positions[place]; },
        writer_for(lookup, at, sorted_keys[first]));
    store_aligned(run_sums.data + at.row * run_sums.stride + at.col, to_pack<float>(sum));
  }
};

/// Rows are tokens, and then the bad indices if their positions must be written.
template <class Lookup, class Sum>
struct sum_tokens {
  static constexpr int pack_size = Lookup::pack_size;
  static constexpr int lines = 1;
  static constexpr int min_blocks = scatter_min_blocks<Lookup>;
  Lookup lookup;
  const std::uint32_t* sorted_positions;
  const int* starts;
  matrix_view<const float> run_sums;
  matrix_view<Sum> sums;
  bool accumulate;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    auto at = place.at(0);
    const int first = at.count > 0 ? starts[at.row] : 0;
    const int last = at.count > 0 ? starts[at.row + 1] : 0;
    const auto write = writer_for(lookup, at, at.row);
    // Accumulating leaves the rows of absent tokens untouched, which is most of a large vocabulary.
    const bool has_no_sum = accumulate || (Lookup::writes_positions && at.row == sums.rows);
    if (has_no_sum && first == last) leave_out(at);
    floats<pack_size> sum{};
    if (at.count > 0 && first < last) {
      const auto position_of = [&](int place) { return sorted_positions[place]; };
      const int first_run = ceil_div(first, run_length);
      const int last_run = larger(last / run_length, first_run);
      const pack_site<pack_size, true> whole{0, at.col, pack_size, false, false, false};
      FUSEDOPS_NO_UNROLL
      for (int side = 0; side < 2; ++side) {
        add_terms(sum, lookup, at, side == 0 ? first : last_run * run_length,
                  side == 0 ? smaller(first_run * run_length, last) : last, position_of, write);
        if (side == 0) add_rows(sum, run_sums, whole, first_run, last_run, [](int run) { return run; });
      }
      if constexpr (Lookup::writes_positions) {
        if (at.row == sums.rows) leave_out(at);
      }
      if (accumulate) add_rows(sum, sums, at, 0, 1, [&](int /*only*/) { return at.row; });
    }
    store_pack(sums, at, to_pack<Sum>(sum));
  }

 private:
  template <class Site>
  FUSEDOPS_DEVICE static void leave_out(Site& at) {
    at.count = 0;
    at.is_inner = false;
  }
};

/// Positions and tokens are 32-bit in the sort.
inline constexpr index_t max_scatter_rows = INT32_MAX - 2 * run_length;

/// Takes any shapes, so that the size query need not check them.
struct scatter_plan {
  pair_sort<std::uint32_t> sort;  ///< of tokens and positions
  int* starts;
  matrix_view<float> run_sums;

  scatter_plan(workspace_claims& claims, stream_t stream, extents positions, index_t tokens, int pack_size)
      : sort(claims, stream, limited(positions.rows), limited(tokens)),
        starts(claims.take<int>(index_t{limited(tokens)} + 2)),
        run_sums(nullptr, positions.rows / run_length, round_up(positions.cols, pack_size),
                 round_up(positions.cols, pack_size)) {
    run_sums.data = claims.take<float>(run_sums.rows * run_sums.cols);
  }

 private:
  static int limited(index_t count) { return static_cast<int>(clamped<index_t>(count, 0, max_scatter_rows)); }
};

inline std::size_t scatter_workspace_bytes(stream_t stream, extents positions, index_t tokens, int pack_size) {
  workspace_claims claims;
  [[maybe_unused]] const scatter_plan plan(claims, stream, positions, tokens, pack_size);
  return claims.needed();
}

/// The names are for messages. A lookup that writes positions takes no `padding_index` but -1.
template <class Width, class Arch, class Index, class Lookup, class Sum>
void launch_scatter(call<Arch>& op, const char* rows_name, index_t rows, const Index* indices, const Lookup& lookup,
                    const char* sums_name, matrix_view<Sum> sums, index_t padding_index, bool accumulate) {
  constexpr int size = Lookup::pack_size;
  op.require(rows <= max_scatter_rows && sums.rows <= max_scatter_rows,
             "%s has %lld rows and %s %lld, the limit is %lld", rows_name, rows, sums_name, sums.rows,
             max_scatter_rows);
  const bool aligned = choose_aligned<Width>(op, sums.cols, size);
  if (!op.ok()) return;
  workspace_claims claims = op.claims();
  const auto [sort, starts, run_sums] = scatter_plan(claims, op.context().stream(), {rows, sums.cols}, sums.rows, size);
  op.uses_workspace(claims.needed());
  std::uint32_t* fault_word = op.uses_fault_word();
  const index_t keys = sums.rows + (Lookup::writes_positions ? 1 : 0);

  op.launch({ceil_div(rows, scatter_threads), scatter_threads},
            make_keys_kernel<Index>{indices, rows, sums.rows, padding_index, sort.keys, sort.values, fault_word});
  sort.launch(op);
  op.launch({ceil_div(keys + 1, scatter_threads), scatter_threads},
            find_starts_kernel{sort.sorted_keys, sort.count, keys, starts});
  launch_elementwise<Width>(op, {run_sums.rows, sums.cols}, aligned,
                            sum_runs<Lookup>{lookup, sort.sorted_keys, sort.sorted_values, run_sums});
  launch_elementwise<Width>(op, {keys, sums.cols}, aligned,
                            sum_tokens<Lookup, Sum>{lookup, sort.sorted_values, starts, run_sums, sums, accumulate});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
