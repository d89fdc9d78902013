// The vendor's device-wide sort. Only ops that sort include this: it takes longer to compile than all the rest.
#pragma once

#include "context.hpp"

#if defined(FUSEDOPS_HOST)
#include <algorithm>
#elif defined(FUSEDOPS_BACKEND_HIP)
#include <rocprim/device/device_radix_sort.hpp>
#else
#include <cub/device/device_radix_sort.cuh>
#endif

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// A stable sort of `count` pairs by the low `key_bits` bits of their keys. A template, so that including this
/// header compiles no kernel.
template <class Word>
struct pair_sort {
  const Word* keys;
  const Word* values;
  Word* sorted_keys;
  Word* sorted_values;
  int count;
  int key_bits;

  [[nodiscard]] std::size_t scratch_bytes(stream_t stream) const {
    std::size_t bytes = 0;
    return count > 0 && run(nullptr, bytes, stream) == nullptr ? bytes : 0;
  }

  /// Returns what went wrong, or null.
  const char* enqueue(void* scratch, std::size_t bytes, stream_t stream) const {
    return count > 0 ? run(scratch, bytes, stream) : nullptr;
  }

 private:
  // The vendors' convention: with null scratch, only report its size.
  const char* run(void* scratch, std::size_t& bytes, [[maybe_unused]] stream_t stream) const {
#if defined(FUSEDOPS_HOST)
    bytes = static_cast<std::size_t>(count) * sizeof(int);
    if (scratch == nullptr) return nullptr;
    int* order = static_cast<int*>(scratch);
    const auto mask = static_cast<Word>((std::uint64_t{1} << key_bits) - 1);
    for (int i = 0; i < count; ++i) order[i] = i;
    std::stable_sort(order, order + count, [&](int a, int b) { return (keys[a] & mask) < (keys[b] & mask); });
    for (int i = 0; i < count; ++i) {
      sorted_keys[i] = keys[order[i]];
      sorted_values[i] = values[order[i]];
    }
    return nullptr;
#elif defined(FUSEDOPS_BACKEND_HIP)
    return problem_of(rocprim::radix_sort_pairs(scratch, bytes, keys, sorted_keys, values, sorted_values,
                                                static_cast<unsigned>(count), 0, static_cast<unsigned>(key_bits),
                                                stream));
#else
    return problem_of(cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, sorted_keys, values, sorted_values, count,
                                                      0, key_bits, stream));
#endif
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
