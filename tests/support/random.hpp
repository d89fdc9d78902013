// Seeded numbers that are the same with every standard library, which <random>'s distributions are not.
#pragma once

#include <cstdint>

#include "basics.hpp"

namespace fusedops_test {

class random_source {
 public:
  explicit random_source(std::uint64_t seed) : state_(seed) {
    // Neighbouring seeds start with similar states.
    for (int i = 0; i < 3; ++i) state_ ^= next() >> 29;
  }

  /// In [0, count).
  index_t below(index_t count) { return static_cast<index_t>(unit() * static_cast<double>(count)); }
  bool one_in(index_t count) { return below(count) == 0; }
  double between(double low, double high) { return low + (high - low) * unit(); }

  numbers many_between(index_t count, double low, double high) {
    numbers drawn(count);
    for (double& value : drawn) value = between(low, high);
    return drawn;
  }

 private:
  /// A linear congruential step. Only its high bits are good.
  std::uint64_t next() { return state_ = state_ * 6364136223846793005U + 1442695040888963407U; }
  double unit() { return static_cast<double>(static_cast<std::int64_t>(next() >> 11)) * 0x1p-53; }

  std::uint64_t state_;
};

}  // namespace fusedops_test
