#include <fusedops/ops/optim/adamw.hpp>

#include "named_context.hpp"

using fo::tensor_list;

fo::status call(const context<struct adamw_with_master>& ctx, const tensor_list<bf16>& grads,
                const tensor_list<bf16>& params, const tensor_list<float>& masters, const tensor_list<float>& exp_avg,
                const tensor_list<float>& exp_avg_sq, std::int64_t* step) {
  return fo::adamw(ctx, grads, fo::with_master(params, masters), exp_avg, exp_avg_sq, step);
}
