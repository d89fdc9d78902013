// The free variables of docs/distributed_optimizers.md.
#pragma once

#include <fusedops/dist/mpi.hpp>
#include <fusedops/ops/optim/sgd.hpp>

#include "common.hpp"

namespace samples::distributed_optimizers_page {

struct page : any_page {
  fo::mpi_communicator ranks;
  fo::stream_t second_stream;
  void* storage;
  int buckets;
  std::int64_t* step;
  float* lr;
  fo::optimizer_shard<fo::bf16, float> shard;
  void forward(int bucket);
  void backward(int bucket);
};

}  // namespace samples::distributed_optimizers_page
