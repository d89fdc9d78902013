// Describes matrices to Hopper's copy engine (TMA), so that a box of rows can end at any row.
//
// The engine clips a box only at the ends of the map, but a group ends anywhere. So the map has the rows twice: a
// window, and the row just after that window. A box that starts near the window's bottom is clipped there, wherever the
// window lies. Clipped elements are read as zero, and not written.
//
// That adds a window's height to every address. The map's own address cannot be lowered to make up for it, because the
// engine faults unless that is mapped. One more axis takes it off again, by wrapping around 2^64.
#pragma once

#include "runtime.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The driver's CUtensorMap.
struct alignas(64) tensor_map {
  std::uint64_t opaque[16];
};

/// `count` matrices, `step` elements apart.
struct mapped_matrices {
  const void* data;
  int element_bytes;
  index_t rows, cols, stride;
  index_t count, step;
};

inline constexpr int map_window_rows = 1 << 30;

/// The coordinates of a box. `col` is a multiple of 16 bytes.
struct box_position {
  int col, window_row, window_end, matrix;
};

/// The box of rows from `row` on, of which only those before `end` exist.
template <int BoxRows>
FUSEDOPS_DEVICE box_position box_at(int matrix, int row, int end, int col) {
  const int rows = clamped(end - row, 0, BoxRows);
  return {col, map_window_rows - rows, row + rows, matrix};
}

/// For boxes of `box_rows` by 128 bytes, which are swizzled in shared memory. False if the engine cannot take them.
inline bool encode_tensor_map(tensor_map& map, const mapped_matrices& matrices, int box_rows) {
  // cuTensorMapEncodeTiled and its enumerations, spelled out so that neither cuda.h nor libcuda is needed.
  using encoder = int (*)(tensor_map*, int, std::uint32_t, const void*, const std::uint64_t*, const std::uint64_t*,
                          const std::uint32_t*, const std::uint32_t*, int, int, int, int);
  constexpr int as_bytes = 0;
  constexpr int as_halves = 1;
  constexpr int as_floats = 7;
  constexpr int swizzle_128_bytes = 3;
  constexpr int fetch_256_bytes = 3;
  static const encoder encode = [] {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    problem_of(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault));
#else
    problem_of(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault));
#endif
    return reinterpret_cast<encoder>(function);
  }();

  const auto bytes = [&](index_t elements) { return static_cast<std::uint64_t>(elements * matrices.element_bytes); };
  const auto count = [](index_t value) { return static_cast<std::uint64_t>(value); };
  const std::uint64_t row_bytes = bytes(matrices.stride);
  constexpr std::uint64_t step_limit = std::uint64_t{1} << 40;
  if (encode == nullptr || matrices.stride < matrices.cols || row_bytes >= step_limit) return false;
  const std::uint64_t sizes[] = {count(matrices.cols), map_window_rows, count(matrices.rows + 1), count(matrices.count),
                                 map_window_rows + 1};
  const std::uint64_t steps[] = {row_bytes, row_bytes, matrices.count > 1 ? bytes(matrices.step) : row_bytes,
                                 step_limit - row_bytes};
  const std::uint32_t box[] = {static_cast<std::uint32_t>(128 / matrices.element_bytes),
                               static_cast<std::uint32_t>(box_rows), 1, 1, 1};
  const std::uint32_t every_element[] = {1, 1, 1, 1, 1};
  const int type = matrices.element_bytes == 4 ? as_floats : (matrices.element_bytes == 2 ? as_halves : as_bytes);
  return encode(&map, type, 5, matrices.data, sizes, steps, box, every_element, 0, swizzle_128_bytes, fetch_256_bytes,
                0) == 0;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
