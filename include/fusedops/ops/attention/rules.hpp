// Rules that change attention's scores or hide them. Each is a type, so a call compiles only those that it names.
//
// A rule is a trivially copyable object with any of these members:
//
//   FUSEDOPS_DEVICE bool keeps(const score_site&) const;
//   FUSEDOPS_DEVICE changed_score change(float score, const score_site&) const;
//   void declare(operands&, const score_extents&) const;     for the memory that it reads, and for its checks
//
// The first two see only sites that exist, any number of times and in any order.
#pragma once

#include "../../device/math.hpp"
#include "../../device/philox.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// `query` and `key` count from the start of their sequence.
struct score_site {
  int sequence;
  int head;  ///< of the queries
  int query;
  int key;
  int shift;  ///< the query faces the key `query + shift`
};

/// What a `score_site` can reach.
struct score_extents {
  index_t sequences, heads, queries, keys;
};

struct changed_score {
  float value;
  float slope;  ///< the derivative of the value by the score that came in
};

/// Adds `values[sequence, query, head, key]`. The first three axes may have one entry, which then serves all.
template <class B>
struct score_bias {
  heads_view<const B> values;
  heads_view<B> gradient;  ///< if given, backward writes it

  FUSEDOPS_DEVICE changed_score change(float score, const score_site& at) const {
    // In bytes and 32 bits, so that a score's address is one addition to its row's.
    const auto* row = reinterpret_cast<const char*>(values.at(at.sequence, static_cast<unsigned>(at.query), at.head));
    const unsigned offset = static_cast<unsigned>(at.key) * unsigned{sizeof(B)};
    return {score + static_cast<float>(*reinterpret_cast<const B*>(row + offset)), 1};
  }

  void declare(operands& call, const score_extents& scores) const {
    const head_extents& own = values.shape;
    const auto fits = [](index_t extent, index_t full) { return extent == 1 || extent == full; };
    call.require(
        fits(own.batch, scores.sequences) && fits(own.tokens, scores.queries) && fits(own.heads, scores.heads) &&
            own.size == scores.keys,
        "bias is %lld x %lld x %lld x %lld, it must be %lld sequences x %lld queries x %lld heads x %lld keys, "
        "or have 1 for any of the first three",
        own.batch, own.tokens, own.heads, own.size, scores.sequences, scores.queries, scores.heads, scores.keys);
    const head_strides used = detail::used_strides(own, values.strides);
    call.require(
        used.batch == values.strides.batch && used.token == values.strides.token && used.head == values.strides.head,
        "bias has a stride on an axis of one entry; fusedops::bias sets those to 0");
    call.reads_elements("bias", values);
  }
};

template <class B>
score_bias<std::remove_const_t<B>> bias(const heads_view<B>& values,
                                        const heads_view<std::remove_const_t<B>>& gradient = {}) {
  static_assert(detail::are_floating<std::remove_const_t<B>>, "fusedops: a bias must be float, f16 or bf16");
  return {{values.data, values.shape, detail::used_strides(values.shape, values.strides)}, gradient};
}

/// Subtracts the head's slope for each key between a key and the one that the query faces.
struct alibi {
  vector_view<const float> slopes;  ///< [heads]

  FUSEDOPS_DEVICE changed_score change(float score, const score_site& at) const {
    const auto distance = static_cast<float>(at.query + at.shift - at.key);
    return {detail::multiply_add(-slopes.data[at.head], fabsf(distance), score), 1};
  }

  void declare(operands& call, const score_extents& scores) const {
    call.require(slopes.size == scores.heads, "ALiBi has %lld slopes, q has %lld heads", slopes.size, scores.heads);
    call.reads_elements("ALiBi slopes", slopes);
  }
};

/// The slope that Press et al., "Train short, test long", give one of `heads` heads.
inline float alibi_slope(index_t head, index_t heads) {
  const index_t whole = index_t{1} << (detail::ceil_log2(heads + 1) - 1);
  const index_t halves = head < whole ? 2 * (head + 1) : 2 * (head - whole) + 1;
  return static_cast<float>(std::exp2(-4.0 * static_cast<double>(halves) / static_cast<double>(whole)));
}

/// score = cap * tanh(score / cap)
struct soft_cap {
  float cap = 0;

  FUSEDOPS_DEVICE changed_score change(float score, const score_site& /*at*/) const {
    const float squashed = detail::fast_tanh(score * detail::fast_reciprocal(cap));
    return {cap * squashed, detail::multiply_add(-squashed, squashed, 1)};
  }

  void declare(operands& call, const score_extents& /*scores*/) const {
    call.require(cap >= 1e-30F && cap <= 1e30F, "the soft cap is %g, it must be in [1e-30, 1e30]", double{cap});
  }
};

/// Drops probabilities after the softmax, wherever it stands among the rules. Backward must get the same key.
struct attention_dropout {
  float probability = 0;
  random_key key;

  void declare(operands& call, const score_extents& /*scores*/) const {
    call.require(probability >= 0 && probability <= 1, "the dropout probability is %g, it must be in [0, 1]",
                 double{probability});
    detail::declare_key(call, key);
  }
};

template <class... Rules>
struct score_rule_list {};

template <class First, class... Rest>
struct score_rule_list<First, Rest...> {
  First first;
  score_rule_list<Rest...> rest;
};

/// The rules apply from left to right, to scores that have been scaled.
constexpr score_rule_list<> score_rules() { return {}; }

template <class First, class... Rest>
constexpr score_rule_list<First, Rest...> score_rules(const First& first, const Rest&... rest) {
  return {first, score_rules(rest...)};
}

FUSEDOPS_END_NAMESPACE
