// Random numbers without state. Number n depends only on the seed and n, so any thread can compute it, and a replayed
// graph gets new numbers from nothing but the step counter.
#pragma once

#include <cmath>
#include <cstdint>

#include <fusedops/core/views.hpp>

namespace trainer {

inline constexpr float pi = 3.14159265F;

class random_sequence {
 public:
  /// Each use of a seed gets a sequence of its own.
  enum class use : std::uint8_t { weights, batches, sample, dropout };

  random_sequence(std::int64_t seed, use purpose)
      : key_(scramble(scramble(static_cast<std::uint64_t>(seed)) + static_cast<std::uint64_t>(purpose))) {}

  /// In [0, limit).
  [[nodiscard]] FUSEDOPS_HOST_DEVICE std::int64_t integer(std::int64_t n, std::int64_t limit) const {
    return static_cast<std::int64_t>(bits(n) % static_cast<std::uint64_t>(limit));
  }

  /// In [0, 1).
  [[nodiscard]] FUSEDOPS_HOST_DEVICE float fraction(std::int64_t n) const {
    return static_cast<float>(bits(n) >> 40U) * 0x1p-24F;
  }

  /// Standard normal, by the Box-Muller transform.
  [[nodiscard]] FUSEDOPS_HOST_DEVICE float normal(std::int64_t n) const {
    return sqrtf(-2 * logf(1 - fraction(2 * n))) * cosf(2 * pi * fraction((2 * n) + 1));
  }

  [[nodiscard]] FUSEDOPS_HOST_DEVICE std::uint64_t bits(std::int64_t n) const {
    return scramble(key_ + ((static_cast<std::uint64_t>(n) + 1) * 0x9E3779B97F4A7C15U));
  }

 private:
  // The constants are those of the SplitMix64 generator.
  FUSEDOPS_HOST_DEVICE static std::uint64_t scramble(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31U);
  }

  std::uint64_t key_;
};

}  // namespace trainer
