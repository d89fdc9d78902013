// The products of a layer whose factors come straight from quantize, with both copies.
#include "bad_arguments.hpp"
#include "gpu_targets.hpp"
#include "group_cases.hpp"

namespace fusedops_test {
namespace {

template <class Arch, class E4m3, class E5m2>
struct each_pass {
  static kind_list list() {
    using target = on<Arch>;
    using x = from_quantize<Arch, E4m3, lines_128>;
    using w = from_quantize<Arch, E4m3, squares_128>;
    using dy = from_quantize<Arch, E5m2, fo::tensor_scaled>;
    return {
        target::template linear<x, w, bf16, activated_with_z<act::gelu, bf16>>(),
        target::template linear_backward<dy, x, w, bf16, float, void>(),
        target::template grouped_gemm<x, transposed<w>, std::int32_t, bf16>(),
        target::template grouped_gemm<dy, w, std::int32_t, bf16>(),
        target::template weight_grad<dy, dy, std::int32_t, bf16>(),
    };
  }
};

const kinds_under_test passes(fp8_kinds<each_pass, fp8_arch>());

}  // namespace
}  // namespace fusedops_test
