// Pointers to the vendors' 16-bit types are accepted as they are, and mean the same numbers.
#if defined(__HIP__)
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include <fusedops/ops/norm/rms_norm.hpp>

#include "support/statuses.hpp"
#include "support/tensor.hpp"

namespace fusedops_test {
namespace {

#if defined(__HIP__)
using vendor_bf16 = __hip_bfloat16;
#else
using vendor_bf16 = __nv_bfloat16;
#endif

// The same view types, and so the same kernels.
static_assert(std::is_same_v<decltype(fo::vector(std::declval<const __half*>(), 1)), fo::vector_view<const f16>>);
static_assert(std::is_same_v<decltype(fo::matrix(std::declval<vendor_bf16*>(), 1, 1)), fo::matrix_view<bf16>>);

}  // namespace

TEST_CASE("rms_norm on the vendor's bfloat16, with a weight of its half") {
  const vendor_bf16 host_x[] = {__float2bfloat16(3), __float2bfloat16(-3)};
  const __half host_weight[] = {__float2half(0.5F), __float2half(1.5F)};
  const device_memory memory(768);
  auto* x = reinterpret_cast<vendor_bf16*>(memory.data());
  auto* weight = reinterpret_cast<__half*>(memory.data() + 256);
  auto* y = reinterpret_cast<vendor_bf16*>(memory.data() + 512);
  copy_bytes(x, host_x, sizeof(host_x));
  copy_bytes(weight, host_weight, sizeof(host_weight));

  require_ok(fo::rms_norm(fo::context(), fo::matrix(static_cast<const vendor_bf16*>(x), 1, 2), fo::vector(weight, 2),
                          fo::matrix(y, 1, 2)));
  vendor_bf16 host_y[2];
  copy_bytes(host_y, y, sizeof(host_y));
  CHECK(__bfloat162float(host_y[0]) == 0.5F);
  CHECK(__bfloat162float(host_y[1]) == -1.5F);
}

}  // namespace fusedops_test
