// The free variables of docs/tensor_lists.md.
#pragma once

#include <fusedops/ops/multi_tensor/flatten.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/multi_tensor/scale_tensors.hpp>
#include <fusedops/ops/multi_tensor/update_loss_scale.hpp>

#include "common.hpp"

namespace samples::tensor_lists_page {

struct page : any_page {
  void* storage;
  fo::tensor_list<float> grads, float_grads;
  fo::tensor_list<fo::bf16> bf16_grads;
  fo::tensor_list<fo::f16> f16_grads;
  bf16_vector bf16_bucket;
  float *norm, *scale, *inverse;
  std::int32_t* flag;
  fo::loss_scale_state* state;
  int ranks;
};

}  // namespace samples::tensor_lists_page
