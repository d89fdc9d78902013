#include <fusedops/ops/multi_tensor/axpby.hpp>
#include <fusedops/ops/multi_tensor/check_finite.hpp>
#include <fusedops/ops/multi_tensor/flatten.hpp>
#include <fusedops/ops/multi_tensor/infinity_norm.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/multi_tensor/update_loss_scale.hpp>

#include "../named_context.hpp"

using fo::tensor_list;

fo::status call(const context<struct plain_l2_norm_reduces>& ctx, const tensor_list<float>& tensors, float* norm) {
  return fo::l2_norm(ctx, tensors, norm);
}

fo::status call(const context<struct infinity_norm_reduces>& ctx, const tensor_list<float>& tensors, float* norm,
                const fo::infinity_norm_options& options) {
  return fo::infinity_norm(ctx, tensors, norm, options);
}

fo::status call(const context<struct check_finite_reduces>& ctx, const tensor_list<bf16>& tensors, std::int32_t* flag) {
  return fo::check_finite(ctx, tensors, flag);
}

fo::status call(const context<struct axpby>& ctx, fo::scalar a, const tensor_list<f16>& x, fo::scalar b,
                const tensor_list<float>& y, const tensor_list<float>& out, const fo::axpby_options& options) {
  return fo::axpby(ctx, a, x, b, y, out, options);
}

fo::status call(const context<struct flatten_single>& ctx, const tensor_list<float>& tensors, vector<float> flat,
                const fo::flatten_options& options) {
  return fo::flatten(ctx, tensors, flat, options);
}

fo::status call(const context<struct unflatten_single>& ctx, vector<const f16> flat, const tensor_list<bf16>& tensors,
                const fo::flatten_options& options) {
  return fo::unflatten(ctx, flat, tensors, options);
}

fo::status call(const context<struct update_loss_scale_single>& ctx, const float* norm, float* scale,
                fo::loss_scale_state* state, const fo::update_loss_scale_options& options) {
  return fo::update_loss_scale(ctx, norm, scale, state, options);
}
