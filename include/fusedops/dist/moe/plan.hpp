// Which tokens go to which rank. `moe_make_plan` fills a plan, and dispatch, combine and their backwards follow it.
#pragma once

#include "detail/plan_tables.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// All but `tokens` are the same on every rank.
struct moe_plan_shape {
  index_t tokens = 0;    ///< of this rank
  index_t k = 0;         ///< choices for each token
  index_t experts = 0;   ///< of all ranks. Each hosts an equal run of them, in rank order.
  index_t capacity = 0;  ///< the rows that each rank sends to each rank, or 0 for exact counts
};

namespace FUSEDOPS_DETAIL {

class rank_routes;

inline plan_sizes sizes_of(const moe_plan_shape& shape, int ranks) {
  return {shape.tokens, shape.k, shape.experts, shape.capacity, ranks};
}

}  // namespace detail

/// A cheap value that owns nothing. Its memory must stay as it is until the last call that follows the plan has run.
class moe_plan {
 public:
  /// storage      `moe_plan_bytes` of device memory, at any alignment and with any contents
  /// host_counts  host memory with two elements for each rank. A fixed capacity needs none.
  moe_plan(const moe_plan_shape& shape, void* storage, std::size_t bytes, vector_view<std::int32_t> host_counts = {})
      : shape_(shape), storage_(storage), bytes_(bytes), host_counts_(host_counts) {}

  /// How many rows this rank's experts get. It is 0 until the plan is made.
  [[nodiscard]] index_t received_rows() const { return made_.received_rows; }

 private:
  friend class detail::rank_routes;

  struct outcome {
    int rank = 0;
    int ranks = 0;
    index_t send_slots = 0;
    index_t received_rows = 0;
  };

  moe_plan_shape shape_;
  void* storage_;
  std::size_t bytes_;
  vector_view<std::int32_t> host_counts_;
  outcome made_;
};

template <class Communicator>
FUSEDOPS_HIDDEN std::size_t moe_plan_bytes(const Communicator& ranks, const moe_plan_shape& shape) {
  detail::workspace_claims claims;
  detail::claim_plan_tables(claims, detail::sizes_of(shape, ranks.size()));
  return claims.needed();
}

FUSEDOPS_END_NAMESPACE
