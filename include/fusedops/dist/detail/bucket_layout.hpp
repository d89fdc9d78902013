// Which elements of which tensor a rank holds. docs/distributed_optimizers.md promises these formulas.
#pragma once

#include "../../core/integers.hpp"
#include "../../core/views.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: the public shard holds these.
namespace detail {

/// In elements. Tensors and ranks' parts start at its multiples, so every cut leaves whole, aligned packs.
inline constexpr index_t bucket_alignment = 64;

struct bucket_span {
  int first_tensor = 0;
  int tensors = 0;
  index_t part = 0;      ///< elements of each rank, with the padding
  index_t in_shard = 0;  ///< where the part starts in each of the shard's arrays
};

/// A tensor's start in its bucket, and this rank's piece of it.
struct bucket_place {
  index_t in_bucket = 0;
  index_t first = 0;  ///< of the piece, in the tensor
  index_t size = 0;
  index_t in_part = 0;
  index_t in_shard = 0;
};

/// Calls `visit_bucket(span)` for each run of tensors with the same bucket, and then `visit_tensor(index, place)` for
/// each tensor of the run.
template <class Tensor, class VisitBucket, class VisitTensor>
FUSEDOPS_HIDDEN void lay_out_buckets(const Tensor* tensors, int count, int rank, int ranks, VisitBucket visit_bucket,
                                     VisitTensor visit_tensor) {
  const auto padded = [&](int tensor) { return round_up(tensors[tensor].param.size, bucket_alignment); };
  for (bucket_span span; span.first_tensor < count; span.first_tensor += span.tensors, span.in_shard += span.part) {
    index_t elements = 0;
    int end = span.first_tensor;
    while (end < count && tensors[end].bucket == tensors[span.first_tensor].bucket) elements += padded(end++);
    span.tensors = end - span.first_tensor;
    span.part = ceil_div(elements, ranks * bucket_alignment) * bucket_alignment;
    visit_bucket(span);

    const index_t own_start = rank * span.part;
    index_t start = 0;
    for (int tensor = span.first_tensor; tensor < end; start += padded(tensor++)) {
      const auto in_tensor = [&](index_t place) {
        return clamped<index_t>(place - start, 0, tensors[tensor].param.size);
      };
      const index_t first = in_tensor(own_start);
      const index_t size = in_tensor(own_start + span.part) - first;
      const index_t in_part = size > 0 ? start + first - own_start : 0;
      visit_tensor(tensor, bucket_place{start, first, size, in_part, span.in_shard + in_part});
    }
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
