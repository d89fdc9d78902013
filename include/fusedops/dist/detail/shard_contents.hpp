// What an `optimizer_shard` holds: arrays and lists in the caller's storage, and events and buckets on the host.
#pragma once

#include <memory>

#include "../../arch/event.hpp"
#include "../../device/tensor_list/tensor_list.hpp"
#include "bucket_layout.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: the public shard holds these.
namespace detail {

inline constexpr int most_shard_states = 6;

/// What ranks add up before a step, and what follows from the sums.
struct shard_verdict {
  float sums[2];  ///< of the gradients' squares, and of the flags that are set
  float grad_norm;
  std::int32_t skipped;
};

/// Buckets take turns in one staging area, which all of them cross in the same stream.
template <class Param, class Grad, class Wire>
struct shard_bucket {
  bucket_span span;
  tensor_list<const Grad> grads;
  tensor_list<Wire> staged_grads;
  tensor_list<Param> params;
  tensor_list<Param> staged_params;
  tensor_list<float> masters;
  tensor_list<Param> staged_masters;  ///< this rank's pieces of `staged_params`
  stream_event gathered;
  bool is_reduced = false;  ///< since the last step
};

template <class Param, class Grad, class Wire>
struct shard_contents {
  int rank = 0;
  int ranks = 1;
  int device = -1;
  stream_t stream = {};
  double grad_factor = 1;
  int state_count = 0;

  index_t elements = 0;  ///< of `reduced`, and of each array in `values`
  Wire* reduced = nullptr;
  float* values = nullptr;  ///< the masters, and then each state
  char* staging = nullptr;
  vector_view<char> norm_workspace;
  shard_verdict* verdict = nullptr;

  tensor_list<const Wire> grads;
  tensor_list<float> masters;
  tensor_list<float> states[most_shard_states];

  int bucket_count = 0;
  int awaited_buckets = 0;  ///< the context's stream already follows the gathers of this many
  std::unique_ptr<shard_bucket<Param, Grad, Wire>[]> buckets;
  std::unique_ptr<bucket_place[]> places;
  stream_event crossing;  ///< from either stream to the other

  /// The masters are array 0.
  [[nodiscard]] vector_view<float> piece_of(int array, int tensor) const {
    return {values + array * elements + places[tensor].in_shard, places[tensor].size};
  }
};

struct optimizer_shard_access {
  template <class Shard>
  static auto& contents(Shard& shard) {
    return shard.contents_;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
