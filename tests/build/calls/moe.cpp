#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/router.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "named_context.hpp"

fo::status call(const context<struct moe_router_plain>& ctx, matrix<bf16> logits, matrix<std::int64_t> experts,
                matrix<float> weights, const fo::moe_router_options& options) {
  return fo::moe_router(ctx, logits, experts, weights, options);
}

fo::status call(const context<struct moe_router_backward_plain>& ctx, matrix<float> dweights, matrix<float> logits,
                matrix<std::int32_t> experts, matrix<f16> dlogits, const fo::moe_router_options& options) {
  return fo::moe_router_backward(ctx, dweights, logits, experts, dlogits, options);
}

fo::status call(const context<struct moe_permute_single>& ctx, matrix<bf16> x, const fo::moe_row_map& map,
                fo::quantized_view<fo::e4m3, fo::block_scaled<1, 128>> xp) {
  return fo::moe_permute<fo::fixed_width<4096>>(ctx, x, map, xp);
}

fo::status call(const context<struct moe_unpermute_plain>& ctx, matrix<bf16> yp, const fo::moe_row_map& map,
                matrix<float> weights, matrix<bf16> y) {
  return fo::moe_unpermute(ctx, yp, map, weights, y);
}

fo::status call(const context<struct moe_unpermute_backward_plain>& ctx, matrix<f16> dy, matrix<f16> yp,
                const fo::moe_row_map& map, matrix<float> weights, matrix<float> dweights) {
  return fo::moe_unpermute_backward(ctx, dy, yp, map, weights, yp, dweights);
}
