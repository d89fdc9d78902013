// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). Its output is a function of a position,
// so it does not depend on which thread asks.
#pragma once

#include "../arch/backend.hpp"
#include "../core/operands.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Names one of 2^128 streams of random numbers.
struct random_key {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
  const std::uint64_t* on_device = nullptr;  ///< if given, two numbers that are added to `seed` and `offset`
};

namespace FUSEDOPS_DETAIL {

inline void declare_key(operands& call, const random_key& key) {
  if (key.on_device != nullptr) call.reads_elements("random key", vector(key.on_device, 2));
}

/// The same stream, without a read at each draw.
FUSEDOPS_DEVICE random_key resolved(const random_key& key) {
  return key.on_device == nullptr ? key : random_key{key.seed + key.on_device[0], key.offset + key.on_device[1]};
}

FUSEDOPS_DEVICE words<4> philox(const random_key& key, std::uint32_t first, std::uint32_t second) {
  const auto low = [](std::uint64_t value) { return static_cast<std::uint32_t>(value); };
  const random_key stream = resolved(key);
  const std::uint64_t seed = stream.seed;
  const std::uint64_t offset = stream.offset;
  words<4> state{{first, second, low(offset), low(offset >> 32)}};
  FUSEDOPS_UNROLL
  for (std::uint32_t round = 0; round < 10; ++round) {
    constexpr std::uint32_t a = 0xD2511F53U;
    constexpr std::uint32_t b = 0xCD9E8D57U;
    state = {{multiply_high(b, state.word[2]) ^ state.word[1] ^ (low(seed) + round * 0x9E3779B9U), b * state.word[2],
              multiply_high(a, state.word[0]) ^ state.word[3] ^ (low(seed >> 32) + round * 0xBB67AE85U),
              a * state.word[0]}};
  }
  return state;
}

/// 16 bits for each element of the pack at (`row`, `col`), which are the same whatever the pack's size is.
template <int Size>
FUSEDOPS_DEVICE words<Size / 2> random_halves(const random_key& key, index_t row, index_t col) {
  const words<4> drawn = philox(key, static_cast<std::uint32_t>(col >> 3), static_cast<std::uint32_t>(row));
  words<Size / 2> own;
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size / 2; ++i) {
    const std::uint32_t early = drawn.word[i];
    const std::uint32_t late = drawn.word[i + 4 - Size / 2];
    own.word[i] = (col & 4) != 0 ? late : early;
  }
  return own;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
