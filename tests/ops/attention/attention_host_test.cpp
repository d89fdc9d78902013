// Attention under the traits of each target with matrix instructions. One file, because the cases take longer to
// compile than the kernels do here.
#include "bad_arguments.hpp"
#include "edge_cases.hpp"
#include "promises.hpp"
#include "reference_cases.hpp"

namespace fusedops_test {

const std::vector<attention_kind>& attention_kinds() {
  using sm80 = fo::arch::host<fo::arch::sm80>;
  using gfx90a = fo::arch::host<fo::arch::gfx90a>;
  using gfx942 = fo::arch::host<fo::arch::gfx942>;
  using gfx950 = fo::arch::host<fo::arch::gfx950>;
  static const std::vector<attention_kind> kinds{
      kind<sm80, bf16, 128>(),
      kind<gfx942, f16, 96>(),
      kind<gfx90a, bf16, 64, 64, float>(rules<rule::soft_cap, rule::bias, rule::dropout>{}),
      kind<gfx950, f16, 64>(rules<rule::user_score, rule::alibi, rule::user_mask>{}),
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      kind<sm80, f16, 32>(rules<rule::bias, rule::soft_cap, rule::dropout>{}),
      kind<gfx950, bf16, 192, 128>(rules<rule::dropout>{}),
      kind<gfx90a, bf16, 256>(),
#endif
  };
  return kinds;
}

}  // namespace fusedops_test
