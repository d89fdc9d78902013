// The RNN transducer's joint: every frame of the encoder plus every position of the predictor.
//
// In both calls:
//   f, df  [batch * max_frames, cols]
//   g, dg  [batch * (max_labels + 1), cols], with the dtype of f or df
//   y, dy  [rows, cols], with the rows that `layout` describes
//
// Padding is not read, and gets zeros in every output. They fail, and write nothing, on mismatched shapes, null or
// foreign pointers, any overlap with an output, a probability outside [0, 1], or a short workspace. Each
// `_workspace_bytes` takes its op's arguments, and looks only at shapes.
#pragma once

#include "arguments.hpp"
#include "detail/joint_backward.hpp"
#include "detail/joint_forward.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// y(b, t, u) = f(b, t) + g(b, u), and then the options' ReLU and dropout
template <class Width = any_width, class Arch, class F, class G, class Y>
FUSEDOPS_HIDDEN status transducer_joint(const basic_context<Arch>& ctx, matrix_view<F> f, matrix_view<G> g,
                                        const transducer_layout& layout, matrix_view<Y> y,
                                        const transducer_joint_options& options = {}) {
  if constexpr (detail::require_alike_sides<F, G>()) {
    return detail::run_joint<Width>(ctx, matrix_view<const F>(f), matrix_view<const G>(g), layout, y, options);
  } else {
    return {};
  }
}

template <class Arch, class F, class G, class Y>
FUSEDOPS_HIDDEN std::size_t transducer_joint_workspace_bytes(const basic_context<Arch>& /*ctx*/, matrix_view<F> /*f*/,
                                                             matrix_view<G> /*g*/, const transducer_layout& layout,
                                                             matrix_view<Y> /*y*/,
                                                             const transducer_joint_options& /*options*/ = {}) {
  return detail::sample_table_bytes(layout);
}

/// df sums over the positions and dg over the frames, from one read of dy.
///
/// f, g     as in forward. Only a ReLU needs them; without one they may be empty views.
/// options  as in forward; a key on the device must still hold the same numbers
template <class Width = any_width, class Arch, class DY, class F, class G, class DF, class DG>
FUSEDOPS_HIDDEN status transducer_joint_backward(const basic_context<Arch>& ctx, matrix_view<DY> dy, matrix_view<F> f,
                                                 matrix_view<G> g, const transducer_layout& layout, matrix_view<DF> df,
                                                 matrix_view<DG> dg, const transducer_joint_options& options = {}) {
  if constexpr (detail::require_alike_sides<F, G>() && detail::require_alike_sides<DF, DG>()) {
    return detail::run_joint_backward<Width>(ctx, matrix_view<const DY>(dy), matrix_view<const F>(f),
                                             matrix_view<const G>(g), layout, df, dg, options);
  } else {
    return {};
  }
}

template <class Arch, class DY, class F, class G, class DF, class DG>
FUSEDOPS_HIDDEN std::size_t transducer_joint_backward_workspace_bytes(
    const basic_context<Arch>& /*ctx*/, matrix_view<DY> dy, matrix_view<F> /*f*/, matrix_view<G> /*g*/,
    const transducer_layout& layout, matrix_view<DF> /*df*/, matrix_view<DG> /*dg*/,
    const transducer_joint_options& /*options*/ = {}) {
  detail::workspace_claims claims;
  [[maybe_unused]] const detail::joint_backward_plan plan(claims, layout, dy.cols);
  return claims.needed();
}

FUSEDOPS_END_NAMESPACE
