// The vendor's device-wide sort. Only ops that sort include this: it takes longer to compile than all the rest.
#pragma once

#include "call.hpp"

#if defined(FUSEDOPS_HOST)
#include <algorithm>
#elif defined(FUSEDOPS_BACKEND_HIP)
#include <rocprim/device/device_radix_sort.hpp>
#else
#include <cub/device/device_radix_sort.cuh>
#endif

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// How many of the sorted keys are below `key`, by one thread's binary search.
FUSEDOPS_DEVICE int keys_below(const std::uint32_t* sorted_keys, int count, index_t key) {
  int low = 0;
  for (int high = count; low < high;) {
    const int middle = low + (high - low) / 2;
    if (sorted_keys[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// A stable sort of pairs that lie in the workspace. A template, so that including this header compiles no kernel.
template <class Word>
class pair_sort {
 public:
  int count;
  Word* keys = nullptr;  ///< the caller fills these and the values
  Word* values = nullptr;
  Word* sorted_keys = nullptr;
  Word* sorted_values = nullptr;

  pair_sort(workspace_claims& claims, stream_t stream, int pairs, index_t largest_key)
      : count(pairs), key_bits_(larger(ceil_log2(largest_key + 1), 1)) {
    // Before the arrays have addresses, so that a size query gets the same answer.
    if (count > 0 && run(nullptr, scratch_bytes_, stream) != nullptr) scratch_bytes_ = 0;
    keys = claims.take<Word>(count);
    values = claims.take<Word>(count);
    sorted_keys = claims.take<Word>(count);
    sorted_values = claims.take<Word>(count);
    scratch_ = claims.take<char>(static_cast<index_t>(scratch_bytes_));
  }

  template <class Arch>
  void launch(call<Arch>& op) const {
    if (!op.ready() || count == 0) return;
    std::size_t bytes = scratch_bytes_;
    if (const char* problem = run(scratch_, bytes, op.context().stream())) {
      op.fail(status_code::launch_failed, "the sort failed: %s", problem);
    }
  }

 private:
  int key_bits_;
  std::size_t scratch_bytes_ = 0;
  void* scratch_ = nullptr;

  // The vendors' convention: with null scratch, only report its size.
  const char* run(void* scratch, std::size_t& bytes, [[maybe_unused]] stream_t stream) const {
#if defined(FUSEDOPS_HOST)
    bytes = static_cast<std::size_t>(count) * sizeof(int);
    if (scratch == nullptr) return nullptr;
    int* order = static_cast<int*>(scratch);
    const auto mask = static_cast<Word>((std::uint64_t{1} << key_bits_) - 1);
    for (int i = 0; i < count; ++i) order[i] = i;
    std::stable_sort(order, order + count, [&](int a, int b) { return (keys[a] & mask) < (keys[b] & mask); });
    for (int i = 0; i < count; ++i) {
      sorted_keys[i] = keys[order[i]];
      sorted_values[i] = values[order[i]];
    }
    return nullptr;
#elif defined(FUSEDOPS_BACKEND_HIP)
    return problem_of(rocprim::radix_sort_pairs(scratch, bytes, keys, sorted_keys, values, sorted_values,
                                                static_cast<unsigned>(count), 0, static_cast<unsigned>(key_bits_),
                                                stream));
#else
    return problem_of(cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, sorted_keys, values, sorted_values, count,
                                                      0, key_bits_, stream));
#endif
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
