// The free variables of docs/optimizers.md.
#pragma once

#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/optim/adagrad.hpp>
#include <fusedops/ops/optim/adam.hpp>
#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/lamb.hpp>
#include <fusedops/ops/optim/lars.hpp>
#include <fusedops/ops/optim/novograd.hpp>
#include <fusedops/ops/optim/optimizer_step.hpp>
#include <fusedops/ops/optim/remainders.hpp>
#include <fusedops/ops/optim/sgd.hpp>

#include "common.hpp"

namespace samples::optimizers_page {

struct page : any_page {
  fo::tensor_list<fo::bf16> grads, params;
  fo::tensor_list<float> masters, exp_avg, exp_avg_sq, momentum_buffer, state_sum;
  fo::tensor_list<std::int16_t> remainders;
  float_vector exp_avg_norm, squares, decays;
  int_vector groups;
  float *norm, *lr, *scale;
  std::int64_t* step;
  fo::step_options control;
  // Each optimizer has options of its own type.
  struct {
    template <class Options>
    operator Options() const;
  } options;
};

}  // namespace samples::optimizers_page
