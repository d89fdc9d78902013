#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/multi_tensor/scale_tensors.hpp>

#include "named_context.hpp"

using fo::tensor_list;

fo::status call(const context<struct make_tensor_list_pair>& ctx, const vector<float>* tensors, std::size_t count,
                void* storage, tensor_list<float>& list) {
  return fo::make_tensor_list(ctx, tensors, count, storage, fo::tensor_list_bytes(count), list);
}

fo::status call(const context<struct l2_norm_reduces>& ctx, const tensor_list<f16>& tensors, float* norm,
                const fo::l2_norm_options& options) {
  return fo::l2_norm(ctx, tensors, norm, options);
}

fo::status call(const context<struct scale_tensors>& ctx, const tensor_list<const f16>& in, fo::scalar factor,
                const tensor_list<bf16>& out, const fo::scale_tensors_options& options) {
  return fo::scale_tensors(ctx, in, factor, out, options);
}
