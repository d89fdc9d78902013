// cuBLASLt multiplies quantized tensors as they are. Blocks have very different magnitudes, so a scale that it looked
// for in another place would spoil the product.
#include <cublasLt.h>

#include <cmath>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <memory>

#include "support/random.hpp"
#include "support/statuses.hpp"
#include "support/tensor.hpp"

#if CUDART_VERSION >= 12090  // which brought the scale modes for rows and for blocks of 128

namespace fusedops_test {
namespace {

using fo::e2m1;
using fo::e4m3;
using fo::e5m2;
namespace layout = fo::scale_layout;

/// Of c[m, n] = a[m, k] b[n, k]^T.
struct product_shape {
  index_t m, n, k;
};

// cuBLASLt wants multiples of 16, and of 32 along FP4 rows. The second shape has partial blocks at every edge, and
// scale grids that need padding: three blocks of 128 along k, eleven of 32 and twenty-two of 16.
constexpr product_shape shapes[] = {{256, 384, 512}, {208, 272, 352}};

constexpr index_t workspace_bytes = index_t{32} << 20;

/// Compute capabilities are 10 * major + minor.
bool runs_here(int first_capability, int last_capability) {
  cudaDeviceProp gpu{};
  require_success(cudaGetDeviceProperties(&gpu, 0));
  const int capability = (10 * gpu.major) + gpu.minor;
  const bool runs = first_capability <= capability && capability <= last_capability;
  if (!runs) MESSAGE("skipped: cuBLASLt has no such product on sm_", capability);
  return runs;
}
bool has_fp8() { return runs_here(89, INT_MAX); }
bool is_hopper() { return runs_here(90, 90); }
bool is_blackwell() { return runs_here(100, INT_MAX); }

/// Each block's magnitude is its own, within a factor of 256.
numbers uneven_blocks(fo::extents shape, fo::extents block, std::uint64_t seed) {
  random_source random(seed);
  const numbers exponents = random.many_between(shape.rows * shape.cols, -4, 4);
  numbers values = random.many_between(shape.rows * shape.cols, -1, 1);
  for (index_t i = 0; i < shape.rows * shape.cols; ++i) {
    values[i] *= std::exp2(exponents[(i / shape.cols / block.rows * shape.cols) + (i % shape.cols / block.cols)]);
  }
  return values;
}

/// One side of a product, as cuBLASLt is told about it.
struct operand {
  fo::extents shape;
  cudaDataType type;
  cublasLtMatmulMatrixScale_t scale_mode;
  device_memory codes{shape.rows * shape.cols};
  device_memory scales{shape.rows * shape.cols};
  numbers dequantized{};
};

enum class copy { straight, transposed };

/// Quantizes new values into `side`. A transposed copy comes from one read with a straight one, as in a backward pass.
template <class T, class Mode, class Layout = layout::plain, copy Copy = copy::straight>
void fill(operand& side, fo::extents block, std::uint64_t seed, const typename Mode::options& options = {}) {
  const auto view = [&](const operand& of) {
    const auto [rows, cols] = of.shape;
    auto* scales = reinterpret_cast<typename Mode::scale_type*>(of.scales.data());
    fill_bytes(scales, poison, of.scales.bytes());
    return fo::quantized<Mode, Layout>(fo::matrix(reinterpret_cast<T*>(of.codes.data()), rows, cols),
                                       fo::vector(scales, fo::scale_count<Mode, Layout>(rows, cols)), options);
  };
  const device_memory workspace(1 << 20);
  fo::context ctx;
  ctx.set_workspace(workspace.data(), workspace.bytes());

  const auto q = view(side);
  if constexpr (Copy == copy::transposed) {
    const operand straight{{side.shape.cols, side.shape.rows}, side.type, side.scale_mode};
    const buffer<bf16> x(straight.shape, uneven_blocks(straight.shape, {block.cols, block.rows}, seed));
    require_ok(fo::quantize(ctx, x.matrix(), fo::both(view(straight), fo::transposed(q))));
    require_success(cudaDeviceSynchronize());
  } else {
    const buffer<bf16> x(side.shape, uneven_blocks(side.shape, block, seed));
    require_ok(fo::quantize(ctx, x.matrix(), q));
    require_success(cudaDeviceSynchronize());
  }
  const buffer<float> values(side.shape);
  require_ok(fo::dequantize(ctx, q, values.matrix()));
  side.dequantized = values.read();
}

void require_cublas(cublasStatus_t result, const std::string& step) {
  REQUIRE_MESSAGE(result == CUBLAS_STATUS_SUCCESS, step, ": ", std::string(cublasLtGetStatusName(result)),
                  "; CUBLASLT_LOG_LEVEL=4 tells why");
}

template <class Make, class Object, class... Arguments>
std::shared_ptr<Object> create(Make make, cublasStatus_t (*destroy)(Object*), Arguments... arguments) {
  Object* object = nullptr;
  require_cublas(make(&object, arguments...), "creating an object");
  return {object, destroy};
}

/// cuBLASLt is column-major, so it is asked for c^T = b a^T: "TN", which every GPU with FP8 has.
numbers cublaslt_product(const operand& a, const operand& b, float alpha) {
  const auto layout_of = [](fo::extents shape, cudaDataType type) {
    return create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type, shape.cols, shape.rows, shape.cols);
  };
  const fo::extents shape{a.shape.rows, b.shape.rows};
  const auto left = layout_of(b.shape, b.type);
  const auto right = layout_of(a.shape, a.type);
  const auto result = layout_of(shape, CUDA_R_32F);

  const auto product = create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    require_cublas(cublasLtMatmulDescSetAttribute(product.get(), attribute, static_cast<void*>(&value), sizeof(value)),
                   "an attribute");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, b.scale_mode);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, b.scales.data());
  set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, a.scale_mode);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, a.scales.data());

  const auto handle = create(cublasLtCreate, cublasLtDestroy);
  const auto preference = create(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
  const std::uint64_t bytes = workspace_bytes;
  require_cublas(cublasLtMatmulPreferenceSetAttribute(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                      &bytes, sizeof(bytes)),
                 "a preference");
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  require_cublas(cublasLtMatmulAlgoGetHeuristic(handle.get(), product.get(), left.get(), right.get(), result.get(),
                                                result.get(), preference.get(), 1, &best, &found),
                 "the search for a kernel");
  REQUIRE(found == 1);

  const device_memory workspace(workspace_bytes);
  std::vector<float> values(shape.rows * shape.cols);
  const device_memory c(shape.rows * shape.cols * index_t{sizeof(float)});
  fill_bytes(c.data(), poison, c.bytes());
  const float zero = 0;
  require_cublas(cublasLtMatmul(handle.get(), product.get(), &alpha, b.codes.data(), left.get(), a.codes.data(),
                                right.get(), &zero, c.data(), result.get(), c.data(), result.get(), &best.algo,
                                workspace.data(), workspace_bytes, nullptr),
                 "the product");
  copy_bytes(values.data(), c.data(), c.bytes());
  return {values.begin(), values.end()};
}

/// Hopper's FP8 instructions cut each term to about 14 bits of the largest one, so the bound is far above fp32's.
void check_product(const operand& a, const operand& b, float alpha = 1) {
  constexpr double share_of_terms = 0x1p-8;
  const auto [m, k] = a.shape;
  const index_t n = b.shape.rows;
  const numbers c = cublaslt_product(a, b, alpha);
  std::string complaint;
  for (index_t i = 0; i < m * n && complaint.empty(); ++i) {
    double sum = 0;
    double magnitudes = 0;
    for (index_t j = 0; j < k; ++j) {
      const double term = a.dequantized[(i / n * k) + j] * b.dequantized[(i % n * k) + j];
      sum += term;
      magnitudes += std::abs(term);
    }
    const double error = share_of_terms * magnitudes;
    if (magnitudes > 0 && std::abs(c[i] - sum) <= error) continue;
    complaint = text("c[%ld][%ld] of %ld x %ld is %.9g, not %.9g +- %.3g", i / n, i % n, m, n, c[i], sum, error);
  }
  check_no_complaint(complaint);
}

}  // namespace

TEST_CASE("cuBLASLt multiplies tensors with current scales") {
  if (!has_fp8()) return;
  for (const auto [m, n, k] : shapes) {
    operand a{{m, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F};
    operand b{{n, k}, CUDA_R_8F_E5M2, CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F};
    fill<e4m3, fo::tensor_scaled>(a, a.shape, 1);
    fill<e5m2, fo::tensor_scaled>(b, b.shape, 2);
    check_product(a, b);
  }
}

TEST_CASE("cuBLASLt multiplies tensors with delayed scales") {
  if (!has_fp8()) return;
  const buffer<float> multipliers({1, 2}, {27.3, 3001});
  for (const auto [m, n, k] : shapes) {
    operand a{{m, k}, CUDA_R_8F_E5M2, CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F};
    operand b{{n, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F};
    fill<e5m2, fo::delayed_scaled>(a, a.shape, 3, {.multiplier = multipliers.pointer() + 1});
    fill<e4m3, fo::delayed_scaled, layout::plain, copy::transposed>(b, b.shape, 4,
                                                                    {.multiplier = multipliers.pointer()});
    check_product(a, b);
  }
}

TEST_CASE("cuBLASLt multiplies tensors with a scale for each row") {
  if (!is_hopper()) return;
  for (const auto [m, n, k] : shapes) {
    operand a{{m, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F};
    operand b{{n, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F};
    fill<e4m3, fo::row_scaled>(a, {1, k}, 5);
    fill<e4m3, fo::row_scaled>(b, {1, k}, 6);
    check_product(a, b);
  }
}

TEST_CASE("cuBLASLt multiplies 1x128 blocks by 128x128 blocks") {
  if (!is_hopper()) return;
  using tiles = fo::block_scaled<128, 128>;
  for (const auto [m, n, k] : shapes) {
    operand a{{m, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F};
    operand b{{n, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F};
    fill<e4m3, fo::block_scaled<1, 128>, layout::transposed>(a, {1, 128}, 7);
    fill<e4m3, tiles, layout::padded>(b, {128, 128}, 8);
    check_product(a, b);

    INFO("with a transposed copy, and scales that are not powers of two");
    fill<e4m3, tiles, layout::padded, copy::transposed>(b, {128, 128}, 9, {.power_of_two = false});
    check_product(a, b);
  }
}

TEST_CASE("cuBLASLt multiplies transposed copies in 1x128 blocks") {
  if (!is_hopper()) return;
  for (const auto [m, n, k] : shapes) {
    operand a{{m, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F};
    operand b{{n, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F};
    fill<e4m3, fo::block_scaled<1, 128>, layout::transposed, copy::transposed>(a, {1, 128}, 10);
    fill<e4m3, fo::block_scaled<1, 128>, layout::transposed, copy::transposed>(b, {1, 128}, 11);
    check_product(a, b);
  }
}

TEST_CASE("cuBLASLt multiplies MXFP8") {
  if (!is_blackwell()) return;
  for (const auto [m, n, k] : shapes) {
    operand a{{m, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0};
    operand b{{n, k}, CUDA_R_8F_E4M3, CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0};
    fill<e4m3, fo::mx_scaled<>, layout::swizzled>(a, {1, 32}, 12);
    fill<e4m3, fo::mx_scaled<>, layout::swizzled>(b, {1, 32}, 13);
    check_product(a, b);
  }
}

TEST_CASE("cuBLASLt multiplies NVFP4, with the tensors' scales in alpha") {
  if (!is_blackwell()) return;
  const buffer<float> amaxes({1, 2});
  for (const auto [m, n, k] : shapes) {
    operand a{{m, k}, CUDA_R_4F_E2M1, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3};
    operand b{{n, k}, CUDA_R_4F_E2M1, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3};
    fill<e2m1, fo::nvfp4_scaled<>, layout::swizzled>(a, {1, 16}, 14, {.amax = amaxes.pointer()});
    fill<e2m1, fo::nvfp4_scaled<>, layout::swizzled>(b, {1, 16}, 15, {.amax = amaxes.pointer() + 1});
    const numbers amax = amaxes.read();
    check_product(a, b, static_cast<float>(amax[0] / 2688 * amax[1] / 2688));
  }
}

}  // namespace fusedops_test

#else

TEST_CASE("cuBLASLt multiplies quantized tensors") { MESSAGE("skipped: it needs CUDA 12.9"); }

#endif
