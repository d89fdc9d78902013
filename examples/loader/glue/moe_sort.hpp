// Apart from moe.hpp, because it includes CUB or rocPRIM, which take seconds to compile.
#pragma once

#include <fusedops/ops/moe/sort.hpp>

#include "moe.hpp"

namespace glue {

template <class Index>
struct moe_sort {
  input<Index> experts;
  row_map map;
  output<int32_t> group_sizes;

  fo::status operator()(const pass& how) const {
    return GLUE_RUN_WITH_WORKSPACE(how, moe_sort, experts.matrix(), map.get(), group_sizes.vector());
  }
};

}  // namespace glue
