// The products of FP8 codes under drawn scales, in each mode.
#include "bad_arguments.hpp"
#include "gpu_targets.hpp"
#include "group_cases.hpp"

namespace fusedops_test {
namespace {

template <class Arch, class E4m3, class E5m2>
struct each_mode {
  static kind_list list() {
    using target = on<Arch>;
    return {
        target::template grouped_gemm<scaled<E4m3, lines_128>, transposed<scaled<E4m3, squares_128>>, std::int32_t,
                                      float>(),
        target::template grouped_gemm<scaled<E5m2, fo::row_scaled>, transposed<scaled<E4m3, fo::row_scaled>>,
                                      std::int64_t, bf16>(),
        target::template weight_grad<transposed<scaled<E5m2, lines_128>>, transposed<scaled<E4m3, lines_128>>,
                                     std::int32_t, float>(),
        target::template gemm<scaled<E5m2, squares_128>, transposed<scaled<E5m2, fo::row_scaled>>, f16>(),
        target::template linear<scaled<E4m3, fo::delayed_scaled>, scaled<E5m2, fo::tensor_scaled>, bf16, float>(),
    };
  }
};

const kinds_under_test modes(fp8_kinds<each_mode, fp8_arch>());
const kinds_under_test portable_modes(fp8_kinds<each_mode, portable_fp8_arch>());

}  // namespace
}  // namespace fusedops_test
