// At step t, with g the unscaled and clipped gradient:
//
//   m = b1 m + (1 - b1) g      v = b2 v + (1 - b2) g^2
//   p = p (1 - lr wd) - lr (m / (1 - b1^t)) / (sqrt(v / (1 - b2^t)) + eps)
//
// Each thread owns whole packs of all the lists.
#pragma once

#include "../../../device/tensor_list/list_kernel.hpp"
#include "../parameters.hpp"
#include "step_control.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// A moving average's constants. They are derived in double: 1 - 0.999f is already wrong in its fifth digit.
struct decay_rate {
  float keep, take, log_keep;

  explicit decay_rate(double beta)
      : keep(static_cast<float>(beta)),
        take(static_cast<float>(1 - beta)),
        log_keep(beta > 0 ? static_cast<float>(std::log(beta)) : -1000) {}

  /// 1 - beta^t
  FUSEDOPS_DEVICE float bias_correction(float t) const { return -expm1f(t * log_keep); }
};

template <class Grad, class Parameters, class First, class Second>
struct adamw_update {
  using exact_type = typename Parameters::exact_type;
  using copy_type = typename Parameters::copy_type;
  static constexpr int size = pack_size_for<Grad, exact_type, First, Second>();
  static constexpr int piece_size = 2048;

  tensor_list<Grad> grads;
  Parameters params;
  tensor_list<First> exp_avg;
  tensor_list<Second> exp_avg_sq;
  step_control control;
  scalar lr;
  scalar weight_decay;
  decay_rate first_rate;
  decay_rate second_rate;
  float eps;

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const {
    if (control.skips()) return;
    const auto g_view = piece.of(grads);
    const auto p_view = piece.of(params.exact);
    const auto copy_view = Parameters::has_copy ? piece.of(params.copy) : matrix_view<copy_type>{};
    const auto m_view = piece.of(exp_avg);
    const auto v_view = piece.of(exp_avg_sq);

    const auto t = static_cast<float>(*control.step + 1);
    const float factor = control.gradient_factor();
    const float shrink = multiply_add(-lr.get(), weight_decay.get(), 1);
    const float step_size = lr.get() / first_rate.bias_correction(t);
    const float root_correction = fast_rsqrt(second_rate.bias_correction(t));

    const auto update = [&](const auto& at) {
      const auto g_pack = load_pack(g_view, at);
      const auto p_pack = load_pack(p_view, at);
      const auto m_pack = load_pack(m_view, at);
      floats<size> v = to_floats(load_pack(v_view, at));
      floats<size> m = to_floats(m_pack);
      floats<size> p = to_floats(p_pack);
      const floats<size> stored_g = to_floats(g_pack);
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) {
        const float g = stored_g[i] * factor;
        m[i] = multiply_add(first_rate.keep, m[i], first_rate.take * g);
        v[i] = multiply_add(second_rate.keep, v[i], second_rate.take * g * g);
        const float direction = m[i] * fast_reciprocal(multiply_add(fast_sqrt(v[i]), root_correction, eps));
        p[i] = multiply_add(-step_size, direction, p[i] * shrink);
      }
      store_pack(p_view, at, to_pack<exact_type>(p));
      store_pack(m_view, at, to_pack<First>(m));
      store_pack(v_view, at, to_pack<Second>(v));
      if constexpr (Parameters::has_copy) store_pack(copy_view, at, to_pack<copy_type>(p));
    };
    piece.for_each_pack<size, 1>(update, g_view, p_view, copy_view, m_view, v_view);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
