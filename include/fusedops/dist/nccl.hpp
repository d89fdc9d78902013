// A communicator over NCCL, or over RCCL under HIP. Link that library.
#pragma once

#include "../arch/nccl.hpp"
#include "detail/wire.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Borrows your `ncclComm_t`, blocking or not. Its calls only enqueue, so a graph can hold them. A failure that NCCL
/// finds later is returned by the next call. Call no op inside a group of your own: NCCL would hold the collective back
/// until `ncclGroupEnd`, and the kernels that read its result would run first.
class nccl_communicator {
 public:
  FUSEDOPS_HIDDEN explicit nccl_communicator(ncclComm_t handle) : handle_(handle) {
    if (handle == nullptr) {
      state_ = status::error(status_code::invalid_argument, "nccl_communicator", "the handle is null");
      return;
    }
    state_ = outcome("nccl_communicator", ncclSuccess);
    if (state_.ok()) state_ = outcome("nccl_communicator", ncclCommCount(handle, &size_));
    if (state_.ok()) state_ = outcome("nccl_communicator", ncclCommUserRank(handle, &rank_));
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  FUSEDOPS_HIDDEN status all_reduce(stream_t stream, void* values, index_t count, wire_type type, reduce_op how) const {
    detail::wire_checks checks("all_reduce", state_, INT64_MAX);
    checks.buffer("values", values, count);
    checks.combination(type, how);
    if (!checks.ok() || count == 0) return checks.result();
    return outcome("all_reduce", ncclAllReduce(values, values, static_cast<std::size_t>(count), type_of(type),
                                               how == reduce_op::sum ? ncclSum : ncclMax, handle_, stream));
  }

  FUSEDOPS_HIDDEN status reduce_scatter(stream_t stream, const void* all, void* own, index_t own_count,
                                        wire_type type) const {
    detail::wire_checks checks("reduce_scatter", state_, INT64_MAX);
    checks.buffer("all", all, own_count);
    checks.buffer("own", own, own_count);
    if (!checks.ok() || own_count == 0) return checks.result();
    return outcome("reduce_scatter", ncclReduceScatter(all, own, static_cast<std::size_t>(own_count), type_of(type),
                                                       ncclSum, handle_, stream));
  }

  FUSEDOPS_HIDDEN status all_gather(stream_t stream, const void* own, void* all, index_t own_bytes) const {
    detail::wire_checks checks("all_gather", state_, INT64_MAX);
    checks.buffer("own", own, own_bytes);
    checks.buffer("all", all, own_bytes);
    if (!checks.ok() || own_bytes == 0) return checks.result();
    return outcome("all_gather",
                   ncclAllGather(own, all, static_cast<std::size_t>(own_bytes), ncclInt8, handle_, stream));
  }

  template <class TransferAt>
  FUSEDOPS_HIDDEN status exchange(stream_t stream, int count, TransferAt transfer_at) const {
    detail::wire_checks checks("exchange", state_, INT64_MAX);
    checks.transfers(count, transfer_at, size_);
    if (!checks.ok()) return checks.result();
    ncclResult_t code = ncclGroupStart();
    if (code != ncclSuccess) return outcome("exchange", code);
    for (int i = 0; i < count && code == ncclSuccess; ++i) {
      const transfer each = transfer_at(i);
      if (each.send_bytes > 0) {
        code = ncclSend(each.send, static_cast<std::size_t>(each.send_bytes), ncclInt8, each.peer, handle_, stream);
      }
      if (each.receive_bytes > 0 && code == ncclSuccess) {
        code =
            ncclRecv(each.receive, static_cast<std::size_t>(each.receive_bytes), ncclInt8, each.peer, handle_, stream);
      }
    }
    // Also after an error, or the group would swallow the caller's next calls.
    const ncclResult_t ended = ncclGroupEnd();
    return outcome("exchange", code == ncclSuccess ? ended : code);
  }

 private:
  FUSEDOPS_HIDDEN static ncclDataType_t type_of(wire_type type) {
    constexpr ncclDataType_t types[] = {ncclFloat32, ncclFloat16, ncclBfloat16, ncclInt32, ncclInt64};
    return types[static_cast<int>(type)];
  }

  /// Waits until a handle that does not block has enqueued its work, since the next kernel must come after that.
  FUSEDOPS_HIDDEN status outcome(const char* op, ncclResult_t code) const {
    if (code == ncclSuccess) code = detail::nccl_in_progress;
    while (code == detail::nccl_in_progress) {
      const ncclResult_t asked = ncclCommGetAsyncError(handle_, &code);
      if (asked != ncclSuccess) code = asked;
    }
    if (code == ncclSuccess) return {};
    return status::error(status_code::communication_failed, op, "%s", ncclGetErrorString(code));
  }

  ncclComm_t handle_;
  int rank_ = 0;
  int size_ = 1;
  status state_;
};

FUSEDOPS_END_NAMESPACE
