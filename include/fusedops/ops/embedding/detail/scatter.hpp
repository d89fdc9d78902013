// dweight[v] = the sum of dy[i] over all i with indices[i] = v, added in the order of i.
//
// A stable sort brings each token's positions together, which replaces atomics and fixes the order. Text is skewed: one
// token can have a fifth of all positions. So the sorted list is cut into runs, those that belong to a single token are
// summed first and in parallel, and a token's owner then adds its few loose positions and its runs' sums.
#pragma once

#include "../../../arch/sort.hpp"
#include "../../../device/elementwise.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int scatter_threads = 256;
inline constexpr int run_length = 32;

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
    int low = 0;
    for (int high = count; low < high;) {
      const int middle = low + (high - low) / 2;
      if (sorted_keys[middle] < token) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    starts[token] = low;
  }
};

/// Adds the rows `row_of(first)` to `row_of(last - 1)` of `source` to `sum`, in that order, with several in flight.
template <class T, class Site, class RowOf>
FUSEDOPS_DEVICE void add_rows(floats<Site::size>& sum, const matrix_view<T>& source, const Site& at, int first,
                              int last, RowOf row_of) {
  constexpr int batch = Site::aligned ? 8 : 1;
  FUSEDOPS_NO_UNROLL
  for (; first < last; first += batch) {
    pack<std::remove_const_t<T>, Site::size> packs[batch];
    FUSEDOPS_UNROLL
    for (int i = 0; i < batch; ++i) {
      Site from = at;
      from.row = row_of(smaller(first + i, last - 1));
      from.count = first + i < last ? at.count : 0;
      packs[i] = load_pack(source, from);
    }
    FUSEDOPS_UNROLL
    for (int i = 0; i < batch; ++i) {
      const floats<Site::size> values = to_floats(packs[i]);
      FUSEDOPS_UNROLL
      for (int j = 0; j < Site::size; ++j) sum[j] += values[j];
    }
  }
}

/// Rows are runs. Only a run of a single token is summed; nobody reads the others' sums.
template <class T, int Size>
struct sum_runs {
  static constexpr int min_blocks = 4;
  static constexpr int pack_size = Size;
  static constexpr int lines = 1;
  matrix_view<const T> dy;
  const std::uint32_t* sorted_keys;
  const std::uint32_t* sorted_positions;
  matrix_view<float> run_sums;  ///< padded to whole packs

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto at = place.at(0);
    if (at.count == 0) return;
    const int first = static_cast<int>(at.row) * run_length;
    if (sorted_keys[first] != sorted_keys[first + run_length - 1]) return;
    floats<Size> sum{};
    add_rows(sum, dy, at, first, first + run_length, [&](int place) { return sorted_positions[place]; });
    store_aligned(run_sums.data + at.row * run_sums.stride + at.col, to_pack<float>(sum));
  }
};

/// Rows are tokens.
template <class T, class Gradient, int Size>
struct sum_tokens {
  static constexpr int pack_size = Size;
  static constexpr int lines = 1;
  static constexpr int min_blocks = 3;  // enough registers for a batch of rows, without spills
  matrix_view<const T> dy;
  const std::uint32_t* sorted_positions;
  const int* starts;
  matrix_view<const float> run_sums;
  matrix_view<Gradient> dweight;
  bool accumulate;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    auto at = place.at(0);
    const int first = at.count > 0 ? starts[at.row] : 0;
    const int last = at.count > 0 ? starts[at.row + 1] : 0;
    // Accumulating leaves the rows of absent tokens untouched, which is most of a large vocabulary.
    if (accumulate && first == last) {
      at.count = 0;
      at.is_inner = false;
    }
    floats<Size> sum{};
    if (at.count > 0 && first < last) {
      const auto position_of = [&](int place) { return sorted_positions[place]; };
      const int first_run = ceil_div(first, run_length);
      const int last_run = larger(last / run_length, first_run);
      const pack_site<Size, true> whole{0, at.col, Size, false, false, false};
      FUSEDOPS_NO_UNROLL
      for (int side = 0; side < 2; ++side) {
        add_rows(sum, dy, at, side == 0 ? first : last_run * run_length,
                 side == 0 ? smaller(first_run * run_length, last) : last, position_of);
        if (side == 0) add_rows(sum, run_sums, whole, first_run, last_run, [](int run) { return run; });
      }
      if (accumulate) add_rows(sum, dweight, at, 0, 1, [&](int /*only*/) { return at.row; });
    }
    store_pack(dweight, at, to_pack<Gradient>(sum));
  }
};

/// Positions and tokens are 32-bit in the sort.
inline constexpr index_t max_scatter_rows = INT32_MAX - 2 * run_length;

/// Takes any shapes, so that the size query need not check them.
struct scatter_plan {
  pair_sort<std::uint32_t> sort;  ///< of tokens and positions
  int* starts;
  matrix_view<float> run_sums;

  scatter_plan(workspace_claims& claims, stream_t stream, extents dy, index_t tokens, int pack_size)
      : sort(claims, stream, limited(dy.rows), limited(tokens)),
        starts(claims.take<int>(limited(tokens) + 1)),
        run_sums(nullptr, dy.rows / run_length, round_up(dy.cols, pack_size), round_up(dy.cols, pack_size)) {
    run_sums.data = claims.take<float>(run_sums.rows * run_sums.cols);
  }

 private:
  static int limited(index_t count) { return static_cast<int>(clamped<index_t>(count, 0, max_scatter_rows)); }
};

template <class Width, class Arch, class T, class Index, class Gradient>
void launch_scatter(call<Arch>& op, matrix_view<const T> dy, const Index* indices, matrix_view<Gradient> dweight,
                    index_t padding_index, bool accumulate) {
  constexpr int size = pack_size_for<T>();
  op.require(dy.rows <= max_scatter_rows && dweight.rows <= max_scatter_rows,
             "dy has %lld rows and dweight %lld, the limit is %lld", dy.rows, dweight.rows, max_scatter_rows);
  const bool aligned = choose_aligned<Width>(op, dy.cols, size);
  if (!op.ok()) return;
  workspace_claims claims = op.claims();
  const auto [sort, starts, run_sums] = scatter_plan(claims, op.context().stream(), shape_of(dy), dweight.rows, size);
  op.uses_workspace(claims.needed());
  std::uint32_t* fault_word = op.uses_fault_word();

  op.launch({ceil_div(dy.rows, scatter_threads), scatter_threads},
            make_keys_kernel<Index>{indices, dy.rows, dweight.rows, padding_index, sort.keys, sort.values, fault_word});
  sort.launch(op);
  op.launch({ceil_div(dweight.rows + 1, scatter_threads), scatter_threads},
            find_starts_kernel{sort.sorted_keys, sort.count, dweight.rows, starts});
  launch_elementwise<Width>(op, {run_sums.rows, dy.cols}, aligned,
                            sum_runs<T, size>{dy, sort.sorted_keys, sort.sorted_values, run_sums});
  launch_elementwise<Width>(
      op, shape_of(dweight), aligned,
      sum_tokens<T, Gradient, size>{dy, sort.sorted_values, starts, run_sums, dweight, accumulate});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
