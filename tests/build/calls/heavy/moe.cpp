#include <fusedops/ops/moe/sort.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct moe_sort_plain>& ctx, matrix<std::int64_t> experts, const fo::moe_row_map& map,
                vector<std::int32_t> group_sizes) {
  return fo::moe_sort(ctx, experts, map, group_sizes);
}

fo::status call(const context<struct moe_gradient_both_ways>& ctx, matrix<bf16> dy, const fo::moe_row_map& map,
                matrix<float> weights, fo::quantized_view<fo::e4m3, fo::block_scaled<1, 128>> q) {
  return fo::moe_unpermute_backward(ctx, dy, dy, map, weights, fo::both(q, fo::transposed(q)), fo::none);
}
