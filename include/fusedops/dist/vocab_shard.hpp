// Which classes a rank has, when the ranks split a vocabulary.
#pragma once

#include "../core/integers.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The ranks' columns must together cover [0, total) once, in any order. No rank can check that.
struct vocab_shard {
  index_t first = 0;  ///< the class of this rank's column 0
  index_t total = 0;  ///< the columns of all ranks, padding included
};

FUSEDOPS_END_NAMESPACE
