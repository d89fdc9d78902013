// The free variables of docs/expert_parallel.md.
#pragma once

#include <fusedops/dist/moe/combine.hpp>
#include <fusedops/dist/moe/dispatch.hpp>
#include <fusedops/dist/moe/make_plan.hpp>
#include <fusedops/dist/mpi.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/router.hpp>
#include <fusedops/ops/moe/sort.hpp>
#include <fusedops/ops/moe/unpermute.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>

#include "common.hpp"

namespace samples::expert_parallel_page {

struct page : any_page {
  fo::mpi_communicator ranks;
  fo::index_t T, k, E, P, R, H;
  void* storage;
  std::int32_t* host_counts;
  fo::e4m3* e4m3_ptr;
  bf16_matrix logits, w, x, xr, xp, yp, yr, y, dy, dyr, dyp, dxp, dxr, dx;
  int_matrix experts, experts_r;
  float_matrix weights, weights_r, dweights, dweights_r;
  int_vector group_sizes;
  float_vector scales;
  fo::moe_row_map map;
  fo::moe_plan plan;
  fo::moe_router_options options;
};

}  // namespace samples::expert_parallel_page
