// The compile-time query of what is supported.
#include <fusedops/ops/support.hpp>

#include "support/basics.hpp"

namespace fusedops_test {
namespace {

using namespace fo::arch;

struct some_scaling_mode {};

template <class Op, class T, class Mode, class... Archs>
constexpr bool runs_on = (fo::is_supported<Op, T, Mode, Archs> && ...);

template <class Op, class T, class Mode, class... Archs>
constexpr bool runs_on_none = (!fo::is_supported<Op, T, Mode, Archs> && ...);

template <class Op, class T, class Mode>
constexpr bool runs_on_all =
    runs_on<Op, T, Mode, sm75, sm80, sm89, sm90, sm100, sm120, gfx90a, gfx942, gfx950, gfx1100, host<gfx942>>;

template <class Op, class... Modes>
constexpr bool takes_all_fp8 = ((runs_on_all<Op, fo::e4m3, Modes> && runs_on_all<Op, fo::e5m2, Modes> &&
                                 runs_on_all<Op, fo::e4m3_fnuz, Modes> && runs_on_all<Op, fo::e5m2_fnuz, Modes>) &&
                                ...);

template <class Op, class T, class... Modes>
constexpr bool takes_none = (!fo::is_supported<Op, T, Modes> && ...);

template <class Arch, class E4m3, class E5m2>
constexpr bool multiplies = std::is_same_v<fo::native_e4m3<Arch>, E4m3> && std::is_same_v<fo::native_e5m2<Arch>, E5m2>;

}  // namespace

TEST_CASE_TEMPLATE("ops without matrix instructions take plain float, f16 and bf16 on every target", Op,
                   fo::op::rms_norm, fo::op::layer_norm, fo::op::activate, fo::op::gated, fo::op::swiglu,
                   fo::op::quantize, fo::op::dequantize, fo::op::amax, fo::op::cross_entropy, fo::op::embedding,
                   fo::op::softmax, fo::op::dropout, fo::op::moe_router, fo::op::moe_permute, fo::op::moe_unpermute,
                   fo::op::multi_tensor, fo::op::optimizer, fo::op::batch_norm, fo::op::focal_loss,
                   fo::op::transducer_joint, fo::op::transducer_loss, fo::op::index_mul_2d) {
  CHECK(fo::is_supported<Op, float>);
  CHECK(fo::is_supported<Op, const f16>);
  CHECK(runs_on_all<Op, bf16, fo::unscaled>);
  CHECK_FALSE(fo::is_supported<Op, double>);
  CHECK_FALSE(fo::is_supported<Op, int>);
  CHECK_FALSE(fo::is_supported<Op, fo::e4m3>);
  CHECK_FALSE(fo::is_supported<Op, bf16, some_scaling_mode>);
}

TEST_CASE_TEMPLATE("every producer takes the modes whose scales stay within a row", Op, fo::op::rms_norm,
                   fo::op::layer_norm, fo::op::activate, fo::op::gated, fo::op::swiglu, fo::op::quantize) {
  CHECK(takes_all_fp8<Op, fo::delayed_scaled, fo::row_scaled, fo::block_scaled<1, 128>, fo::mx_scaled<>>);
  CHECK(runs_on_all<Op, fo::e2m1, fo::mx_scaled<>>);
}

TEST_CASE_TEMPLATE("element-wise ops take taller blocks", Op, fo::op::dropout, fo::op::activate, fo::op::gated,
                   fo::op::swiglu, fo::op::quantize) {
  CHECK(takes_all_fp8<Op, fo::block_scaled<128, 128>, fo::mx_scaled<32, 1>, fo::mx_scaled<32, 32>>);
  CHECK(runs_on_all<Op, fo::e2m1, fo::mx_scaled<32, 1>>);
}

TEST_CASE_TEMPLATE("norms take no taller blocks", Op, fo::op::rms_norm, fo::op::layer_norm) {
  CHECK(takes_none<Op, fo::e4m3, fo::block_scaled<128, 128>, fo::mx_scaled<32, 1>, fo::mx_scaled<32, 32>>);
}

TEST_CASE_TEMPLATE("no fused op takes a mode that needs the tensor's amax", Op, fo::op::rms_norm, fo::op::layer_norm,
                   fo::op::activate, fo::op::gated, fo::op::swiglu) {
  CHECK(takes_none<Op, fo::e4m3, fo::tensor_scaled>);
  CHECK(takes_none<Op, fo::e2m1, fo::nvfp4_scaled<>, fo::nvfp4_scaled<16, 16>>);
}

TEST_CASE_TEMPLATE("quantize, dequantize and permuted rows take every mode that exists, and no other", Op,
                   fo::op::quantize, fo::op::dequantize, fo::op::moe_permute, fo::op::moe_unpermute) {
  CHECK(takes_all_fp8<Op, fo::tensor_scaled>);
  CHECK(runs_on_all<Op, fo::e2m1, fo::nvfp4_scaled<>>);
  CHECK(runs_on_all<Op, const fo::e2m1, fo::nvfp4_scaled<16, 16>>);
  CHECK(takes_none<Op, fo::e4m3, fo::nvfp4_scaled<>, fo::block_scaled<1, 64>, fo::block_scaled<128, 1>,
                   fo::mx_scaled<1, 16>, some_scaling_mode>);
  CHECK(takes_none<Op, fo::e2m1, fo::delayed_scaled, fo::tensor_scaled, fo::row_scaled, fo::block_scaled<1, 128>,
                   fo::nvfp4_scaled<16, 1>>);
  CHECK(takes_none<Op, fo::e8m0, fo::unscaled, fo::mx_scaled<>>);
  CHECK(takes_none<Op, bf16, fo::delayed_scaled, fo::mx_scaled<>>);
  CHECK(takes_none<Op, void, fo::unscaled, fo::delayed_scaled, fo::block_scaled<1, 128>>);
}

TEST_CASE_TEMPLATE("other ops take no scales", Op, fo::op::amax, fo::op::cross_entropy, fo::op::embedding,
                   fo::op::moe_router, fo::op::multi_tensor, fo::op::optimizer) {
  CHECK(takes_none<Op, fo::e4m3, fo::delayed_scaled, fo::row_scaled, fo::mx_scaled<>>);
}

TEST_CASE_TEMPLATE("products take 16 bits where there are matrix instructions", Op, fo::op::gemm, fo::op::grouped_gemm,
                   fo::op::linear) {
  CHECK(runs_on<Op, bf16, fo::unscaled, sm80, sm89, sm90, sm100, sm120, gfx90a, gfx942, gfx950, host<gfx90a>>);
  CHECK(runs_on<Op, const f16, fo::unscaled, sm80, gfx90a>);
  CHECK(runs_on_none<Op, bf16, fo::unscaled, sm75, gfx1100, host<sm75>>);
  CHECK(runs_on_none<Op, float, fo::unscaled, sm90, gfx950>);
  CHECK(runs_on_none<Op, bf16, fo::row_scaled, sm90>);
  CHECK(runs_on_none<Op, fo::e4m3, fo::unscaled, sm90>);
  CHECK(runs_on_none<Op, fo::e4m3, fo::mx_scaled<>, sm90, sm100, gfx950>);
  CHECK(runs_on_none<Op, fo::e4m3, fo::block_scaled<1, 64>, sm90>);
  CHECK(runs_on_none<Op, fo::e2m1, fo::nvfp4_scaled<>, sm100>);
}

TEST_CASE_TEMPLATE("products take a target's own FP8 types under float scales", Mode, fo::tensor_scaled,
                   fo::delayed_scaled, fo::row_scaled, fo::block_scaled<1, 128>, fo::block_scaled<128, 128>) {
  CHECK(runs_on<fo::op::gemm, fo::e4m3, Mode, sm89, sm90, sm100, sm120, gfx950>);
  CHECK(runs_on<fo::op::linear, const fo::e5m2, Mode, sm89, gfx950>);
  CHECK(runs_on<fo::op::grouped_gemm, fo::e4m3_fnuz, Mode, gfx942, host<gfx942>>);
  CHECK(runs_on_none<fo::op::gemm, fo::e4m3, Mode, sm75, sm80, gfx90a, gfx942, gfx1100>);
  CHECK(runs_on_none<fo::op::linear, fo::e5m2_fnuz, Mode, sm90, gfx90a, gfx950>);
  CHECK(runs_on_none<fo::op::grouped_gemm, void, Mode, sm80, gfx90a>);
}

TEST_CASE("linear_cross_entropy takes only a product's 16-bit factors") {
  using op = fo::op::linear_cross_entropy;
  CHECK(runs_on<op, bf16, fo::unscaled, sm80, sm90, gfx90a, gfx950>);
  CHECK(runs_on<op, const f16, fo::unscaled, sm80, gfx942>);
  CHECK(runs_on_none<op, bf16, fo::unscaled, sm75, gfx1100>);
  CHECK(runs_on_none<op, float, fo::unscaled, sm90>);
  CHECK(runs_on_none<op, fo::e4m3, fo::row_scaled, sm90, gfx950>);
}

TEST_CASE("each target's own FP8 types") {
  CHECK(multiplies<sm89, fo::e4m3, fo::e5m2>);
  CHECK(multiplies<sm90, fo::e4m3, fo::e5m2>);
  CHECK(multiplies<gfx950, fo::e4m3, fo::e5m2>);
  CHECK(multiplies<gfx942, fo::e4m3_fnuz, fo::e5m2_fnuz>);
  CHECK(multiplies<host<gfx942>, fo::e4m3_fnuz, fo::e5m2_fnuz>);
  CHECK(multiplies<sm80, void, void>);
  CHECK(multiplies<gfx90a, void, void>);
}

}  // namespace fusedops_test
