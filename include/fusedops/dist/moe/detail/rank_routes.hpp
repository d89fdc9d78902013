// A plan as the host sees it: its checks, and which rows pass between this rank and each other.
#pragma once

#include "../../detail/rank_call.hpp"
#include "../plan.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Two dense matrices with rows of the same length: one has the slots, and the other the rows at the experts.
struct travelling_rows {
  const void* from = nullptr;
  void* to = nullptr;
  index_t row_bytes = 0;
};

enum class heading : std::uint8_t { to_experts, home };

class rank_routes {
 public:
  const plan_sizes sizes;

  rank_routes(const moe_plan& plan, int ranks) : sizes(sizes_of(plan.shape_, ranks)), plan_(plan) {}

  [[nodiscard]] index_t send_slots() const { return plan_.made_.send_slots; }

  [[nodiscard]] plan_tables tables() const {
    workspace_claims claims(plan_.storage_, plan_.bytes_);
    return claim_plan_tables(claims, sizes);
  }

  [[nodiscard]] map_reader row_map(std::uint32_t* fault_word) const {
    const plan_tables own = tables();
    return {matrix(own.slots, sizes.tokens, sizes.k), vector(own.slot_leaders, send_slots()), {}, fault_word};
  }

  void declare_written(call_checks& op) const {
    op.require(sizes.tokens >= 0 && sizes.k >= 1 && sizes.capacity >= 0,
               "the plan has %lld tokens, k = %lld and the capacity %lld; k must be positive, and none negative",
               sizes.tokens, sizes.k, sizes.capacity);
    op.require(sizes.fit(), "the plan has %lld tokens, k = %lld and the capacity %lld; the limit is %lld choices",
               sizes.tokens, sizes.k, sizes.capacity, max_choices);
    if (!op.ok()) return;
    op.require(sizes.experts >= 1 && sizes.experts <= max_choices && sizes.experts % sizes.ranks == 0,
               "the plan has %lld experts, which must be a positive multiple of the %d ranks, up to %lld",
               sizes.experts, sizes.ranks, max_choices);
    op.require(plan_.bytes_ >= storage_bytes(), "the plan's storage has %zu bytes, it needs %zu", plan_.bytes_,
               storage_bytes());
    op.writes_elements("the plan's storage", storage());
    const index_t counts = plan_.host_counts_.data != nullptr ? plan_.host_counts_.size : 0;
    op.require(sizes.is_fixed() || counts >= 2 * index_t{sizes.ranks},
               "the plan's host_counts has %lld elements, exact counts need two for each of the %d ranks", counts,
               sizes.ranks);
  }

  void declare_read(call_checks& op, int rank) const {
    const moe_plan::outcome& made = plan_.made_;
    op.require(made.ranks != 0, "the plan has not been made; call moe_make_plan");
    op.require(made.rank == rank && made.ranks == sizes.ranks, "the plan is for rank %d of %d, this is rank %d of %d",
               made.rank, made.ranks, rank, sizes.ranks);
    if (!op.ok()) return;
    op.require(
        sizes.is_fixed() || (rises_to(sent_ends(), made.send_slots) && rises_to(received_ends(), made.received_rows)),
        "the plan's host_counts has been overwritten; each plan in use needs its own");
    op.reads_elements("the plan's storage", storage());
  }

  void require_tokens(call_checks& op, const char* name, extents shape, index_t cols) const {
    op.require(shape.rows == sizes.tokens && shape.cols == cols, "%s is %lld x %lld, it must be %lld tokens x %lld",
               name, shape.rows, shape.cols, sizes.tokens, cols);
  }

  void require_received(call_checks& op, const char* name, extents shape, index_t cols) const {
    op.require(shape.rows == plan_.received_rows() && shape.cols == cols,
               "%s is %lld x %lld, it must be %lld received rows x %lld", name, shape.rows, shape.cols,
               plan_.received_rows(), cols);
  }

  static void forget(moe_plan& plan) { plan.made_ = {}; }

  static void conclude_fixed(moe_plan& plan, int rank, const plan_sizes& sizes) {
    plan.made_ = {rank, sizes.ranks, sizes.most_slots(), sizes.ranks * sizes.capacity};
  }

  /// Where the rows for each rank are to be copied, and after them the rows from each.
  [[nodiscard]] std::int32_t* host_counts() const { return plan_.host_counts_.data; }

  /// Turns those counts into the ends of runs. Transfers follow them, so a peer's word is not taken on trust.
  static void conclude_exact(call_checks& op, moe_plan& plan, int rank, const plan_sizes& sizes) {
    std::int32_t* counts = plan.host_counts_.data;
    const index_t sent = add_up(op, "for", vector(counts, sizes.ranks), sizes.most_slots());
    const index_t received = add_up(op, "from", vector(counts + sizes.ranks, sizes.ranks), max_choices / sizes.k);
    if (op.ok()) plan.made_ = {rank, sizes.ranks, sent, received};
  }

  /// One collective, with a transfer for each peer and part.
  template <class Arch, class Communicator>
  void exchange(rank_call<Arch, Communicator>& op, heading way, const travelling_rows& rows,
                const travelling_rows& notes) const {
    const int parts = notes.row_bytes > 0 ? 2 : 1;
    const int rank = op.rank();
    op.exchange(parts * sizes.ranks, [&](int index) {
      // Each rank starts with another peer, for transports that keep this order.
      const int peer = (rank + index / parts) % sizes.ranks;
      const travelling_rows& part = index % parts == 0 ? rows : notes;
      const row_run out = way == heading::to_experts ? slots_for(peer) : rows_from(peer);
      const row_run in = way == heading::to_experts ? rows_from(peer) : slots_for(peer);
      return transfer{peer, static_cast<const char*>(part.from) + out.first * part.row_bytes,
                      out.count * part.row_bytes, static_cast<char*>(part.to) + in.first * part.row_bytes,
                      in.count * part.row_bytes};
    });
  }

 private:
  struct row_run {
    index_t first;
    index_t count;
  };

  [[nodiscard]] std::size_t storage_bytes() const {
    workspace_claims claims;
    claim_plan_tables(claims, sizes);
    return claims.needed();
  }

  [[nodiscard]] vector_view<char> storage() const {
    return vector(static_cast<char*>(plan_.storage_), static_cast<index_t>(storage_bytes()));
  }

  [[nodiscard]] const std::int32_t* sent_ends() const { return host_counts(); }
  [[nodiscard]] const std::int32_t* received_ends() const { return host_counts() + sizes.ranks; }

  static row_run run_of(const std::int32_t* ends, int peer) {
    const index_t first = peer > 0 ? ends[peer - 1] : 0;
    return {first, ends[peer] - first};
  }

  [[nodiscard]] row_run slots_for(int peer) const {
    return sizes.is_fixed() ? row_run{peer * sizes.pitch(), sizes.capacity} : run_of(sent_ends(), peer);
  }

  [[nodiscard]] row_run rows_from(int peer) const {
    return sizes.is_fixed() ? row_run{peer * sizes.capacity, sizes.capacity} : run_of(received_ends(), peer);
  }

  [[nodiscard]] bool rises_to(const std::int32_t* ends, index_t total) const {
    for (int peer = 0; peer < sizes.ranks; ++peer) {
      if (run_of(ends, peer).count < 0) return false;
    }
    return ends[sizes.ranks - 1] == total;
  }

  static index_t add_up(call_checks& op, const char* direction, vector_view<std::int32_t> counts, index_t most) {
    index_t total = 0;
    for (index_t peer = 0; peer < counts.size && op.ok(); ++peer) {
      const index_t count = counts.data[peer];
      if (count < 0 || count > most - total) {
        op.fail(status_code::communication_failed, "the count of rows %s rank %lld is %lld, it must be in [0, %lld]",
                direction, peer, count, most - total);
      } else {
        total += count;
        counts.data[peer] = static_cast<std::int32_t>(total);
      }
    }
    return total;
  }

  const moe_plan& plan_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
