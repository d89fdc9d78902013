// Plain matrix products, c = a b, from bf16 with fp32 sums: cuBLAS on CUDA, and a simple portable kernel elsewhere.
#pragma once

#include <type_traits>

#include "device.hpp"

#if !defined(FUSEDOPS_HOST) && !defined(__HIP__)
#define TRAINER_USES_CUBLAS
#include <cublas_v2.h>
#endif

namespace trainer {

/// One side of a product: a matrix, or `transposed(matrix)`.
struct factor {
  fo::matrix_view<bf16> stored;
  bool is_transposed;

  factor(fo::matrix_view<bf16> matrix, bool transpose = false) : stored(matrix), is_transposed(transpose) {}

  [[nodiscard]] index_t cols() const { return is_transposed ? stored.rows : stored.cols; }
  [[nodiscard]] index_t row_step() const { return is_transposed ? 1 : stored.stride; }
  [[nodiscard]] index_t col_step() const { return is_transposed ? stored.stride : 1; }
};

inline factor transposed(fo::matrix_view<bf16> matrix) { return {matrix, true}; }

#ifdef TRAINER_USES_CUBLAS

inline void check_cublas(cublasStatus_t result) {
  if (result != CUBLAS_STATUS_SUCCESS) fail("cuBLAS: ", cublasGetStatusString(result));
}

class matmul {
 public:
  explicit matmul(device& dev) {
    check_cublas(cublasCreate(&handle_));
    handle_owner_ = runtime::owner(handle_, cublasDestroy);
    check_cublas(cublasSetStream(handle_, dev.ctx().stream()));
    // With a workspace of ours, cuBLAS allocates nothing inside a graph. Setting the stream would discard it.
    constexpr index_t workspace_bytes = index_t{32} * 1024 * 1024;
    check_cublas(cublasSetWorkspace(handle_, dev.zeros<char>(workspace_bytes).data, workspace_bytes));
  }

  /// cuBLAS is column-major, so it sees the transpose of each matrix, and is asked for c^T = b^T a^T.
  template <class T>
  void operator()(const factor& a, const factor& b, fo::matrix_view<T> c) const {
    const float one = 1;
    const float zero = 0;
    const cudaDataType c_type = std::is_same_v<T, float> ? CUDA_R_32F : CUDA_R_16BF;
    check_cublas(cublasGemmEx(handle_, operation(b), operation(a), to_int(c.cols), to_int(c.rows), to_int(a.cols()),  //
                              &one, b.stored.data, CUDA_R_16BF, to_int(b.stored.stride),                              //
                              a.stored.data, CUDA_R_16BF, to_int(a.stored.stride),                                    //
                              &zero, c.data, c_type, to_int(c.stride), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

 private:
  static cublasOperation_t operation(const factor& side) { return side.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
  static int to_int(index_t extent) { return static_cast<int>(extent); }

  cublasHandle_t handle_ = nullptr;
  runtime::owner handle_owner_;
};

#else

/// Each thread owns a tile of c. There are no barriers: on the host back end each is a fiber switch.
template <class T>
struct multiply_tile {
  static constexpr int tile_rows = 8;
  // A GPU thread must hold the tile in its registers. A CPU compiler needs rows this long to vectorize them.
  static constexpr int tile_cols = runtime::is_gpu ? 8 : 32;

  /// Rows of a, or columns of b: element k of line i is at `i * line_step + k * depth_step`.
  struct lines {
    const bf16* data;
    index_t count;
    index_t line_step;
    index_t depth_step;

    /// Lines past the end read as zero. The first case is apart so that compilers vectorize it.
    template <int Count>
    FUSEDOPS_DEVICE void load(index_t first, index_t k, float (&values)[Count]) const {
      const bf16* from = data + (first * line_step) + (k * depth_step);
      if (line_step == 1 && first + Count <= count) {
        for (int i = 0; i < Count; ++i) values[i] = static_cast<float>(from[i]);
      } else {
        for (int i = 0; i < Count; ++i) values[i] = first + i < count ? static_cast<float>(from[i * line_step]) : 0;
      }
    }
  };

  lines a;
  lines b;
  index_t depth;
  fo::matrix_view<T> c;

  [[nodiscard]] FUSEDOPS_HOST_DEVICE index_t tiles_across() const { return (c.cols + tile_cols - 1) / tile_cols; }
  [[nodiscard]] index_t tiles() const { return (c.rows + tile_rows - 1) / tile_rows * tiles_across(); }

  FUSEDOPS_DEVICE void operator()(index_t tile) const {
    const index_t row = tile / tiles_across() * tile_rows;
    const index_t col = tile % tiles_across() * tile_cols;
    float sums[tile_rows][tile_cols] = {};
    for (index_t k = 0; k < depth; ++k) {
      float from_a[tile_rows];
      float from_b[tile_cols];
      a.load(row, k, from_a);
      b.load(col, k, from_b);
      for (int i = 0; i < tile_rows; ++i) {
        for (int j = 0; j < tile_cols; ++j) sums[i][j] += from_a[i] * from_b[j];
      }
    }
    for (int i = 0; i < tile_rows; ++i) {
      for (int j = 0; j < tile_cols; ++j) {
        if (row + i < c.rows && col + j < c.cols) c.data[((row + i) * c.stride) + col + j] = static_cast<T>(sums[i][j]);
      }
    }
  }
};

class matmul {
 public:
  explicit matmul(device& dev) : dev_(&dev) {}

  template <class T>
  void operator()(const factor& a, const factor& b, fo::matrix_view<T> c) const {
    const multiply_tile<T> product{{a.stored.data, c.rows, a.row_step(), a.col_step()},
                                   {b.stored.data, c.cols, b.col_step(), b.row_step()},
                                   a.cols(),
                                   c};
    dev_->for_each("matmul", product.tiles(), product);
  }

 private:
  const device* dev_;
};

#endif

}  // namespace trainer
