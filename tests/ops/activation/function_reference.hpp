// The activation functions in float64, from their definitions, with the error that each may have in float32.
#pragma once

#include <functional>
#include <fusedops/ops/activation/functions.hpp>

#include "support/bounded.hpp"

namespace fusedops_test {

namespace act = fo::act;

struct sloped {
  bounded value, slope;
};

using curve = std::function<sloped(double)>;

struct function_reference {
  curve of_x;
  curve of_up = [](double up) { return sloped{up, 1}; };
};

/// 1 or 0, or NaN if `x` is.
inline double indicator(bool holds, double x) { return std::isnan(x) ? x : static_cast<double>(holds); }

inline bounded logistic(bounded u) { return 1 / (1 + exponential({-u.value, u.error})); }
inline bounded logistic_complement(bounded u) { return 1 / (1 + exponential(u)); }

/// A constant as float32 holds it.
inline bounded constant(double value) { return computed(value, 0); }

/// x * sigmoid(u), where `growth` is x * du/dx.
inline sloped times_logistic(double x, bounded u, bounded growth) {
  const bounded s = logistic(u);
  return {x * s, s * (1 + growth * logistic_complement(u))};
}

inline sloped gelu_curve(double x) {
  constexpr double fit_error = 2.5e-7;
  constexpr double relative_fit_error = 0.0025;
  const double exact_tail = std::erfc(std::fabs(x) / std::sqrt(2)) / 2;
  const bounded tail =
      computed(exact_tail, std::fmin(fit_error, relative_fit_error * exact_tail), approximation + 2 * roundoff);
  const bounded below = x < 0 ? tail : 1 - tail;
  const bounded density = exponential(bounded(x) * (-x / 2) - constant(std::log(2 * M_PI) / 2));
  return {x * below, below + x * density};
}

/// (1 + tanh(u / 2)) / 2 is sigmoid(u), and only that form keeps its digits in the left tail.
inline sloped gelu_tanh_curve(double x) {
  const double scale = 2 * std::sqrt(2 / M_PI);
  const bounded cubic = constant(scale * 0.044715) * x * x;
  return times_logistic(x, x * (constant(scale) + cubic), x * (constant(scale) + 3 * cubic));
}

inline sloped quick_gelu_curve(double x) { return times_logistic(x, constant(1.702) * x, constant(1.702) * x); }
inline sloped silu_curve(double x) { return times_logistic(x, x, x); }
inline sloped sigmoid_curve(double x) { return {logistic(x), logistic(x) * logistic_complement(x)}; }
inline sloped relu_curve(double x) { return {x < 0 ? 0 : x, indicator(x > 0, x)}; }

inline sloped squared_relu_curve(double x) {
  const bounded positive = relu_curve(x).value;
  return {positive * positive, 2 * positive};
}

inline function_reference reference_of(act::gelu /*f*/) { return {gelu_curve}; }
inline function_reference reference_of(act::gelu_tanh /*f*/) { return {gelu_tanh_curve}; }
inline function_reference reference_of(act::quick_gelu /*f*/) { return {quick_gelu_curve}; }
inline function_reference reference_of(act::silu /*f*/) { return {silu_curve}; }
inline function_reference reference_of(act::relu /*f*/) { return {relu_curve}; }
inline function_reference reference_of(act::squared_relu /*f*/) { return {squared_relu_curve}; }
inline function_reference reference_of(act::sigmoid /*f*/) { return {sigmoid_curve}; }

inline function_reference reference_of(act::clamped_silu f) {
  const double limit = f.limit;
  const auto of_x = [=](double x) {
    const double a = x > limit ? limit : x;
    const sloped unclamped = times_logistic(a, bounded(f.alpha) * a, bounded(f.alpha) * a);
    return sloped{unclamped.value, x > limit ? bounded(0) : unclamped.slope};
  };
  const auto of_up = [=](double up) {
    const bounded clamped = std::fabs(up) > limit ? std::copysign(limit, up) : up;
    return sloped{clamped + f.offset, indicator(std::fabs(up) <= limit, up)};
  };
  return {of_x, of_up};
}

}  // namespace fusedops_test
