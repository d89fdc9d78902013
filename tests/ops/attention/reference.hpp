// Attention and its gradients in float64, a row of scores at a time, with the error that a kernel may have.
//
// A kernel computes in float, and rounds three things to 16 bits: probabilities, gradients of scores, and results.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "spec.hpp"
#include "support/quantized/philox.hpp"

namespace fusedops_test {

struct attention_values {
  numbers q, k, v, bias, slopes, gains, sinks;
  std::uint64_t seed = 0, offset = 0;
  numbers dout, dlse;
  numbers out, lse;  ///< as backward is given them
};

struct forward_results {
  expectation out, lse;
};

struct backward_results {
  expectation dq, dk, dv, d_bias, dsinks;
};

struct site {
  index_t sequence, head, query, key, shift;
};

inline std::uint32_t dropout_bits(std::uint64_t seed, std::uint64_t offset, index_t heads, const site& at) {
  const std::uint64_t key = seed + static_cast<std::uint64_t>(at.sequence * heads + at.head) * 0x9E3779B97F4A7C15U;
  const philox_words counter{low_half(4 * (at.key / 16) + at.key % 8 / 2), low_half(8 * (at.query / 16) + at.query % 8),
                             low_half(offset), high_half(offset)};
  const index_t half = 4 * (at.key / 8 % 2) + 2 * (at.query / 8 % 2) + at.key % 2;
  return philox(counter, low_half(key), high_half(key))[half / 2] >> (16 * (half % 2)) & 0xFFFFU;
}

/// Sums of exact rows times weights that a kernel rounds to 16 bits.
class weighted_sums {
 public:
  weighted_sums(const fo::head_extents& shape, dtype type)
      : size_(shape.size),
        rounding_(type == dtype::f16 ? 0x1p-11 : 0x1p-8),
        underflow_(type == dtype::f16 ? 0x1p-25 : FLT_MIN),
        values_(count_of(shape)),
        squares_(values_),
        drifts_(values_) {}

  /// Adds `factor * weight * row`, where `factor` is applied after the rounding.
  void add(index_t first, bounded weight, double factor, const double* row, double adder_error) {
    const double magnitude = std::fabs(weight.value);
    const double drift = factor * (weight.error + adder_error * magnitude + std::fmin(magnitude, underflow_));
    const double scaled = factor * weight.value;
    double* const values = &values_[first];
    double* const squares = &squares_[first];
    double* const drifts = &drifts_[first];
    for (index_t col = 0, size = size_; col < size; ++col) {
      const double term = scaled * row[col];
      values[col] += term;
      squares[col] += term * term;
      drifts[col] += drift * std::fabs(row[col]);
    }
  }

  /// The worst case of the roundings would hide a missing term in a long sum. They add up as a random walk, of which
  /// this allows seven standard deviations at least, or else, where the weights are all alike, scale the sum.
  [[nodiscard]] expectation totals() const {
    expectation result(values_.size());
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = {values_[i], drifts_[i] + rounding_ * (4 * std::sqrt(squares_[i]) + std::fabs(values_[i]))};
    }
    return result;
  }

 private:
  index_t size_;
  double rounding_, underflow_;
  numbers values_, squares_, drifts_;
};

class attention_reference {
 public:
  attention_reference(const attention_form& form, const attention_spec& spec, const attention_values& in)
      : form_(form), spec_(spec), in_(in), scale_(spec.scale_or_default()) {
    if (form.has(rule::dropout)) kept_factor_ = spec.dropout < 1 ? 1 / (1 - double{spec.dropout}) : 0;
  }

  [[nodiscard]] forward_results forward() const {
    weighted_sums out(spec_.out_shape(), form_.type);
    expectation lse(count_of(spec_.lse_shape()), -HUGE_VAL);
    for_each_row([&](const score_row& row) {
      const double sink = spec_.has_sinks ? in_.sinks[row.head] : -HUGE_VAL;
      double top = std::fmax(sink, -DBL_MAX);
      for (const score& each : row.scores) top = std::fmax(top, each.value.value);
      bounded total = weight_of(sink, top);
      for (const score& each : row.scores) {
        const bounded weight = weight_of(each.value, top);
        total = {total.value + weight.value, total.error + weight.error};
      }
      if (total.value == 0) return;
      const double adder = adder_error(static_cast<index_t>(row.scores.size()));
      total.error += adder * total.value;
      const bounded log_total = logarithm(total);
      lse[row.lse_index] = {top + log_total.value, log_total.error + 4 * roundoff * unless_absorbing(top)};
      const double row_error = adder + total.error / (total.value - total.error);
      for (const score& each : row.scores) {
        if (!each.is_kept) continue;
        out.add(row.out_index, weight_of(each.value, top), kept_factor_ / total.value, &in_.v[each.v_index], row_error);
      }
    });
    return {out.totals(), lse};
  }

  [[nodiscard]] backward_results backward() const {
    weighted_sums dq(spec_.q_shape(), form_.type);
    weighted_sums dk(spec_.k_shape(), form_.type);
    weighted_sums dv(spec_.v_shape(), form_.type);
    // Other threads add to the same elements of these two, so their terms are kept apart at first.
    const fo::head_extents all_scores{spec_.sequences, spec_.queries.tokens, spec_.heads, spec_.keys.tokens};
    expectation bias_terms(form_.has(rule::bias) ? count_of(all_scores) : 0);
    expectation sink_terms(count_of(spec_.lse_shape()));
    for_each_row([&](const score_row& row) {
      const double lse = in_.lse[row.lse_index];
      if (lse == -HUGE_VAL) return;
      const double* dout = &in_.dout[row.out_index];
      const bounded delta =
          dot(dout, &in_.out[row.out_index], spec_.value_size) - (spec_.has_dlse ? in_.dlse[row.lse_index] : 0);
      if (spec_.has_sinks) sink_terms[row.lse_index] = weight_of(in_.sinks[row.head], lse) * delta * -1;
      const double row_adder = adder_error(static_cast<index_t>(row.scores.size()));
      const double column_adder = adder_error(row.queries * (spec_.heads / spec_.key_heads));
      for (const score& each : row.scores) {
        const bounded probability = weight_of(each.value, lse);
        const bounded upstream =
            each.is_kept ? dot(dout, &in_.v[each.v_index], spec_.value_size) * computed(kept_factor_, 0, approximation)
                         : 0;
        const bounded d_score = probability * (upstream - delta);
        const bounded d_product = d_score * each.slope;
        dq.add(row.q_index, d_product, scale_, &in_.k[each.k_index], row_adder);
        dk.add(each.k_index, d_product, scale_, &in_.q[row.q_index], column_adder);
        if (each.is_kept) dv.add(each.v_index, probability, kept_factor_, dout, column_adder);
        if (bias_terms.empty()) continue;
        bias_terms[flat_index(all_scores, row.sequence, row.query, row.head) + each.key] = d_score * each.bias_slope;
      }
    });
    return {dq.totals(), dk.totals(), dv.totals(), bias_gradient(bias_terms), sink_gradients(sink_terms)};
  }

 private:
  struct score {
    bounded value;
    bounded slope = 1;
    bounded bias_slope = 1;
    bool is_kept = true;  ///< by dropout
    index_t key = 0, k_index = 0, v_index = 0;
  };

  struct score_row {
    index_t sequence, head, query, queries;
    index_t q_index, out_index, lse_index;
    std::vector<score> scores;  ///< the visible ones
  };

  /// Relative to the magnitudes of its terms. Matrix instructions truncate once for every 16 terms or fewer.
  static double adder_error(index_t terms) { return (16 + static_cast<double>(terms) / 4) * roundoff; }

  /// Next to the lowest float every other term vanishes, in float64 as in float, so nothing is rounded.
  static double unless_absorbing(double x) { return std::fabs(x) < 0x1p100 ? std::fabs(x) : 0; }

  static bounded dot(const double* a, const double* b, index_t size) {
    double sum = 0;
    double magnitude = 0;
    // Four terms a step, because the latency of the two sums is what takes the time.
    for (const double* end = a + size; a < end; a += 4, b += 4) {
      const double terms[] = {a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]};
      sum += (terms[0] + terms[1]) + (terms[2] + terms[3]);
      magnitude += (std::fabs(terms[0]) + std::fabs(terms[1])) + (std::fabs(terms[2]) + std::fabs(terms[3]));
    }
    return {sum, adder_error(size) * magnitude};
  }

  /// exp(x - top), where both may first be converted to the base 2.
  static bounded weight_of(bounded x, double top) {
    const double weight = std::exp(x.value - top);
    if (weight == 0) return 0;
    const double drift = x.error + 3 * roundoff * (unless_absorbing(x.value) + unless_absorbing(top));
    return computed(weight, weight * drift * (1 + drift), approximation);
  }

  [[nodiscard]] index_t bias_index(index_t sequence, index_t query, index_t head) const {
    const auto& shared = spec_.bias_is_shared;
    return flat_index(spec_.bias_shape(), shared[0] ? 0 : sequence, shared[1] ? 0 : query, shared[2] ? 0 : head);
  }

  [[nodiscard]] bool is_visible(const site& at) const {
    const index_t ahead = at.key - at.query - at.shift;
    if (spec_.window.left >= 0 && -ahead > spec_.window.left) return false;
    if (spec_.window.right >= 0 && ahead > spec_.window.right) return false;
    return !hides_ || (at.query % 13 != 5 && (3 * at.query + 5 * at.key + at.head + 2 * at.sequence) % 7 != 0);
  }

  void apply(rule applied, const site& at, score& own) const {
    bounded slope = 1;
    if (applied == rule::bias) {
      own.value = own.value + in_.bias[bias_index(at.sequence, at.query, at.head) + at.key];
      own.bias_slope = 1;
    } else if (applied == rule::alibi) {
      own.value = own.value - bounded(in_.slopes[at.head]) * std::fabs(at.query + at.shift - at.key);
    } else if (applied == rule::soft_cap) {
      const bounded squashed = hyperbolic_tangent(own.value / spec_.soft_cap);
      own.value = squashed * spec_.soft_cap;
      slope = bounded(1) - squashed * squashed;
    } else if (applied == rule::user_score) {
      slope = own.value * 0.125 + in_.gains[at.head];
      own.value = own.value * (own.value * 0.0625 + in_.gains[at.head]);
    } else if (applied == rule::dropout) {
      own.is_kept = dropout_bits(in_.seed, in_.offset, spec_.heads, at) >= std::floor(spec_.dropout * 65536.0 + 0.5);
    }
    if (std::fabs(own.value.value) >= 0x1p100) own.value.error = 0;
    own.slope = own.slope * slope;
    own.bias_slope = own.bias_slope * slope;
  }

  void visit_rows(index_t sequence, index_t head, const std::function<void(const score_row&)>& visit) const {
    const token_run queries = spec_.run(spec_.queries, sequence);
    const token_run keys = spec_.run(spec_.keys, sequence);
    const index_t key_head = head / (spec_.heads / spec_.key_heads);
    const index_t shift = spec_.window.aligned == fo::diagonal::top_left ? 0 : keys.length - queries.length;
    const index_t first_key = (keys.sample * spec_.keys.tokens + keys.start) * spec_.key_heads + key_head;
    score_row row{sequence, head, 0, queries.length, 0, 0, 0, {}};
    for (; row.query < queries.length; ++row.query) {
      const index_t token = queries.start + row.query;
      row.q_index = flat_index(spec_.q_shape(), queries.sample, token, head);
      row.out_index = flat_index(spec_.out_shape(), queries.sample, token, head);
      row.lse_index = (queries.sample * spec_.heads + head) * spec_.queries.tokens + token;
      row.scores.clear();
      for (site at{sequence, head, row.query, 0, shift}; at.key < keys.length; ++at.key) {
        if (!is_visible(at)) continue;
        score own;
        own.key = at.key;
        own.k_index = (first_key + at.key * spec_.key_heads) * spec_.size;
        own.v_index = (first_key + at.key * spec_.key_heads) * spec_.value_size;
        own.value = dot(&in_.q[row.q_index], &in_.k[own.k_index], spec_.size) * computed(scale_, 0, approximation);
        for (const rule applied : form_.rules) apply(applied, at, own);
        if (own.value.value != -HUGE_VAL) row.scores.push_back(own);
      }
      visit(row);
    }
  }

  /// All rows that read one head of one sequence's keys are visited by the same thread.
  void for_each_row(const std::function<void(const score_row&)>& visit) const {
    const index_t tasks = spec_.sequences * spec_.key_heads;
    std::atomic<index_t> next{0};
    const auto work = [&] {
      for (index_t task = next++; task < tasks; task = next++) {
        const index_t group = spec_.heads / spec_.key_heads;
        for (index_t i = 0; i < group; ++i)
          visit_rows(task / spec_.key_heads, task % spec_.key_heads * group + i, visit);
      }
    };
    std::vector<std::thread> helpers;
    const index_t threads = on_gpu ? std::min<index_t>(tasks, std::thread::hardware_concurrency()) : 1;
    for (index_t i = 1; i < threads; ++i) helpers.emplace_back(work);
    work();
    for (std::thread& helper : helpers) helper.join();
  }

  [[nodiscard]] expectation bias_gradient(const expectation& terms) const {
    if (!form_.has(rule::bias)) return {};
    std::vector<bounded_sum> sums(count_of(spec_.bias_shape()));
    const bounded* term = terms.data();
    for (index_t row = 0; row < spec_.sequences * spec_.queries.tokens * spec_.heads; ++row) {
      const index_t token = row / spec_.heads;
      const index_t first = bias_index(token / spec_.queries.tokens, token % spec_.queries.tokens, row % spec_.heads);
      for (index_t key = 0; key < spec_.keys.tokens; ++key) sums[first + key] += *term++;
    }
    return totals(sums);
  }

  [[nodiscard]] expectation sink_gradients(const expectation& terms) const {
    std::vector<bounded_sum> sums(spec_.heads);
    for (std::size_t i = 0; i < terms.size(); ++i) sums[i / spec_.queries.tokens % spec_.heads] += terms[i];
    return totals(sums);
  }

  const attention_form& form_;
  const attention_spec& spec_;
  const attention_values& in_;
  double scale_;
  bool hides_ = form_.has(rule::user_mask);
  double kept_factor_ = 1;
};

}  // namespace fusedops_test
