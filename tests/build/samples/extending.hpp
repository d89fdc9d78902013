// The free variables of docs/extending.md.
#pragma once

#include <fusedops/arch/launch.hpp>
#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "common.hpp"

namespace samples::extending_page {

struct page : any_page {
  bf16_matrix x, y;
  bf16_vector w;
  float* data;
  fo::index_t size;
};

struct in_ops_inside_your_kernel : page {
  fo::device::team team;
  fo::index_t row, label;
  bf16_matrix logits, dlogits;
  bf16_vector weight, bias;
  fo::quantized_view<fo::e4m3, fo::block_scaled<1, 128>> q;
  float gate, up;
};

}  // namespace samples::extending_page
