// Labels and indices that must never be used as an offset.
#pragma once

#include "dtype.hpp"

namespace fusedops_test {

/// The first one past the end, the type's extremes, and one that is valid if cut to 32 bits. 255 is left for ignoring.
inline numbers bad_indices(dtype type, double count) {
  if (type == dtype::u8) return {count, 254};
  if (type == dtype::i32) return {count, -1, 0x1p31 - 1, -0x1p31};
  return {count, -1, 0x1p32 + 1, 0x1p62, -0x1p63};
}

}  // namespace fusedops_test
