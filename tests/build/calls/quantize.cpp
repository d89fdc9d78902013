#include <fusedops/ops/quantize/amax.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/quantize/swizzle_scales.hpp>
#include <fusedops/ops/quantize/transpose.hpp>
#include <fusedops/ops/quantize/update_delayed_scales.hpp>

#include "named_context.hpp"

fo::status call(const context<struct quantize_mx>& ctx, matrix<float> x,
                fo::quantized_view<fo::e5m2_fnuz, fo::mx_scaled<>> q) {
  return fo::quantize(ctx, x, q);
}

fo::status call(const context<struct dequantize_nvfp4>& ctx, fo::quantized_view<fo::e2m1, fo::nvfp4_scaled<>> q,
                matrix<f16> y) {
  return fo::dequantize(ctx, q, y);
}

fo::status call(const context<struct amax_reduces>& ctx, matrix<f16> x, float* result) {
  return fo::amax(ctx, x, result);
}

fo::status call(const context<struct transpose_codes>& ctx, matrix<fo::e4m3> x, matrix<fo::e4m3> y) {
  return fo::transpose(ctx, x, y);
}

fo::status call(const context<struct swizzle_scales_single>& ctx, fo::extents shape, vector<fo::e8m0> from,
                vector<fo::e8m0> to) {
  return fo::swizzle_scales<fo::mx_scaled<>>(ctx, shape, from, to);
}

fo::status call(const context<struct update_delayed_scales_single>& ctx, matrix<float> history,
                vector<float> multipliers) {
  return fo::update_delayed_scales<fo::e4m3>(ctx, history, multipliers);
}
