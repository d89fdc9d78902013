// The router and the permutation of a mixture of experts.
#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/router.hpp>
#include <fusedops/ops/moe/sort.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "pins.hpp"

namespace api::moe {

static_assert(count_from_zero({fo::moe_score::softmax_of_chosen, fo::moe_score::softmax_of_all, fo::moe_score::sigmoid,
                               fo::moe_score::sqrt_softplus}));

inline void choosing(const fo::context& ctx, matrix_in logits, fo::matrix_view<std::int32_t> experts,
                     float_matrix_out weights, const fo::moe_router_options& options) {
  has_type<std::size_t>(fo::moe_router_workspace_bytes(ctx, logits, experts, weights, options));
  has_type<std::size_t>(fo::moe_router_workspace_bytes(ctx, logits, experts, weights));
  has_type<fo::status>(fo::moe_router(ctx, logits, experts, weights, options));
  has_type<fo::status>(fo::moe_router(ctx, logits, experts, weights));
}

inline void with_choices(const fo::context& ctx, fo::matrix_view<const std::int32_t> experts,
                         const fo::moe_row_map& map, ints_out group_sizes, float_matrix_in dweights, matrix_in logits,
                         matrix_out dlogits, const fo::moe_router_options& options) {
  has_type<std::size_t>(fo::moe_sort_workspace_bytes(ctx, experts, map, group_sizes));
  has_type<fo::status>(fo::moe_sort(ctx, experts, map, group_sizes));
  has_type<fo::status>(fo::moe_router_backward(ctx, dweights, logits, experts, dlogits, options));
  has_type<fo::status>(fo::moe_router_backward(ctx, dweights, logits, experts, dlogits));
}

inline void permuting(const fo::context& ctx, matrix_in x, const fo::moe_row_map& map, matrix_out xp, matrix_in dxp,
                      matrix_out dx) {
  has_type<std::size_t>(fo::moe_permute_workspace_bytes(ctx, x, map, xp));
  has_type<fo::status>(fo::moe_permute(ctx, x, map, xp));
  static_assert(is<fo::status, decltype(fo::moe_permute<fo::fixed_width<128>>(ctx, x, map, xp))>);
  has_type<fo::status>(fo::moe_permute_backward(ctx, dxp, map, dx));
  static_assert(is<fo::status, decltype(fo::moe_permute_backward<fo::fixed_width<128>>(ctx, dxp, map, dx))>);
}

inline void unpermuting(const fo::context& ctx, matrix_in yp, const fo::moe_row_map& map, float_matrix_in weights,
                        matrix_out y, matrix_in dy, matrix_out dyp, float_matrix_out dweights) {
  has_type<fo::status>(fo::moe_unpermute(ctx, yp, map, weights, y));
  static_assert(is<fo::status, decltype(fo::moe_unpermute<fo::fixed_width<128>>(ctx, yp, map, weights, y))>);
  has_type<std::size_t>(fo::moe_unpermute_backward_workspace_bytes(ctx, dy, yp, map, weights, dyp, dweights));
  has_type<fo::status>(fo::moe_unpermute_backward(ctx, dy, yp, map, weights, dyp, dweights));
  static_assert(is<fo::status, decltype(fo::moe_unpermute_backward<fo::fixed_width<128>>(ctx, dy, yp, map, weights, dyp,
                                                                                         dweights))>);
  has_type<fo::status>(fo::moe_unpermute_backward(ctx, dy, yp, map, fo::none, dyp, fo::none));
}

const test defaults([] {
  fo::moe_router_options options;
  begins_with(options, member<fo::moe_score>(options.score, fo::moe_score::softmax_of_chosen),
              member<float>(options.scaling_factor, 1), member<floats_in>(options.expert_bias, fo::none),
              member<int>(options.groups, 1), member<int>(options.chosen_groups, 1),
              member<float>(options.aux_loss_coeff, 0), member<floats_out>(options.aux_loss, fo::none),
              member<floats_out>(options.aux_counts, fo::none), member<fo::scalar>(options.aux_loss_grad, 1));

  fo::moe_row_map map;
  begins_with(map, member<fo::matrix_view<std::int32_t>>(map.rows), member<ints_out>(map.choices));
});

}  // namespace api::moe
