// cuBLAS's bf16 product, for --cublas. It can be the faster one where a result has too few tiles to fill the GPU.
#pragma once

#include <type_traits>

#include "device.hpp"

#if !defined(FUSEDOPS_HOST) && !defined(__HIP__)
#define TRAINER_HAS_CUBLAS
#include <cublas_v2.h>
#endif

namespace trainer {

enum class side : std::uint8_t { straight, transposed };

#ifdef TRAINER_HAS_CUBLAS

inline void check_cublas(cublasStatus_t result) {
  if (result != CUBLAS_STATUS_SUCCESS) fail("cuBLAS: ", cublasGetStatusString(result));
}

class cublas {
 public:
  static constexpr bool exists = true;

  explicit cublas(device& dev) {
    check_cublas(cublasCreate(&handle_));
    handle_owner_ = runtime::owner(handle_, cublasDestroy);
    check_cublas(cublasSetStream(handle_, dev.ctx().stream()));
    // With a workspace of ours, cuBLAS allocates nothing inside a graph. Setting the stream would discard it.
    constexpr index_t workspace_bytes = index_t{32} * 1024 * 1024;
    check_cublas(cublasSetWorkspace(handle_, dev.zeros<char>(workspace_bytes).data, workspace_bytes));
  }

  /// c = a b. cuBLAS is column-major, so it sees the transpose of each matrix, and is asked for c^T = b^T a^T.
  template <class T>
  void multiply(fo::matrix_view<bf16> a, side a_side, fo::matrix_view<bf16> b, side b_side,
                fo::matrix_view<T> c) const {
    const float one = 1;
    const float zero = 0;
    const index_t depth = a_side == side::transposed ? a.rows : a.cols;
    const cudaDataType c_type = std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_16BF;
    check_cublas(cublasGemmEx(handle_, operation(b_side), operation(a_side), to_int(c.cols), to_int(c.rows),
                              to_int(depth),                                                                       //
                              &one, b.data, CUDA_R_16BF, to_int(b.stride), a.data, CUDA_R_16BF, to_int(a.stride),  //
                              &zero, c.data, c_type, to_int(c.stride), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

 private:
  static cublasOperation_t operation(side which) { return which == side::transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
  static int to_int(index_t extent) { return static_cast<int>(extent); }

  cublasHandle_t handle_ = nullptr;
  runtime::owner handle_owner_;
};

#else

struct cublas {
  static constexpr bool exists = false;

  explicit cublas(device& /*dev*/) {}

  template <class... Arguments>
  void multiply(const Arguments&... /*arguments*/) const {}
};

#endif

}  // namespace trainer
