// The portable attention kernels, whatever else the device has.
#include "gpu_cases.hpp"

namespace fusedops_test {

const std::vector<attention_kind>& attention_kinds() {
  static const std::vector<attention_kind> kinds{
      kind<portable, bf16, 128>(),
      kind<portable, f16, 64>(rules<rule::user_mask, rule::alibi, rule::dropout>{}),
      kind<portable, bf16, 32>(rules<rule::bias, rule::soft_cap>{}),
      kind<portable, bf16, 256>(),
  };
  return kinds;
}

}  // namespace fusedops_test
