// Philox4x32-10 as its paper states it, and the bits that stochastic rounding takes from it.
// core/narrow_formats_test.cpp has the published known answers.
#pragma once

#include <array>
#include <cstdint>

#include "../basics.hpp"

namespace fusedops_test {

using philox_words = std::array<std::uint32_t, 4>;

inline std::uint32_t low_half(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
inline std::uint32_t high_half(std::uint64_t value) { return static_cast<std::uint32_t>(value >> 32); }

inline philox_words philox(philox_words counter, std::uint32_t key_low, std::uint32_t key_high) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * counter[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * counter[2];
    counter = {high_half(second) ^ counter[1] ^ key_low, low_half(second), high_half(first) ^ counter[3] ^ key_high,
               low_half(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

struct rounding_key {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;

  [[nodiscard]] std::uint32_t bits_at(index_t row, index_t col) const {
    const philox_words counter = {low_half(col / 8), low_half(row), low_half(offset), high_half(offset)};
    const std::uint32_t word = philox(counter, low_half(seed), high_half(seed))[col % 8 / 2];
    return col % 2 == 0 ? word % 65536 : word / 65536;
  }
};

}  // namespace fusedops_test
