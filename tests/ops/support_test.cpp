// The compile-time query of what is supported.
#include <fusedops/ops/support.hpp>

#include "support/basics.hpp"

namespace fusedops_test {
namespace {

struct some_scaling_mode {};

template <class Op, class... Archs>
constexpr bool runs_on_all = (fo::is_supported<Op, bf16, fo::unscaled, Archs> && ...);

}  // namespace

TEST_CASE_TEMPLATE("ops without matrix instructions take plain float, f16 and bf16 on every target", Op,
                   fo::op::rms_norm, fo::op::layer_norm, fo::op::swiglu, fo::op::cross_entropy, fo::op::embedding,
                   fo::op::l2_norm, fo::op::adamw) {
  namespace arch = fo::arch;
  CHECK(fo::is_supported<Op, float>);
  CHECK(fo::is_supported<Op, const f16>);
  CHECK(runs_on_all<Op, arch::sm75, arch::sm80, arch::sm89, arch::sm90, arch::sm100, arch::sm120, arch::gfx90a,
                    arch::gfx942, arch::gfx950, arch::gfx1100, arch::host<arch::gfx942>>);
  CHECK_FALSE(fo::is_supported<Op, double>);
  CHECK_FALSE(fo::is_supported<Op, int>);
  CHECK_FALSE(fo::is_supported<Op, fo::e4m3>);
  CHECK_FALSE(fo::is_supported<Op, bf16, some_scaling_mode>);
}

}  // namespace fusedops_test
