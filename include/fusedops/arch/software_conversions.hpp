// What a back end uses for the conversions that its target has no instruction for.
#pragma once

#include "../core/narrow_formats.hpp"
#include "device_facts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
FUSEDOPS_DEVICE std::uint32_t encode_pair_in_software(float low, float high) {
  return encode_narrow<T>(low) | (encode_narrow<T>(high) << bits_per_value<T>);
}

template <class T>
FUSEDOPS_DEVICE float_pair decode_pair_in_software(std::uint32_t codes) {
  constexpr std::uint32_t mask = (1U << bits_per_value<T>)-1;
  return {decode_narrow<T>(codes & mask), decode_narrow<T>((codes >> bits_per_value<T>)&mask)};
}

FUSEDOPS_DEVICE float larger_magnitude_in_software(float a, float b) {
  return float_of(larger(bits_in(a) & magnitude_mask, bits_in(b) & magnitude_mask));
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
