// Which elements dropout zeroes. The dropout ops and softmax share this.
#pragma once

#include "../../device/philox.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The mask follows from these, the row and the column alone. Backward draws it again from the same options.
struct dropout_options {
  float probability = 0.5F;  ///< of being dropped, from 0 to 1
  random_key key = {};
};

FUSEDOPS_END_NAMESPACE
