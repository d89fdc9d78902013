// One side of a product, as its kernels see it: lines (the result's rows, or its columns) by the depth that is summed.
#pragma once

#include "../../../arch/backend.hpp"
#include "../../../core/narrow_formats.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The depth that shares a scale, and that an FP8 instruction may add up before its sum moves to fp32.
inline constexpr int slice_depth = 128;

/// Every mode and layout as strides. A scale that does not change along an axis has step 0 there.
struct factor_scales {
  const float* data;
  index_t line_step, slice_step;
  int line_shift;
  int group_lines, group_slices;  ///< how far each group's matrix is from the one before

  /// The scale of a line's first slice.
  FUSEDOPS_DEVICE const float* of(int group, int line) const {
    return data + ((group * group_lines + line) >> line_shift) * line_step + index_t{group} * group_slices * slice_step;
  }
};

template <class T, bool AlongDepth>
struct factor {
  using value_type = T;
  static constexpr bool along_depth = AlongDepth;  ///< whether the rows in memory are lines
  const T* data;
  index_t stride;
  index_t group_step;  ///< 0 if all groups read one matrix
  bool is_aligned;     ///< every row of every matrix starts at a multiple of 16 bytes
  factor_scales scales;

  FUSEDOPS_DEVICE const T* line(int group, int index) const {
    return data + group * group_step + (AlongDepth ? index * stride : index);
  }
};

/// When the factors' scales are applied.
enum class scaling_time : std::uint8_t {
  at_end,               ///< there are none, or one for each factor
  per_line,             ///< at least one has a scale for each line, and neither has blocks
  per_slice,            ///< to each slice's sum
  per_slice_same_cols,  ///< likewise, and each 128 columns have one scale
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
