// Scaling modes, quantized tensors and the ops on them.
#include <fusedops/ops/quantize/amax.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/quantize/swizzle_scales.hpp>
#include <fusedops/ops/quantize/transpose.hpp>
#include <fusedops/ops/quantize/update_delayed_scales.hpp>
#include <fusedops/scaling/quantized.hpp>

#include "pins.hpp"

namespace api::quantizing {

using blocks = fo::block_scaled<1, 128>;

static_assert(is<fo::mx_scaled<1, 32>, fo::mx_scaled<>> && is<fo::nvfp4_scaled<1, 16>, fo::nvfp4_scaled<>>);
static_assert(count_from_zero({fo::e8m0_rule::round_up, fo::e8m0_rule::floor, fo::e8m0_rule::nearest}));
static_assert(count_from_zero({fo::amax_choice::largest, fo::amax_choice::most_recent}));

template <class Mode, class T>
void make_views(fo::matrix_view<T> data, fo::vector_view<typename Mode::scale_type> scales,
                fo::matrix_view<typename Mode::scale_type> scale_matrix, const typename Mode::options& options) {
  has_type<fo::quantized_view<T, Mode>>(fo::quantized<Mode>(data, scales));
  has_type<fo::quantized_view<T, Mode>>(fo::quantized<Mode>(data, scale_matrix));
  const fo::quantized_view<const T, Mode> read_only =
      fo::quantized<Mode, fo::scale_layout::plain>(data, scales, options);
  has_type<fo::matrix_view<const T>>(read_only.data);
}

template <class T, class... Mode>
void in_modes() {
  (make_views<Mode, T>({}, {}, {}, {}), ...);
}

inline void all_modes() {
  in_modes<fo::e4m3, fo::delayed_scaled, fo::tensor_scaled, fo::row_scaled, blocks, fo::block_scaled<128, 128>,
           fo::mx_scaled<1, 32>, fo::mx_scaled<32, 1>, fo::mx_scaled<32, 32>>();
  in_modes<fo::e2m1, fo::mx_scaled<1, 32>, fo::nvfp4_scaled<1, 16>, fo::nvfp4_scaled<16, 16>>();
}

inline void casts(const fo::context& ctx, matrix_in x, fo::quantized_view<fo::e4m3, blocks> q, matrix_out y) {
  has_type<std::size_t>(fo::quantize_workspace_bytes(ctx, x, q));
  has_type<fo::status>(fo::quantize(ctx, x, q));
  static_assert(is<fo::status, decltype(fo::quantize<fo::fixed_width<128>>(ctx, x, q))>);
  has_type<fo::status>(fo::dequantize(ctx, q, y));
  static_assert(is<fo::status, decltype(fo::dequantize<fo::fixed_width<128>>(ctx, q, y))>);
  has_type<fo::status>(fo::transpose(ctx, x, y));
}

inline void measuring(const fo::context& ctx, matrix_in x, float* result, const fo::amax_options& options,
                      fo::quantized_view<fo::e4m3, fo::tensor_scaled> q) {
  has_type<fo::status>(fo::amax(ctx, x, result, options));
  has_type<fo::status>(fo::amax(ctx, x, result));
  static_assert(is<fo::status, decltype(fo::amax<fo::fixed_width<128>>(ctx, x, result, options))>);
  has_type<fo::status>(fo::amax(ctx, x, q));
  static_assert(is<fo::status, decltype(fo::amax<fo::fixed_width<128>>(ctx, x, q))>);
}

inline void wrappers(const fo::context& ctx, matrix_in x, fo::quantized_view<fo::e4m3, fo::tensor_scaled> q,
                     fo::random_key key, float* amax, matrix_out output, vector_out dbias, bool accumulate) {
  const auto first = fo::with_known_amax(fo::stochastic(q, key), amax);
  const auto second = fo::both(fo::transposed(fo::with_known_amax(q, amax)), fo::with_amax(output, amax));
  has_type<fo::status>(fo::quantize(ctx, x, fo::with_bias_grad(fo::both(first, second), dbias)));
  has_type<decltype(fo::with_bias_grad(output, dbias))>(fo::with_bias_grad(output, dbias, accumulate));
}

inline void swizzling(const fo::context& ctx, fo::extents shape, fo::vector_view<const fo::e8m0> from,
                      fo::vector_view<fo::e8m0> to) {
  has_type<fo::status>(fo::swizzle_scales<fo::mx_scaled<>>(ctx, shape, from, to));
  has_type<fo::status>(
      fo::swizzle_scales<fo::mx_scaled<>, fo::scale_layout::swizzled, fo::scale_layout::padded>(ctx, shape, from, to));
}

inline void delayed(const fo::context& ctx, float_matrix_out history, floats_out multipliers,
                    const fo::update_delayed_scales_options& options) {
  has_type<fo::status>(fo::update_delayed_scales<fo::e4m3>(ctx, history, multipliers, options));
  has_type<fo::status>(fo::update_delayed_scales<fo::e4m3>(ctx, history, multipliers));
}

const test scale_counts([] {
  const fo::index_t rows = 3, cols = 130;
  has_type<fo::index_t>(fo::scale_count<blocks>(rows, cols));
  expect(fo::scale_count<blocks>(rows, cols) == 3 * 2);
  expect(fo::scale_count<blocks, fo::scale_layout::padded>(rows, cols) == 3 * 4);
  expect(fo::scale_count<blocks, fo::scale_layout::transposed>(rows, cols) == 4 * 2);
  expect(fo::scale_count<fo::mx_scaled<>, fo::scale_layout::swizzled>(rows, cols) == 128 * 8);
});

const test modes([] {
  static_assert(is<float, fo::delayed_scaled::scale_type>);
  fo::delayed_scaled::options by_history;
  begins_with(by_history, member<const float*>(by_history.multiplier, nullptr),
              member<float*>(by_history.amax, nullptr));

  static_assert(is<float, fo::tensor_scaled::scale_type>);
  fo::tensor_scaled::options by_tensor;
  begins_with(by_tensor, member<bool>(by_tensor.power_of_two, false), member<float>(by_tensor.min_amax, 0),
              member<float*>(by_tensor.amax, nullptr));

  static_assert(is<float, fo::row_scaled::scale_type>);
  fo::row_scaled::options by_row;
  begins_with(by_row, member<bool>(by_row.power_of_two, false), member<float>(by_row.min_amax, 0));

  static_assert(is<float, fo::block_scaled<1, 128>::scale_type>);
  fo::block_scaled<1, 128>::options by_block;
  begins_with(by_block, member<bool>(by_block.power_of_two, true), member<float>(by_block.min_amax, 0));

  static_assert(is<fo::e8m0, fo::mx_scaled<>::scale_type>);
  fo::mx_scaled<>::options mx;
  begins_with(mx, member<fo::e8m0_rule>(mx.rule, fo::e8m0_rule::round_up));

  static_assert(is<fo::e4m3, fo::nvfp4_scaled<>::scale_type>);
  fo::nvfp4_scaled<>::options nvfp4;
  begins_with(nvfp4, member<float*>(nvfp4.amax, nullptr), member<bool>(nvfp4.hadamard, false));
});

const test defaults([] {
  fo::amax_options amax;
  begins_with(amax, member<bool>(amax.accumulate, false));

  fo::update_delayed_scales_options update;
  begins_with(update, member<int>(update.margin, 0), member<fo::amax_choice>(update.amax, fo::amax_choice::largest),
              member<bool>(update.skip_unused, false), member<floats_in>(update.largest_values, fo::none));

  fo::random_key key;
  begins_with(key, member<std::uint64_t>(key.seed, 0), member<std::uint64_t>(key.offset, 0),
              member<const std::uint64_t*>(key.on_device, nullptr));
});

}  // namespace api::quantizing
