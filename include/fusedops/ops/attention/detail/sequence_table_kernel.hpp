// Turns the caller's starts and lengths into tables that can be trusted, and zeroes counters. One block.
#pragma once

#include "../../../arch/call.hpp"
#include "sequences.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What the caller says of the queries, or of the keys.
struct given_sequences {
  const std::int32_t* starts;
  const std::int32_t* lengths;
  int count;
  int tokens;
  sequence_entry* table;  ///< null if there are neither starts nor lengths

  FUSEDOPS_DEVICE int start(int sequence) const { return starts == nullptr ? 0 : starts[sequence]; }
  FUSEDOPS_DEVICE int end(int sequence) const { return starts == nullptr ? tokens : starts[sequence + 1]; }
  FUSEDOPS_DEVICE int length(int sequence) const {
    return lengths == nullptr ? end(sequence) - start(sequence) : lengths[sequence];
  }

  FUSEDOPS_DEVICE bool is_in_range(int sequence) const {
    if (start(sequence) < 0 || end(sequence) < start(sequence) || end(sequence) > tokens) return false;
    return length(sequence) >= 0 && length(sequence) <= end(sequence) - start(sequence);
  }
};

struct sequence_table_kernel {
  static constexpr int max_threads = 256;
  static constexpr launch_shape shape{1, max_threads, bytes_of<std::uint32_t>};

  given_sequences queries, keys;
  std::uint32_t* fault_word;
  std::uint32_t* counters;
  index_t counter_count;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    const int thread = device::thread_index();
    FUSEDOPS_NO_UNROLL
    for (index_t i = thread; i < counter_count; i += max_threads) counters[i] = 0;
    if (queries.table == nullptr && keys.table == nullptr) return;

    auto* faults = device::shared<std::uint32_t>(0);
    if (thread == 0) *faults = 0;
    device::sync_block();
    if (!is_share_in_range(queries) || !is_share_in_range(keys)) atomic_or(faults, fault::sequence_out_of_range);
    device::sync_block();
    if (thread == 0 && *faults != 0 && fault_word != nullptr) atomic_or(fault_word, *faults);
    write_share(queries, *faults == 0);
    write_share(keys, *faults == 0);
  }

 private:
  FUSEDOPS_DEVICE static bool is_share_in_range(const given_sequences& side) {
    if (side.table == nullptr) return true;
    bool is_in_range = side.start(0) == 0;
    FUSEDOPS_NO_UNROLL
    for (int i = device::thread_index(); i < side.count; i += max_threads)
      is_in_range = is_in_range && side.is_in_range(i);
    return is_in_range;
  }

  /// Tokens that are packed without any sequence become the padding of an empty one.
  FUSEDOPS_DEVICE static void write_share(const given_sequences& side, bool is_in_range) {
    if (side.table == nullptr) return;
    const int entries = larger(side.count, 1);
    FUSEDOPS_NO_UNROLL
    for (int i = device::thread_index(); i <= entries; i += max_threads) {
      side.table[i] = is_in_range && i < side.count ? sequence_entry{side.start(i), side.length(i)}
                                                    : sequence_entry{i == entries ? side.tokens : 0, 0};
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
