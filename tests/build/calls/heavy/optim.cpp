#include <fusedops/ops/optim/adam.hpp>
#include <fusedops/ops/optim/lamb.hpp>
#include <fusedops/ops/optim/novograd.hpp>

#include "../named_context.hpp"

using fo::tensor_list;

fo::status call(const context<struct adam_all_stochastic>& ctx, const tensor_list<bf16>& grads,
                const tensor_list<f16>& params, const tensor_list<bf16>& exp_avg, const tensor_list<bf16>& exp_avg_sq,
                std::int64_t* step, const fo::random_key& key) {
  return fo::adam(ctx, grads, fo::stochastic(params, key), fo::stochastic(exp_avg, key),
                  fo::stochastic(exp_avg_sq, key), step);
}

fo::status call(const context<struct lamb_with_remainder_and_copy>& ctx, const tensor_list<bf16>& grads,
                const tensor_list<bf16>& params, const tensor_list<std::int16_t>& remainders,
                const tensor_list<fo::e5m2>& copy, const tensor_list<bf16>& exp_avg,
                const tensor_list<bf16>& exp_avg_sq, std::int64_t* step) {
  return fo::lamb(ctx, grads, fo::with_copy(fo::with_remainder(params, remainders), copy), exp_avg, exp_avg_sq, step);
}

fo::status call(const context<struct novograd_reduces>& ctx, const tensor_list<float>& grads,
                const tensor_list<float>& params, const tensor_list<float>& exp_avg, vector<float> norms,
                std::int64_t* step) {
  return fo::novograd(ctx, grads, params, exp_avg, norms, step);
}
