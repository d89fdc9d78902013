// What the options of every optimizer are made of.
#pragma once

#include "../../core/views.hpp"

FUSEDOPS_BEGIN_NAMESPACE

// Not hidden: the public type befriends it.
namespace detail {
struct hyperparameter_access;
}  // namespace detail

/// A number, `on_device(pointer)` or `per_group(values)`.
class hyperparameter {
 public:
  constexpr hyperparameter(double fixed = 0) : exact_(fixed), rounded_(static_cast<float>(fixed)) {}
  constexpr hyperparameter(const scalar& value)
      : exact_(value.value), rounded_(value.value), is_fixed_(!value.is_on_device), values_(value.pointer) {}

 private:
  friend struct detail::hyperparameter_access;

  double exact_;
  float rounded_;
  bool is_fixed_ = true;
  bool is_per_group_ = false;
  const float* values_ = nullptr;
  index_t count_ = 1;
};

struct step_options {
  const float* grad_norm = nullptr;    ///< on the device: `l2_norm` of all gradients as stored
  scalar max_grad_norm = 0;            ///< if positive, clips the unscaled gradients to this norm; needs grad_norm
  scalar loss_scale = 1;               ///< the gradients are divided by it
  bool skip_nonfinite = false;         ///< change nothing at all when grad_norm is infinite or NaN
  const std::int32_t* skip = nullptr;  ///< on the device: change nothing at all unless it is 0
  /// On the device: each tensor's place in the `per_group` vectors. Without it, each tensor is a group of its own.
  vector_view<const std::int32_t> groups = none;
  bool advance_step = true;           ///< of several calls that share a step counter, only the last advances it
  bool maximize = false;              ///< negates the gradients
  bool grad_norm_is_squared = false;  ///< as it is after ranks have added up their `l2_norm` with `squared`
};

namespace detail {

struct hyperparameter_access {
  static hyperparameter of_groups(vector_view<const float> values) {
    hyperparameter made = on_device(values.data);
    made.is_per_group_ = true;
    made.count_ = values.size;
    return made;
  }

  FUSEDOPS_HOST_DEVICE static bool is_fixed(const hyperparameter& value) { return value.is_fixed_; }
  static bool is_per_group(const hyperparameter& value) { return value.is_per_group_; }
  static vector_view<const float> on_the_device(const hyperparameter& value) { return {value.values_, value.count_}; }

  /// Zero unless it is fixed.
  static double exact(const hyperparameter& value) { return value.exact_; }
  static bool is_always_zero(const hyperparameter& value) { return value.is_fixed_ && value.exact_ == 0; }

  FUSEDOPS_HOST_DEVICE static float of_group(const hyperparameter& value, int group) {
    return value.is_fixed_ ? value.rounded_ : value.values_[value.is_per_group_ ? group : 0];
  }
};

}  // namespace detail

/// A hyperparameter with a value on the device for each parameter group.
FUSEDOPS_HIDDEN inline hyperparameter per_group(vector_view<const float> values) {
  return detail::hyperparameter_access::of_groups(values);
}

FUSEDOPS_END_NAMESPACE
