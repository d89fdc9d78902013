#include <fusedops/ops/activation/gated.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct gated_backward_into_tiles>& ctx, matrix<bf16> dy, matrix<bf16> x,
                vector<float> bias, fo::quantized_view<fo::e5m2, fo::block_scaled<1, 128>> dx,
                fo::quantized_view<fo::e5m2, fo::block_scaled<1, 128>> dx_transposed, vector<float> dbias,
                vector<float> row_scale, vector<float> drow_scale) {
  return fo::gated_backward(ctx, fo::act::clamped_silu{}, fo::with_row_scale_grad(dy, drow_scale),
                            fo::add_bias(x, bias),
                            fo::with_bias_grad(fo::both(dx, fo::transposed(dx_transposed)), dbias), {row_scale});
}
