// Attention in f16 and at the other head sizes, on the device's own kernels.
#include "gpu_cases.hpp"

namespace fusedops_test {

const std::vector<attention_kind>& attention_kinds() {
  static const std::vector<attention_kind> kinds{
      kind<native, f16, 128>(), kind<native, f16, 40>(),       kind<native, bf16, 192, 128>(),
      kind<native, f16, 256>(), kind<native, bf16, 64, 128>(), kind<native, bf16, 160>(),
  };
  return kinds;
}

}  // namespace fusedops_test
