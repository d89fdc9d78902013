// A checked attention call, as its kernels see it.
#pragma once

#include "rule_list.hpp"
#include "sequences.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct position_range {
  int begin, end;
};

/// Which keys the queries of one sequence see: those with `low <= key - query <= high`.
struct visible_band {
  int queries, keys;
  int shift;
  int low, high;

  /// All that some query of the range sees. The result may end before it begins.
  FUSEDOPS_DEVICE position_range keys_of(position_range of) const {
    const int end = smaller(of.end, queries);
    return {larger(of.begin + low, 0), of.begin < end ? smaller(end + high, keys) : 0};
  }

  FUSEDOPS_DEVICE position_range queries_of(position_range of) const {
    const int end = smaller(of.end, keys);
    return {larger(of.begin - high, 0), of.begin < end ? smaller(end - low, queries) : 0};
  }

  /// Whether a tile needs no mask. Queries that do not exist are left to the kernels, which discard their rows.
  FUSEDOPS_DEVICE bool covers(position_range some_queries, position_range some_keys) const {
    return some_keys.end <= keys && some_keys.begin - some_queries.end + 1 >= low &&
           some_keys.end - 1 - some_queries.begin <= high;
  }
};

/// The tiles of `Size` that a range touches. If there are none, it ends where it begins.
template <int Size>
FUSEDOPS_DEVICE position_range tiles_of(position_range range) {
  return range.begin < range.end ? position_range{range.begin / Size, ceil_div(range.end, Size)} : position_range{0, 0};
}

template <class T, class Rules>
struct attention_inputs {
  using value_type = T;
  using rules_type = Rules;

  heads_view<const T> q, k, v;
  sequence_axis queries, keys;
  int heads;
  int group;        ///< heads of the queries for each head of the keys
  int left, right;  ///< of the window, at most `2 * most_attention_tokens`
  bool is_top_left;
  bool is_aligned;  ///< of every tensor of `T` in the call
  float scale;
  const float* sinks;
  Rules rules;

  FUSEDOPS_DEVICE visible_band band(int query_count, int key_count) const {
    const int shift = is_top_left ? 0 : key_count - query_count;
    return {query_count, key_count, shift, larger(shift - left, -most_attention_tokens),
            smaller(shift + right, most_attention_tokens)};
  }
};

/// A float for each query and head: a row for each sample and head, and a column for each token.
template <class Float>
struct query_values {
  Float* data;  ///< null if left out
  index_t stride;

  FUSEDOPS_DEVICE Float* of(int sample, int head, int heads) const {
    return data + (index_t{sample} * heads + head) * stride;
  }
};

template <class T, class Rules>
struct attention_forward_problem {
  attention_inputs<T, Rules> in;
  heads_view<T> out;
  query_values<float> lse;
};

template <class T, class Rules>
struct attention_backward_problem {
  attention_inputs<T, Rules> in;
  heads_view<const T> dout;
  heads_view<T> dq, dk, dv;

  // In the workspace, with a column for each padded row. Rows without probabilities have -infinity and 0.
  query_values<float> offsets;  ///< `probability_offset` of the log-sum-exp
  query_values<float> deltas;   ///< <dout, out> - dlse
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
