// The matrix products under the traits of each target that has them. One file, because the cases take longer to
// compile than the kernels do here.
#include "bad_arguments.hpp"
#include "group_cases.hpp"
#include "mlp_gradients.hpp"

namespace fusedops_test {
namespace {

using std::int32_t;
using std::int64_t;

using sm80 = on<fo::arch::host<fo::arch::sm80>>;
using sm89 = on<fo::arch::host<fo::arch::sm89>>;
using gfx90a = on<fo::arch::host<fo::arch::gfx90a>>;
using gfx942 = on<fo::arch::host<fo::arch::gfx942>>;
using gfx950 = on<fo::arch::host<fo::arch::gfx950>>;

using lines_128 = fo::block_scaled<1, 128>;
using squares_128 = fo::block_scaled<128, 128>;

const kinds_under_test grouped{
    gfx90a::grouped_gemm<plain<bf16>, transposed<plain<bf16>>, int64_t, bf16>(),
    gfx90a::grouped_gemm<plain<bf16>, plain<bf16>, int64_t, bf16>(),
    gfx90a::weight_grad<plain<bf16>, plain<bf16>, int32_t, float>(),
    gfx942::grouped_gemm<plain<f16>, transposed<plain<f16>>, int32_t, activated<act::silu, f16>>(),
    gfx942::grouped_gemm<plain<f16>, plain<f16>, int32_t, float>(),
    gfx942::weight_grad<plain<f16>, plain<f16>, int64_t, f16>(),
    gfx950::grouped_gemm<plain<bf16>, transposed<plain<bf16>>, int32_t, float>(),
    gfx950::grouped_gemm<plain<f16>, plain<f16>, int32_t, bf16>(),
    gfx950::weight_grad<plain<bf16>, plain<bf16>, int32_t, bf16>(),
    sm80::weight_grad<plain<f16>, plain<f16>, int32_t, float>(),
};

// With the MLP's three products, sm80 has all four transpositions.
const kinds_under_test dense{sm80::gemm<transposed<plain<bf16>>, transposed<plain<bf16>>, float>()};
const kinds_under_test layers(mlp_kinds());

using activations = from_quantize<fo::arch::host<fo::arch::gfx942>, fo::e4m3_fnuz, lines_128>;

const kinds_under_test fp8{
    gfx942::grouped_gemm<scaled<fo::e5m2_fnuz, lines_128>, transposed<scaled<fo::e4m3_fnuz, squares_128>>, int32_t,
                         float>(),
    gfx942::weight_grad<activations, activations, int64_t, float>(),
    gfx950::grouped_gemm<scaled<fo::e4m3, fo::row_scaled>, transposed<scaled<fo::e5m2, fo::row_scaled>>, int32_t,
                         bf16>(),
    gfx950::weight_grad<transposed<scaled<fo::e5m2, fo::tensor_scaled>>, transposed<scaled<fo::e4m3, squares_128>>,
                        int32_t, float>(),
    sm89::linear<scaled<fo::e4m3, fo::delayed_scaled>, scaled<fo::e4m3, fo::tensor_scaled>, bf16, bf16>(),
    gfx942::linear_backward<activations, activations, activations, bf16, float, void>(),
};

}  // namespace
}  // namespace fusedops_test
