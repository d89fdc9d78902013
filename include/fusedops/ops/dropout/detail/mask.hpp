// An element is dropped if its 16 random bits are below floor(p * 65536 + 0.5). Dropping multiplies by zero, so that
// NaN stays NaN.
#pragma once

#include "../../../device/pack.hpp"
#include "../options.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: the types that public functions return have one.
namespace detail {

class dropout_mask {
 public:
  FUSEDOPS_HOST_DEVICE explicit dropout_mask(const dropout_options& options)
      : key_(options.key), probability_(options.probability) {
    const double threshold = double{probability_} * 65536 + 0.5;
    if (threshold >= 0 && threshold < 65536) {
      least_kept_ = static_cast<std::uint32_t>(threshold) << 16;
      kept_factor_ = static_cast<float>(1 / (1 - double{probability_}));
    }
  }

  void declare(operands& call) const {
    call.require(probability_ >= 0 && probability_ <= 1, "probability is %g, it must be in [0, 1]",
                 double{probability_});
    declare_key(call, key_);
  }

  /// The same mask, without a read of the key at each draw.
  FUSEDOPS_DEVICE dropout_mask with_key_read() const {
    dropout_mask same = *this;
    same.key_ = resolved(key_);
    return same;
  }

  /// What each element of the pack is multiplied by: 0 or 1 / (1 - p).
  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> factors(const Site& at) const {
    const auto drawn = draw(at);
    floats<Site::size> result;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) result[i] = keeps(drawn, i) ? kept_factor_ : 0;
    return result;
  }

  /// The same as a bit for each element, for a kernel that needs the factors twice.
  template <class Site>
  FUSEDOPS_DEVICE std::uint32_t kept_bits(const Site& at) const {
    const auto drawn = draw(at);
    std::uint32_t bits = 0;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) bits |= keeps(drawn, i) ? 1U << i : 0U;
    return bits;
  }

  template <int Size>
  FUSEDOPS_DEVICE floats<Size> apply_bits(std::uint32_t bits, floats<Size> values) const {
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) values[i] *= (bits >> i & 1U) != 0 ? kept_factor_ : 0;
    return values;
  }

  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> apply(const Site& at, floats<Site::size> values) const {
    const floats<Site::size> factor = factors(at);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) values[i] *= factor[i];
    return values;
  }

 private:
  /// The counter has 32 bits for the row and 32 for the column's group. No tensor is long both ways, so what does not
  /// fit in one goes to the upper half of the other.
  template <class Site>
  FUSEDOPS_DEVICE auto draw(const Site& at) const {
    const std::uint32_t group =
        static_cast<std::uint32_t>(at.col >> 3) + (static_cast<std::uint32_t>(at.row >> 32) << 16);
    return random_halves<Site::size>(key_, at.row + (at.col >> 35 << 16), index_t{group} * 8 + (at.col & 4));
  }

  template <class Words>
  FUSEDOPS_DEVICE bool keeps(const Words& drawn, int i) const {
    return drawn.word[i / 2] << (i % 2 == 0 ? 16 : 0) >= least_kept_;
  }

  random_key key_;
  float probability_;
  std::uint32_t least_kept_ = 0;  ///< in the upper half, so that the upper element of a word is compared as it is
  float kept_factor_ = 0;         ///< stays 0 if everything is dropped
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
