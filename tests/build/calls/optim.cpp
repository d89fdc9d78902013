#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/l2_norm.hpp>

#include "named_context.hpp"

using fo::tensor_list;

fo::status call(const context<struct make_tensor_list_single>& ctx, const vector<float>* tensors, std::size_t count,
                void* storage, tensor_list<float>& list) {
  return fo::make_tensor_list(ctx, tensors, count, storage, fo::tensor_list_bytes(count), list);
}

fo::status call(const context<struct l2_norm_reduces>& ctx, const tensor_list<f16>& tensors, float* norm) {
  return fo::l2_norm(ctx, tensors, norm);
}

fo::status call(const context<struct adamw_with_master>& ctx, const tensor_list<bf16>& grads,
                const tensor_list<bf16>& params, const tensor_list<float>& masters, const tensor_list<float>& exp_avg,
                const tensor_list<float>& exp_avg_sq, std::int64_t* step) {
  return fo::adamw(ctx, grads, fo::with_master(params, masters), exp_avg, exp_avg_sq, step);
}
