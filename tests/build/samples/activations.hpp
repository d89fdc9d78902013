// The free variables of docs/activations.md.
#pragma once

#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/activation/gated.hpp>

#include "common.hpp"

namespace samples::activations_page {

struct page : any_page {
  fo::act::silu f;
  bf16_matrix x, y, dy, dx, gate, up, dgate, dup;
  fo::activation_options options;
};

}  // namespace samples::activations_page
