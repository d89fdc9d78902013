#include <fusedops/ops/activation/gated.hpp>
#include <fusedops/ops/activation/swiglu.hpp>

#include "named_context.hpp"

fo::status call(const context<struct swiglu_packed>& ctx, matrix<bf16> x, matrix<bf16> y) {
  return fo::swiglu(ctx, x, y);
}

fo::status call(const context<struct swiglu_single>& ctx, matrix<float> gate, matrix<float> up, matrix<float> y) {
  return fo::swiglu<fo::fixed_width<4096>>(ctx, gate, up, y);
}

fo::status call(const context<struct swiglu_backward_in_place>& ctx, matrix<f16> dy, matrix<f16> x) {
  return fo::swiglu_backward(ctx, dy, x, x);
}

fo::status call(const context<struct gated_into_rows_single>& ctx, matrix<bf16> x, vector<bf16> bias,
                fo::quantized_view<fo::e4m3, fo::row_scaled> y) {
  return fo::gated<fo::fixed_width<4096>>(ctx, fo::act::gelu{}, fo::add_bias(x, bias), y);
}
