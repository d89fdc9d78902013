// The dropout mask as docs/softmax.md defines it, for the dropout and softmax suites.
#pragma once

#include <fusedops/ops/dropout/options.hpp>

#include "support/problem.hpp"
#include "support/quantized/philox.hpp"

namespace fusedops_test {

/// What each element of a matrix is multiplied by.
inline expectation dropout_factors(fo::extents shape, float probability, rounding_key key) {
  const double threshold = std::floor(probability * 65536.0 + 0.5);
  expectation factors(shape.rows * shape.cols, computed(1 / (1 - double{probability}), 0));
  for (index_t row = 0; row < shape.rows; ++row) {
    for (index_t first = 0; first < shape.cols; first += 8) {
      const philox_words words =
          philox({low_half(first / 8), low_half(row), low_half(key.offset), high_half(key.offset)}, low_half(key.seed),
                 high_half(key.seed));
      for (index_t i = 0; i < 8 && first + i < shape.cols; ++i) {
        const std::uint32_t bits = i % 2 == 0 ? words[i / 2] % 65536 : words[i / 2] / 65536;
        if (bits < threshold) factors[row * shape.cols + first + i] = 0;
      }
    }
  }
  return factors;
}

/// A dropped number is exactly zero.
inline bounded times_factor(bounded value, bounded factor) {
  return factor.value == 0 ? bounded(value.value * 0) : value * factor;
}

/// A problem's dropout options. Half of them keep part of the key on the device, which `draw` changes.
class drawn_dropout {
 public:
  // A mask depends on the row's number, so rows are separate only if nothing is dropped.
  drawn_dropout(usage use, random_source& random)
      : probability_(use == usage::separate_rows ? 0 : static_cast<float>(random.between(0.01, 0.9))),
        fixed_{~static_cast<std::uint64_t>(random.below(1000)), static_cast<std::uint64_t>(random.below(1LL << 40))},
        is_on_device_(random.one_in(2)) {}

  void draw(random_source& random) {
    on_device_.assign({static_cast<double>(random.below(1LL << 40)), static_cast<double>(random.below(1LL << 40))});
  }

  [[nodiscard]] fo::dropout_options options() const {
    return {probability_, {fixed_.seed, fixed_.offset, is_on_device_ ? on_device_.pointer() : nullptr}};
  }

  [[nodiscard]] expectation factors(fo::extents shape) const {
    const auto added = [&](int i) { return is_on_device_ ? static_cast<std::uint64_t>(on_device_[i]) : 0; };
    on_device_.expect_unchanged();
    return dropout_factors(shape, probability_, {fixed_.seed + added(0), fixed_.offset + added(1)});
  }

 private:
  float probability_;
  rounding_key fixed_;
  bool is_on_device_;
  buffer<std::uint64_t> on_device_{{1, 2}, {0}};
};

}  // namespace fusedops_test
