#include <fusedops/dist/moe/combine.hpp>
#include <fusedops/dist/moe/dispatch.hpp>
#include <fusedops/dist/moe/make_plan.hpp>

#include "named_context.hpp"

struct lone_expert_rank {
  [[nodiscard]] static int rank() { return 0; }
  [[nodiscard]] static int size() { return 1; }

  template <class TransferAt>
  fo::status exchange(fo::stream_t /*stream*/, int /*count*/, TransferAt transfer_at) const {
    static_cast<void>(transfer_at(0));
    return {};
  }
};

fo::status call(const context<struct moe_make_plan_plain>& ctx, matrix<std::int64_t> experts, fo::moe_plan& plan) {
  return fo::moe_make_plan(ctx, lone_expert_rank{}, experts, plan);
}

fo::status call(const context<struct moe_dispatch_quantized>& ctx, matrix<bf16> x, const fo::moe_plan& plan,
                matrix<float> weights, fo::quantized_view<fo::e4m3, fo::block_scaled<1, 128>> xr,
                matrix<std::int32_t> experts_r) {
  return fo::moe_dispatch(ctx, lone_expert_rank{}, x, plan, weights, xr, experts_r, weights);
}

fo::status call(const context<struct moe_dispatch_backward_plain>& ctx, matrix<bf16> dxr, const fo::moe_plan& plan,
                matrix<float> dweights) {
  return fo::moe_dispatch_backward<fo::fixed_width<4096>>(ctx, lone_expert_rank{}, dxr, plan, dweights, dxr, dweights);
}

fo::status call(const context<struct moe_combine_backward_plain>& ctx, matrix<f16> dy, const fo::moe_plan& plan) {
  return fo::moe_combine_backward<fo::fixed_width<4096>>(ctx, lone_expert_rank{}, dy, plan, dy);
}
