// The compile-time query of what is supported.
#include <fusedops/ops/support.hpp>

#include "support/basics.hpp"

namespace fusedops_test {
namespace {

using namespace fo::arch;

struct some_scaling_mode {};

template <class Op, class... Archs>
constexpr bool runs_on_all = (fo::is_supported<Op, bf16, fo::unscaled, Archs> && ...);

}  // namespace

TEST_CASE_TEMPLATE("ops without matrix instructions take plain float, f16 and bf16 on every target", Op,
                   fo::op::rms_norm, fo::op::layer_norm, fo::op::swiglu, fo::op::cross_entropy, fo::op::embedding,
                   fo::op::l2_norm, fo::op::adamw) {
  CHECK(fo::is_supported<Op, float>);
  CHECK(fo::is_supported<Op, const f16>);
  CHECK(runs_on_all<Op, sm75, sm80, sm89, sm90, sm100, sm120, gfx90a, gfx942, gfx950, gfx1100, host<gfx942>>);
  CHECK_FALSE(fo::is_supported<Op, double>);
  CHECK_FALSE(fo::is_supported<Op, int>);
  CHECK_FALSE(fo::is_supported<Op, fo::e4m3>);
  CHECK_FALSE(fo::is_supported<Op, bf16, some_scaling_mode>);
}

}  // namespace fusedops_test
