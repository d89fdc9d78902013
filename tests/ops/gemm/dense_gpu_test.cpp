// gemm and the linear layer, in 16 bits.
#include "bad_arguments.hpp"
#include "cases.hpp"
#include "gpu_targets.hpp"
#include "mlp_gradients.hpp"

namespace fusedops_test {
namespace {

const kinds_under_test dense{
    native::gemm<plain<bf16>, plain<bf16>, bf16>(),
    native::gemm<transposed<plain<bf16>>, transposed<plain<bf16>>, float>(),
    native::linear<plain<bf16>, plain<bf16>, float, activated<act::gelu_tanh, bf16>>(),
    native::linear<plain<bf16>, plain<bf16>, bf16, float>(),
    native::linear_backward<plain<bf16>, plain<bf16>, plain<bf16>, void, bf16, void>(),
    portable::gemm<transposed<plain<f16>>, transposed<plain<f16>>, f16>(),
    portable::linear<plain<bf16>, plain<bf16>, void, activated<act::relu, float>>(),
};
const kinds_under_test layers(mlp_kinds());

}  // namespace
}  // namespace fusedops_test
