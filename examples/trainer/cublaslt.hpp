// cuBLASLt's product of block-scaled FP8 matrices. It came with CUDA 12.9, and runs on Hopper.
#pragma once

#include <memory>
#include <type_traits>

#include "cublas.hpp"
#include "fp8_matrix.hpp"

#if defined(TRAINER_HAS_CUBLAS) && CUDART_VERSION >= 12090
#include <cublasLt.h>

namespace trainer {

class cublaslt {
 public:
  explicit cublaslt(device& dev) : stream_(dev.ctx().stream()), workspace_(dev.zeros<char>(workspace_bytes).data) {
    handle_ = create(cublasLtCreate, cublasLtDestroy);
    preference_ = create(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const std::uint64_t bytes = workspace_bytes;
    check_cublas(cublasLtMatmulPreferenceSetAttribute(preference_.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                      &bytes, sizeof(bytes)));
  }

  /// c = a b^T, or false if cuBLASLt has no kernel for this GPU and these sizes.
  /// It is column-major, so it is asked for c^T = b a^T. That is "TN", the only form that it has in FP8.
  template <class A, class B, class T>
  [[nodiscard]] bool try_multiply(const fp8_matrix<fo::e4m3, A>& a, const fp8_matrix<fo::e4m3, B>& b,
                                  fo::matrix_view<T> c) const {
    if (c.rows % 16 != 0 || c.cols % 16 != 0 || a.codes.cols % 16 != 0) return false;

    const auto product = create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check_cublas(cublasLtMatmulDescSetAttribute(product.get(), attribute, static_cast<void*>(&value), sizeof(value)));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, scale_mode<B>);
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, b.scales);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, scale_mode<A>);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, a.scales);
    const auto left = layout_of(b.codes, CUDA_R_8F_E4M3);
    const auto right = layout_of(a.codes, CUDA_R_8F_E4M3);
    const auto result = layout_of(c, std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_16BF);

    // Which status stands for "not on this GPU" differs between versions.
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t search =
        cublasLtMatmulAlgoGetHeuristic(handle_.get(), product.get(), left.get(), right.get(), result.get(),
                                       result.get(), preference_.get(), 1, &best, &found);
    if (search != CUBLAS_STATUS_SUCCESS || found == 0) return false;

    const float one = 1;
    const float zero = 0;
    check_cublas(cublasLtMatmul(handle_.get(), product.get(), &one, b.codes.data, left.get(), a.codes.data, right.get(),
                                &zero, c.data, result.get(), c.data, result.get(), &best.algo, workspace_,
                                workspace_bytes, stream_));
    return true;
  }

 private:
  static constexpr index_t workspace_bytes = index_t{32} * 1024 * 1024;

  template <class Mode>
  static constexpr cublasLtMatmulMatrixScale_t scale_mode =
      std::is_same_v<Mode, blocks_1x128> ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F
                                         : CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;

  template <class Make, class Object, class... Arguments>
  static std::shared_ptr<Object> create(Make make, cublasStatus_t (*destroy)(Object*), Arguments... arguments) {
    Object* object = nullptr;
    check_cublas(make(&object, arguments...));
    return {object, destroy};
  }

  template <class T>
  static auto layout_of(fo::matrix_view<T> x, cudaDataType type) {
    return create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type, x.cols, x.rows, x.stride);
  }

  fo::stream_t stream_;
  void* workspace_;
  std::shared_ptr<cublasLtContext> handle_;
  std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference_;
};

}  // namespace trainer

#else

namespace trainer {

class cublaslt {
 public:
  explicit cublaslt(device& /*dev*/) {}

  template <class... Matrices>
  [[nodiscard]] bool try_multiply(const Matrices&... /*matrices*/) const {
    return false;
  }
};

}  // namespace trainer

#endif
