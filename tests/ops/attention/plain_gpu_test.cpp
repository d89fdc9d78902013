// Attention without rules at the usual sizes, on the device's own kernels.
#include "gpu_cases.hpp"

namespace fusedops_test {

const std::vector<attention_kind>& attention_kinds() {
  static const std::vector<attention_kind> kinds{
      kind<native, bf16, 64>(),
      kind<native, bf16, 128>(),
  };
  return kinds;
}

}  // namespace fusedops_test
