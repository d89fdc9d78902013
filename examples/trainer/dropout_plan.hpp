// The options of each dropout in the model. A key follows from the seed, the rank, the place and the step, which is
// read on the device. So backward draws the mask of forward again, and each replay of a graph draws a new one.
#pragma once

#include <cstdint>

#include <fusedops/ops/dropout/dropout.hpp>

#include "options.hpp"
#include "random.hpp"
#include "runtime.hpp"

namespace trainer {

class dropout_plan {
 public:
  /// Drops nothing.
  dropout_plan() = default;

  dropout_plan(const options& chosen, int rank, const std::uint64_t* key_increments)
      : probability_(static_cast<float>(chosen.dropout)), seed_(seed_of(chosen, rank)), increments_(key_increments) {}

  /// Every rank numbers its rows from 0, so with one seed they would all drop the same elements.
  static std::uint64_t seed_of(const options& chosen, int rank) {
    return random_sequence(chosen.seed, random_sequence::use::dropout).bits(rank);
  }

  [[nodiscard]] fo::dropout_options of_embedding() const { return at(0); }
  [[nodiscard]] fo::dropout_options inside_attention(std::size_t block) const { return at((3 * block) + 1); }
  [[nodiscard]] fo::dropout_options after_attention(std::size_t block) const { return at((3 * block) + 2); }
  [[nodiscard]] fo::dropout_options after_feed_forward(std::size_t block) const { return at((3 * block) + 3); }

 private:
  /// The step fills the low half of the offset.
  [[nodiscard]] fo::dropout_options at(std::uint64_t place) const {
    return {probability_, {seed_, place << 32U, increments_}};
  }

  float probability_ = 0;
  std::uint64_t seed_ = 0;
  const std::uint64_t* increments_ = nullptr;
};

}  // namespace trainer
