// What the ops across ranks ask of a communicator. nccl.hpp and mpi.hpp have one each, and you can write your own:
//
//   int rank() const;
//   int size() const;
//   status all_reduce(stream_t, void* values, index_t count, wire_type, reduce_op) const;
//   status reduce_scatter(stream_t, const void* all, void* own, index_t own_count, wire_type) const;
//   status all_gather(stream_t, const void* own, void* all, index_t own_bytes) const;
//   template <class TransferAt> status exchange(stream_t, int count, TransferAt transfer_at) const;
//
// Pointers are to device memory, and each call takes effect in the stream's order. `all` has a part for each rank, in
// rank order, and `own` may be exactly this rank's part of it. `reduce_scatter` adds. `all_reduce` works in place, and
// leaves the same bits on every rank. `exchange` makes the transfers `transfer_at(0)` to `transfer_at(count - 1)` all
// at once, and only their peers take part.
#pragma once

#include "../arch/backend.hpp"
#include "../core/status.hpp"
#include "../core/views.hpp"

FUSEDOPS_BEGIN_NAMESPACE

enum class wire_type : std::uint8_t { f32, f16, bf16, i32, i64 };

/// `max` is for integers only: transports disagree on NaN.
enum class reduce_op : std::uint8_t { sum, max };

/// Bytes to one rank and from it, which may be this one. A side of no bytes is left out, so the peer's matching side
/// must have none either. Several transfers with one peer match in their order.
struct transfer {
  int peer = 0;
  const void* send = nullptr;
  index_t send_bytes = 0;
  void* receive = nullptr;
  index_t receive_bytes = 0;
};

FUSEDOPS_END_NAMESPACE
