// The free variables of docs/distributed_layers.md.
#pragma once

#include <fusedops/dist/mpi.hpp>
#include <fusedops/ops/quantize/amax.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/quantize/update_delayed_scales.hpp>

#include "common.hpp"

namespace samples::distributed_layers_page {

struct page : any_page {
  fo::mpi_communicator ranks;
  int rank;
  bf16_matrix x, y, dy, dx;
  bf16_vector weight, bias, dweight, dbias;
  float_vector mean, rstd;
  fo::batch_norm_options options;
};

struct in_cross_entropy_over_a_split_vocabulary : page {
  fo::bf16* logits_ptr;
  fo::index_t tokens, own_classes, first_class, all_classes;
  int_vector labels;
  float_vector loss, dloss, logsumexp;
  bf16_matrix dlogits;
  fo::cross_entropy_options options;
};

struct in_amax : page {
  float_matrix history;
  float_vector multipliers;
  float* amax;
  fo::quantized_view<fo::e4m3, fo::tensor_scaled> q;
};

struct in_halo_exchange : page {
  fo::bf16* x_ptr;
  fo::index_t batch, n, h, width, channels;
};

struct in_through_peer_memory : page {
  fo::index_t capacity, halo;
};

}  // namespace samples::distributed_layers_page
