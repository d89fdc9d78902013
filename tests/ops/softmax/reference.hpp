// softmax and log_softmax in float64, and the options that their problems draw.
#pragma once

#include <fusedops/ops/softmax/arguments.hpp>

#include "../dropout/reference.hpp"

namespace fusedops_test {

enum class result_kind : std::uint8_t { probabilities, logarithms };

inline double hidden_result(result_kind kind) { return kind == result_kind::logarithms ? -HUGE_VAL : 0; }

/// Calls `visit(places)` for each row, with the indices of the elements that the window shows.
template <class Visit>
void for_each_shown_row(const fo::softmax_options& options, fo::extents shape, Visit visit) {
  const index_t queries = options.queries == 0 ? shape.rows : options.queries;
  const fo::key_window& window = options.window;
  std::vector<index_t> places;
  for (index_t row = 0; row < shape.rows; ++row) {
    const index_t faced = row % queries + (window.aligned == fo::diagonal::bottom_right ? shape.cols - queries : 0);
    places.clear();
    for (index_t col = 0; col < shape.cols; ++col) {
      if ((window.left < 0 || faced - col <= window.left) && (window.right < 0 || col - faced <= window.right)) {
        places.push_back(row * shape.cols + col);
      }
    }
    visit(places);
  }
}

/// `z` has the scaled and masked scores, of which the window hides more.
inline expectation softmax_reference(result_kind kind, const expectation& z, fo::extents shape,
                                     const fo::softmax_options& options) {
  expectation y(z.size(), hidden_result(kind));
  for_each_shown_row(options, shape, [&](const std::vector<index_t>& places) {
    double top = -HUGE_VAL;
    for (const index_t i : places) top = std::isnan(top) || z[i].value < top ? top : z[i].value;
    if (top == -HUGE_VAL) return;
    // The difference is rounded, and then scaled.
    const auto below_top = [&](index_t i) { return (z[i] - top) * 1; };
    bounded_sum terms;
    for (const index_t i : places) terms += y[i] = exponential(below_top(i));
    // A running sum is multiplied by an exponential when its maximum rises, and again by the row's.
    const bounded sum = terms.total() * bounded(1, 2 * approximation);
    const bounded log_sum = logarithm(sum);
    for (const index_t i : places) {
      y[i] = kind == result_kind::logarithms ? below_top(i) - log_sum : y[i] / sum;
      if (z[i].value == -HUGE_VAL && !std::isnan(sum.value)) y[i] = hidden_result(kind);
    }
  });
  return y;
}

inline expectation softmax_gradient_reference(result_kind kind, expectation g, const numbers& y, fo::extents shape,
                                              const fo::softmax_options& options) {
  const bool is_log = kind == result_kind::logarithms;
  expectation dx(y.size(), 0);
  for_each_shown_row(options, shape, [&](const std::vector<index_t>& places) {
    bounded_sum terms;
    for (const index_t i : places) {
      if (is_log && y[i] == -HUGE_VAL) g[i] = g[i].value * 0;
      terms += is_log ? g[i] : g[i] * y[i];
    }
    const bounded sum = terms.total();
    for (const index_t i : places) {
      dx[i] = (is_log ? g[i] - exponential(y[i]) * sum : y[i] * (g[i] - sum)) * options.scale;
      if (y[i] == hidden_result(kind) && !std::isnan(dx[i].value)) dx[i] = 0;
    }
  });
  return dx;
}

inline index_t draw_divisor(index_t of, index_t least, random_source& random) {
  index_t divisor = least + random.below(of - least + 1);
  while (of % divisor != 0) --divisor;
  return divisor < least ? of : divisor;
}

inline fo::softmax_options draw_options(const problem_spec& spec, random_source& random) {
  fo::softmax_options options;
  if (random.one_in(2)) options.scale = static_cast<float>(std::exp2(random.between(-4, 1)));
  if (spec.use == usage::separate_rows || spec.rows == 0) return options;
  options.queries = draw_divisor(spec.rows, std::min<index_t>(spec.rows, 2), random);
  options.heads = draw_divisor(spec.rows / options.queries, 1, random);
  if (options.queries == spec.rows && random.one_in(2)) options.queries = 0;
  if (random.one_in(3)) return options;
  const auto reach = [&] {
    if (random.one_in(3)) return fo::key_window::unbounded;
    return random.below(random.one_in(3) ? 3 : spec.cols + 1);
  };
  options.window = {reach(), reach(), random.one_in(2) ? fo::diagonal::top_left : fo::diagonal::bottom_right};
  return options;
}

/// What lies outside the window must not matter.
inline numbers poisoned_outside_window(const numbers& values, fo::extents shape, const fo::softmax_options& options) {
  numbers poisoned(values.size(), NAN);
  for_each_shown_row(options, shape, [&](const std::vector<index_t>& places) {
    for (const index_t i : places) poisoned[i] = values[i];
  });
  return poisoned;
}

}  // namespace fusedops_test
