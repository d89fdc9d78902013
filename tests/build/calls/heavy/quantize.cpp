#include <fusedops/ops/quantize/quantize.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct quantize_gradient>& ctx, matrix<bf16> dy,
                fo::quantized_view<fo::e4m3, fo::block_scaled<1, 128>> q, vector<float> dbias) {
  return fo::quantize(ctx, dy, fo::with_bias_grad(fo::both(q, fo::transposed(q)), dbias));
}

fo::status call(const context<struct quantize_nvfp4>& ctx, matrix<bf16> dy,
                fo::quantized_view<fo::e2m1, fo::nvfp4_scaled<>> q, fo::random_key key) {
  return fo::quantize<fo::fixed_width<4096>>(ctx, dy, fo::both(q, fo::transposed(fo::stochastic(q, key))));
}
