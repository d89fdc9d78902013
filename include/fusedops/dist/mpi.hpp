// A communicator over MPI. Link that library.
#pragma once

#include <climits>

#include "../arch/mpi.hpp"
#include "detail/staging.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// MPI knows no streams, so each call waits for the stream, passes the data through host memory that it allocates, and
/// has finished when it returns. It needs no GPU-aware MPI, and no graph can hold it. A rank's part has under 2^31
/// elements in a reduction, and otherwise under 2^31 bytes.
class mpi_communicator {
 public:
  /// All ranks of `ranks` must make theirs together. It is a duplicate, so our messages never match yours, and its
  /// errors come back as a status whatever your handler is.
  FUSEDOPS_HIDDEN explicit mpi_communicator(MPI_Comm ranks) {
    constexpr const char* op = "mpi_communicator";
    if (!is_running() || ranks == MPI_COMM_NULL) {
      state_ = status::error(status_code::invalid_argument, op, "%s",
                             is_running() ? "the handle is null" : "MPI is not initialized, or is finalized");
      return;
    }
    detail::staging steps(op, stream_t{});
    attempt(steps, [&] { return MPI_Comm_dup(ranks, &handle_); });
    attempt(steps, [&] { return MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN); });
    attempt(steps, [&] { return MPI_Comm_size(handle_, &size_); });
    attempt(steps, [&] { return MPI_Comm_rank(handle_, &rank_); });
    state_ = steps.result();
  }

  mpi_communicator(const mpi_communicator&) = delete;
  mpi_communicator& operator=(const mpi_communicator&) = delete;
  FUSEDOPS_HIDDEN ~mpi_communicator() {
    if (handle_ != MPI_COMM_NULL && is_running()) MPI_Comm_free(&handle_);
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  FUSEDOPS_HIDDEN status all_reduce(stream_t stream, void* values, index_t count, wire_type type, reduce_op how) const {
    detail::wire_checks checks("all_reduce", state_, INT_MAX);
    checks.buffer("values", values, count);
    checks.combination(type, how);
    if (!checks.ok() || count == 0) return checks.result();
    detail::staging steps("all_reduce", stream);
    const auto host = steps.download(values, count, type);
    // MPI_Allreduce may give the ranks different roundings, and they would drift apart.
    attempt(steps, [&] {
      return MPI_Reduce(rank_ == 0 ? MPI_IN_PLACE : host.get(), rank_ == 0 ? host.get() : nullptr,
                        static_cast<int>(count), type_of(type), how == reduce_op::sum ? MPI_SUM : MPI_MAX, 0, handle_);
    });
    attempt(steps, [&] { return MPI_Bcast(host.get(), static_cast<int>(count), type_of(type), 0, handle_); });
    steps.upload(values, host.get(), count, type);
    return steps.result();
  }

  FUSEDOPS_HIDDEN status reduce_scatter(stream_t stream, const void* all, void* own, index_t own_count,
                                        wire_type type) const {
    detail::wire_checks checks("reduce_scatter", state_, INT_MAX);
    checks.buffer("all", all, own_count);
    checks.buffer("own", own, own_count);
    if (!checks.ok() || own_count == 0) return checks.result();
    detail::staging steps("reduce_scatter", stream);
    const auto terms = steps.download(all, own_count * size_, type);
    const auto sums = steps.allocate(own_count * detail::staging::host_bytes(type));
    attempt(steps, [&] {
      return MPI_Reduce_scatter_block(terms.get(), sums.get(), static_cast<int>(own_count), type_of(type), MPI_SUM,
                                      handle_);
    });
    steps.upload(own, sums.get(), own_count, type);
    return steps.result();
  }

  FUSEDOPS_HIDDEN status all_gather(stream_t stream, const void* own, void* all, index_t own_bytes) const {
    detail::wire_checks checks("all_gather", state_, INT_MAX);
    checks.buffer("own", own, own_bytes);
    checks.buffer("all", all, own_bytes);
    if (!checks.ok() || own_bytes == 0) return checks.result();
    detail::staging steps("all_gather", stream);
    const auto host = steps.allocate(own_bytes * size_);
    if (steps.ok()) steps.copy(host.get() + own_bytes * rank_, own, own_bytes);
    attempt(steps, [&] {
      return MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, host.get(), static_cast<int>(own_bytes), MPI_BYTE, handle_);
    });
    steps.copy(all, host.get(), own_bytes * size_);
    return steps.result();
  }

  /// Fails, and writes nothing, if a peer sends another number of bytes than its transfer expects.
  template <class TransferAt>
  FUSEDOPS_HIDDEN status exchange(stream_t stream, int count, TransferAt transfer_at) const {
    detail::wire_checks checks("exchange", state_, INT_MAX);
    checks.transfers(count, transfer_at, size_);
    detail::staging steps("exchange", stream, checks.result());
    const auto all = steps.allocate<passage>(detail::larger(count, 0));
    for (int i = 0; i < count && steps.ok(); ++i) all[i].prepare(steps, transfer_at(i));
    if (!steps.ok()) return steps.result();
    for (int i = 0; i < count; ++i) all[i].start(steps, handle_);
    // Also after an error, because MPI may still be using the buffers.
    for (int i = 0; i < count; ++i) all[i].finish(steps);
    for (int i = 0; i < count; ++i) steps.copy(all[i].of.receive, all[i].incoming.get(), all[i].of.receive_bytes);
    return steps.result();
  }

 private:
  /// A transfer on its way through the host.
  struct FUSEDOPS_HIDDEN passage {
    transfer of;
    std::unique_ptr<char[]> outgoing;
    std::unique_ptr<char[]> incoming;
    MPI_Request sending = MPI_REQUEST_NULL;
    MPI_Request receiving = MPI_REQUEST_NULL;

    void prepare(detail::staging& steps, const transfer& wanted) {
      of = wanted;
      outgoing = steps.allocate(of.send_bytes);
      incoming = steps.allocate(of.receive_bytes);
      steps.copy(outgoing.get(), of.send, of.send_bytes);
    }

    void start(detail::staging& steps, MPI_Comm ranks) {
      const auto in = static_cast<int>(of.receive_bytes);
      const auto out = static_cast<int>(of.send_bytes);
      if (in > 0) record(steps, MPI_Irecv(incoming.get(), in, MPI_BYTE, of.peer, 0, ranks, &receiving));
      if (out > 0) record(steps, MPI_Isend(outgoing.get(), out, MPI_BYTE, of.peer, 0, ranks, &sending));
    }

    void finish(detail::staging& steps) {
      MPI_Status arrival{};
      int bytes = 0;
      record(steps, MPI_Wait(&sending, MPI_STATUS_IGNORE));
      record(steps, MPI_Wait(&receiving, &arrival));
      attempt(steps, [&] { return MPI_Get_count(&arrival, MPI_BYTE, &bytes); });
      if (bytes != of.receive_bytes) steps.fail("a peer sent fewer bytes than its transfer expects");
    }
  };

  FUSEDOPS_HIDDEN static bool is_running() {
    int has_started = 0;
    int has_ended = 0;
    MPI_Initialized(&has_started);
    MPI_Finalized(&has_ended);
    return has_started != 0 && has_ended == 0;
  }

  FUSEDOPS_HIDDEN static MPI_Datatype type_of(wire_type type) {
    return type == wire_type::i32 ? MPI_INT32_T : (type == wire_type::i64 ? MPI_INT64_T : MPI_FLOAT);
  }

  FUSEDOPS_HIDDEN static void record(detail::staging& steps, int code) {
    if (code == MPI_SUCCESS) return;
    char text[MPI_MAX_ERROR_STRING] = "an unknown error of MPI";
    int length = 0;
    MPI_Error_string(code, text, &length);
    steps.fail(text);
  }

  template <class Call>
  FUSEDOPS_HIDDEN static void attempt(detail::staging& steps, Call call) {
    if (steps.ok()) record(steps, call());
  }

  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  status state_;
};

FUSEDOPS_END_NAMESPACE
