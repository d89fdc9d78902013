// The step of dynamic loss scaling: backs off after overflows, and grows after a run of clean steps.
#pragma once

#include "../../arch/call.hpp"
#include "../../device/math.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// It lives on the device, and starts as zeros. Checkpoints may store its 8 bytes, so their layout is fixed.
struct loss_scale_state {
  std::int32_t clean_steps = 0;  ///< since the last overflow, or the last time that growth was due
  std::int32_t overflows = 0;    ///< in a row, counted up to the hysteresis
};

struct update_loss_scale_options {
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int growth_interval = 2000;  ///< the clean steps after which the scale grows
  int hysteresis = 1;          ///< the overflows in a row from which each one backs off
  float min_scale = 0;         ///< backing off stops here
  float* inverse = nullptr;    ///< on the device; gets 1 / the new scale, the factor that unscales gradients
};

namespace FUSEDOPS_DETAIL {

/// One thread. It multiplies in double, as PyTorch does, so that any factor gives the same scales.
struct loss_scale_kernel {
  const std::int32_t* flag;
  const float* norm;  ///< stands in for a null `flag`
  float* scale;
  loss_scale_state* state;
  update_loss_scale_options options;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    const bool overflowed = flag != nullptr ? *flag != 0 : !is_finite(*norm);
    const loss_scale_state before = *state;
    loss_scale_state after;
    float value = *scale;
    if (overflowed) {
      after.overflows = smaller(before.overflows, options.hysteresis - 1) + 1;
      if (after.overflows == options.hysteresis && value > options.min_scale) {
        value = larger(static_cast<float>(value * options.backoff_factor), options.min_scale);
      }
    } else if (before.clean_steps < options.growth_interval - 1) {
      after.clean_steps = before.clean_steps + 1;
    } else {
      const auto grown = static_cast<float>(value * options.growth_factor);
      if (is_finite(grown)) value = grown;
    }
    *state = after;
    *scale = value;
    if (options.inverse != nullptr) *options.inverse = exact_divide(1, value);
  }
};

template <class Arch, class Overflow>
status run_loss_scale_update(const basic_context<Arch>& ctx, const Overflow* overflow,
                             const loss_scale_kernel& kernel) {
  const update_loss_scale_options& options = kernel.options;
  call op(ctx, "update_loss_scale", 1);
  op.reads_elements("overflow", vector(overflow, 1));
  op.writes_elements("scale", vector(kernel.scale, 1));
  op.writes_elements("state", vector(reinterpret_cast<std::int32_t*>(kernel.state), bytes_of<loss_scale_state> / 4));
  if (options.inverse != nullptr) op.writes_elements("inverse", vector(options.inverse, 1));
  op.in_range("growth_factor", options.growth_factor, 1, FLT_MAX);
  op.require(options.backoff_factor > 0 && options.backoff_factor <= 1, "backoff_factor is %g, it must be in (0, 1]",
             options.backoff_factor);
  op.require(options.growth_interval >= 1, "growth_interval is %d, it must be at least 1", options.growth_interval);
  op.require(options.hysteresis >= 1, "hysteresis is %d, it must be at least 1", options.hysteresis);
  op.in_range("min_scale", options.min_scale, 0, FLT_MAX);
  op.launch({1, 1}, kernel);
  return op.result();
}

}  // namespace detail

/// Updates `*scale` and `*state` after a step, which overflowed if the flag is not zero. All three are on the device.
/// With the default hysteresis this is PyTorch's GradScaler. The scale never grows to infinity.
///
/// Fails, and writes nothing, on null or foreign pointers, overlap, or options out of range.
template <class Arch>
FUSEDOPS_HIDDEN status update_loss_scale(const basic_context<Arch>& ctx, const std::int32_t* overflow, float* scale,
                                         loss_scale_state* state, const update_loss_scale_options& options = {}) {
  return detail::run_loss_scale_update(ctx, overflow, {overflow, nullptr, scale, state, options});
}

/// The same from the gradients' norm: the step overflowed if that is infinite or NaN.
template <class Arch>
FUSEDOPS_HIDDEN status update_loss_scale(const basic_context<Arch>& ctx, const float* overflow, float* scale,
                                         loss_scale_state* state, const update_loss_scale_options& options = {}) {
  return detail::run_loss_scale_update(ctx, overflow, {nullptr, overflow, scale, state, options});
}

FUSEDOPS_END_NAMESPACE
