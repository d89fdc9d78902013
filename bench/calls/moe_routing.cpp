#include <fusedops/ops/moe/router.hpp>
#include <fusedops/ops/moe/sort.hpp>

#include "calls.hpp"

namespace {

fo::moe_router_options with_aux_loss(index_t experts, float* counts) {
  fo::moe_router_options options;
  options.aux_loss_coeff = 0.01F;
  options.aux_counts = fo::vector(counts, experts);
  return options;
}

const char* route(const setting* on, index_t tokens, index_t k, index_t experts, float* logits, std::int32_t* chosen,
                  float* weights, const fo::moe_router_options& options) {
  return report(fo::moe_router(on->context(), fo::matrix(logits, tokens, experts), fo::matrix(chosen, tokens, k),
                               fo::matrix(weights, tokens, k), options));
}

}  // namespace

extern "C" {

const char* router(const setting* on, index_t tokens, index_t k, index_t experts, float* logits, std::int32_t* chosen,
                   float* weights) {
  return route(on, tokens, k, experts, logits, chosen, weights, {});
}

const char* router_aux(const setting* on, index_t tokens, index_t k, index_t experts, float* logits,
                       std::int32_t* chosen, float* weights, float* counts, float* loss) {
  fo::moe_router_options options = with_aux_loss(experts, counts);
  options.aux_loss = fo::vector(loss, 1);
  return route(on, tokens, k, experts, logits, chosen, weights, options);
}

const char* router_grouped(const setting* on, index_t tokens, index_t k, index_t experts, float* logits, float* bias,
                           std::int32_t* chosen, float* weights) {
  return route(on, tokens, k, experts, logits, chosen, weights,
               {fo::moe_score::sigmoid, 2.5F, fo::vector(bias, experts), 8, 4});
}

const char* router_aux_backward(const setting* on, index_t tokens, index_t k, index_t experts, float* dweights,
                                float* logits, std::int32_t* chosen, float* counts, float* dlogits) {
  return report(fo::moe_router_backward(on->context(), fo::matrix(dweights, tokens, k),
                                        fo::matrix(logits, tokens, experts), fo::matrix(chosen, tokens, k),
                                        fo::matrix(dlogits, tokens, experts), with_aux_loss(experts, counts)));
}

const char* sort(const setting* on, index_t tokens, index_t k, index_t experts, std::int32_t* chosen,
                 std::int32_t* rows, std::int32_t* choices, std::int32_t* group_sizes) {
  return report(fo::moe_sort(on->context(), fo::matrix(chosen, tokens, k),
                             {fo::matrix(rows, tokens, k), fo::vector(choices, tokens * k)},
                             fo::vector(group_sizes, experts)));
}
}
