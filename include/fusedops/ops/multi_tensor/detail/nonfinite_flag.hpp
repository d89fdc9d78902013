// The flag that says whether a call has read an infinity or a NaN.
#pragma once

#include "../../../device/clear.hpp"
#include "../../../device/math.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct nonfinite_flag {
  std::int32_t* word;  ///< may be null

  void declare(call_checks& op) const {
    if (word != nullptr) op.writes_elements("nonfinite", vector(word, 1));
  }

  /// After all declarations, and before the kernel that raises it.
  template <class Arch>
  void start(call<Arch>& op, bool accumulate) const {
    if (word != nullptr && !accumulate) launch_clear(op, vector(word, 1));
  }

  /// All writers store the same value, so it takes no atomic, and a wave's stores merge into one.
  FUSEDOPS_DEVICE void raise_unless_finite(float amax) const {
    if (!is_finite(amax) && word != nullptr) *word = 1;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
