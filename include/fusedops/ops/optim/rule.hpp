// What an optimizer's rule is given: `rule_checks` on the host, and `step_info` on the device.
#pragma once

#include <cfloat>

#include "../../core/operands.hpp"
#include "step_options.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// One tensor at one step.
struct step_info {
  std::int64_t number;  ///< 1 in the first step
  int tensor;           ///< its place in the lists
  int group;

  FUSEDOPS_DEVICE float operator[](const hyperparameter& value) const {
    return detail::hyperparameter_access::of_group(value, group);
  }
};

/// A rule declares each of its hyperparameters here, which is what validates them and bounds the group indices.
class rule_checks {
 public:
  /// The range applies to a fixed number. NaN is in no range.
  void reads(const char* name, const hyperparameter& value, double low = 0, double high = FLT_MAX) {
    using access = detail::hyperparameter_access;
    if (access::is_fixed(value)) {
      const double fixed = access::exact(value);
      return call_->require(fixed >= low && fixed <= high, "%s is %g, it must be in [%g, %g]", name, fixed, low, high);
    }
    const vector_view<const float> values = access::on_the_device(value);
    call_->reads_elements(name, values);
    if (!access::is_per_group(value)) return;
    if (first_per_group_ == nullptr) {
      first_per_group_ = name;
      group_count_ = values.size;
    }
    call_->require(values.size == group_count_, "%s has %lld groups, %s has %lld", name, values.size, first_per_group_,
                   group_count_);
  }

  /// For any other argument or condition.
  [[nodiscard]] operands& call() const { return *call_; }

 protected:
  explicit rule_checks(operands& call) : call_(&call) {}

  operands* call_;
  const char* first_per_group_ = nullptr;
  index_t group_count_ = 0;
};

FUSEDOPS_END_NAMESPACE
