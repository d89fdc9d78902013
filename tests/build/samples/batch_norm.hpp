// The free variables of docs/batch_norm.md.
#pragma once

#if !defined(FUSEDOPS_HOST)
#include <fusedops/dist/nccl.hpp>
#endif

#include "common.hpp"

namespace samples::batch_norm_page {

struct page : any_page {
  fo::bf16* x_ptr;
  float *local, *gathered, *sums_ptr;
  fo::index_t n, c, h, w, ranks;
  bf16_matrix x, y, dy, dx, residual, dresidual;
  bf16_vector weight, bias, dweight, dbias;
  float_vector mean, rstd, running_mean, running_var;
  fo::batch_norm_options options;
};

struct in_across_ranks : page {
#if defined(FUSEDOPS_HOST)
  // NCCL's header needs a GPU back end. The other passes compile against the real one.
  using ncclComm_t = void*;
  enum { ncclFloat, ncclSum };
  static int ncclAllGather(const void*, void*, std::size_t, int, ncclComm_t, fo::stream_t);
  static int ncclAllReduce(const void*, void*, std::size_t, int, int, ncclComm_t, fo::stream_t);
#endif
  ncclComm_t comm;
  fo::stream_t stream;
};

}  // namespace samples::batch_norm_page
