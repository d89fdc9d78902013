// The architectures that the products run under on a GPU.
#pragma once

#include "kinds.hpp"

namespace fusedops_test {

using native = on<fo::arch::native>;

#if defined(__HIP__)
using portable = native;
using fp8_arch = fo::arch::gfx942;
using portable_fp8_arch = fp8_arch;
#else
// Under these, Hopper takes the portable loop for aligned factors too.
using portable = on<fo::arch::sm80>;
using fp8_arch = fo::arch::native;
using portable_fp8_arch = fo::arch::sm89;
#endif

using lines_128 = fo::block_scaled<1, 128>;
using squares_128 = fo::block_scaled<128, 128>;

/// What `Kinds<Arch, e4m3, e5m2>::list()` gives, if the file's targets have FP8.
template <template <class, class, class> class Kinds, class Arch>
kind_list fp8_kinds() {
  if constexpr (fo::is_supported<fo::op::gemm, fo::native_e4m3<fp8_arch>, fo::tensor_scaled, fp8_arch>) {
    return Kinds<Arch, fo::native_e4m3<Arch>, fo::native_e5m2<Arch>>::list();
  } else {
    return {};
  }
}

}  // namespace fusedops_test
