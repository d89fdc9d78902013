// dweights[t, j] = the dot product of dy[t] and yp[row(t, j)].
//
// A wave, or a part of one in a narrow matrix, has a choice. The choices of a token are neighbours, so all but one of
// their reads of dy come from a cache.
#pragma once

#include "../../../device/team.hpp"
#include "../../../device/width_policy.hpp"
#include "map_reader.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class DY, class Y, int Size, bool Aligned>
struct weight_grad_kernel {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = 4;  // left to itself, the compiler saves registers by waiting for each load
  static constexpr int batch = Aligned ? 4 : 1;

  matrix_view<const DY> dy;
  matrix_view<const Y> yp;
  map_reader map;
  matrix_view<float> dweights;
  divisor per_token;
  int lane_shift;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int lanes = 1 << lane_shift;
    const int lane = device::thread_index() & (lanes - 1);
    const index_t choice = (block * max_threads + device::thread_index()) >> lane_shift;
    const bool exists = choice < map.rows.rows * map.rows.cols;
    const std::uint32_t token = per_token.quotient(static_cast<std::uint32_t>(choice));
    const auto j = static_cast<int>(per_token.remainder(static_cast<std::uint32_t>(choice)));
    const int row = exists ? element_at(map.rows, token, j) : nowhere;

    floats<Size> sums{};
    if (map.is_row(row)) sums = products(only_row(dy, token), only_row(yp, row), lane, lanes);
    float sum = 0;
    FUSEDOPS_UNROLL
    for (const float each : sums.value) sum += each;
    sum = team(lane, lanes, nullptr).sum(sum);
    if (!exists || lane != 0) return;
    element_at(dweights, token, j) = sum;
    if (is_bad_index(row, yp.rows)) report_bad_index(map.fault_word);
  }

 private:
  FUSEDOPS_DEVICE static floats<Size> products(const matrix_view<const DY>& a, const matrix_view<const Y>& b, int lane,
                                               int lanes) {
    const index_t step = index_t{lanes} * Size;
    floats<Size> sums{};
    FUSEDOPS_NO_UNROLL
    for (index_t col = index_t{lane} * Size; col < a.cols; col += batch * step) {
      pack<DY, Size> of_a[batch];
      pack<Y, Size> of_b[batch];
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) {
        const auto at = site_at<Size, Aligned>(0, true, col + i * step, a.cols, lane, lanes);
        of_b[i] = load_pack(b, at);
        of_a[i] = load_pack(a, at);
      }
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) {
        const floats<Size> left = to_floats(of_a[i]);
        const floats<Size> right = to_floats(of_b[i]);
        FUSEDOPS_UNROLL
        for (int c = 0; c < Size; ++c) sums[c] = multiply_add(left[c], right[c], sums[c]);
      }
    }
    return sums;
  }
};

/// `aligned` is the call's answer for packs of `CallPackSize`, and so holds for smaller ones.
template <class Width, int CallPackSize, class Arch, class DY, class Y>
void launch_weight_grad(call<Arch>& op, bool aligned, matrix_view<const DY> dy, matrix_view<const Y> yp,
                        const map_reader& map, matrix_view<float> dweights) {
  constexpr int size = smaller(pack_size_for<DY, Y>(), CallPackSize);
  if (!op.ready()) return;
  with_kernel_kind<Width, Width::cols % CallPackSize == 0 ? 1 : 0, 2>(aligned ? 1 : 0, [&](auto is_aligned) {
    using kernel = weight_grad_kernel<DY, Y, size, decltype(is_aligned)::value == 1>;
    const int lane_shift = ceil_log2(clamped<index_t>(ceil_div(dy.cols, 4 * size), 4, op.facts().wave_size));
    op.launch({ceil_div(dweights.rows * dweights.cols, kernel::max_threads >> lane_shift), kernel::max_threads},
              kernel{dy, yp, map, dweights, divisor(static_cast<std::uint32_t>(map.k())), lane_shift});
  });
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
