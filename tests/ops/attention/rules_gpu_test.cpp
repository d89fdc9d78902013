// Attention with rules, on the device's own kernels.
#include "gpu_cases.hpp"

namespace fusedops_test {

const std::vector<attention_kind>& attention_kinds() {
  static const std::vector<attention_kind> kinds{
      kind<native, bf16, 64>(rules<rule::dropout>{}),
      kind<native, bf16, 128, 128, float>(rules<rule::soft_cap, rule::bias>{}),
      kind<native, f16, 96>(rules<rule::user_score, rule::alibi, rule::user_mask, rule::dropout>{}),
      kind<native, f16, 64>(rules<rule::bias, rule::dropout>{}),
      kind<native, bf16, 256>(rules<rule::alibi>{}),
  };
  return kinds;
}

}  // namespace fusedops_test
