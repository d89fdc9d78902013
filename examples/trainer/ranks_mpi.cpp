// Ranks under an MPI launcher. Buckets go over NCCL if the build has it and no GPU is shared, and else over MPI.
#include <algorithm>
#include <cstdio>

#include <fusedops/dist/mpi.hpp>
#ifdef TRAINER_NCCL
#include <fusedops/dist/nccl.hpp>
#endif

#include "ranks.hpp"

namespace trainer {
namespace {

// MPI's own error handler ends the job, so its calls here need no checks.

template <class Adapter>
class adapted final : public communicator {
 public:
  template <class Handle>
  explicit adapted(Handle handle) : adapter_(handle) {}

  [[nodiscard]] int rank() const override { return adapter_.rank(); }
  [[nodiscard]] int size() const override { return adapter_.size(); }
  fo::status all_reduce(fo::stream_t stream, void* values, fo::index_t count, fo::wire_type type,
                        fo::reduce_op how) const override {
    return adapter_.all_reduce(stream, values, count, type, how);
  }
  fo::status reduce_scatter(fo::stream_t stream, const void* all, void* own, fo::index_t own_count,
                            fo::wire_type type) const override {
    return adapter_.reduce_scatter(stream, all, own, own_count, type);
  }
  fo::status all_gather(fo::stream_t stream, const void* own, void* all, fo::index_t own_bytes) const override {
    return adapter_.all_gather(stream, own, all, own_bytes);
  }

 private:
  Adapter adapter_;
};

/// The ranks of a machine take its GPUs in turn. True on all ranks if no two of them have the same one.
bool take_gpus() {
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  int local_rank = 0;
  int local_ranks = 0;
  MPI_Comm_rank(machine, &local_rank);
  MPI_Comm_size(machine, &local_ranks);
  // By address and not by number, as a launcher may show each rank only one GPU.
  const runtime::bus_address own = runtime::take_gpu(local_rank);
  std::vector<runtime::bus_address> all(static_cast<std::size_t>(local_ranks));
  MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, machine);
  MPI_Comm_free(&machine);
  int is_unshared = std::count(all.begin(), all.end(), own) == 1 ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &is_unshared, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  return is_unshared == 1;
}

/// If it fails to start, the process exits without MPI_Finalize, on which the launcher ends the job.
class mpi_ranks final : public ranks {
 public:
  mpi_ranks() {
    MPI_Init(nullptr, nullptr);
    link_ = std::make_unique<adapted<fo::mpi_communicator>>(MPI_COMM_WORLD);
    if (link_->rank() > 0 && std::freopen("/dev/null", "w", stdout) == nullptr) fail("cannot open /dev/null");
    if (runtime::is_gpu && take_gpus()) switch_to_nccl();
  }

  ~mpi_ranks() override {
    link_.reset();
    nccl_.reset();
    MPI_Finalize();
  }

  [[nodiscard]] const communicator* link() const override { return link_.get(); }
  [[nodiscard]] const char* transport() const override { return nccl_ ? "NCCL" : "MPI"; }
  [[nodiscard]] bool allows_graphs() const override { return nccl_ != nullptr; }

  [[nodiscard]] std::vector<double> sums(std::vector<double> values) const override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return values;
  }

  /// As bits, because a sum would lose the sign of a zero.
  [[nodiscard]] std::vector<float> merged(std::vector<float> values) const override {
    constexpr std::size_t most_at_once = std::size_t{1} << 24U;
    for (std::size_t first = 0; first < values.size(); first += most_at_once) {
      void* part = &values[first];
      MPI_Reduce(is_first() ? MPI_IN_PLACE : part, is_first() ? part : nullptr,
                 static_cast<int>(std::min(most_at_once, values.size() - first)), MPI_UINT32_T, MPI_BOR, 0,
                 MPI_COMM_WORLD);
    }
    return values;
  }

  void end_job() const override { MPI_Abort(MPI_COMM_WORLD, 1); }

 private:
  void switch_to_nccl() {
#ifdef TRAINER_NCCL
    const auto check = [](ncclResult_t result) {
      if (result != ncclSuccess) fail("cannot start NCCL: ", ncclGetErrorString(result));
    };
    ncclUniqueId id{};
    if (link_->rank() == 0) check(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    ncclComm_t handle = nullptr;
    check(ncclCommInitRank(&handle, link_->size(), id, link_->rank()));
    nccl_ = runtime::owner(handle, ncclCommDestroy);
    link_ = std::make_unique<adapted<fo::nccl_communicator>>(handle);
#endif
  }

  runtime::owner nccl_;
  std::unique_ptr<communicator> link_;
};

}  // namespace

std::unique_ptr<ranks> join_ranks() {
  // Without a launcher, MPI would start a daemon for nothing.
  if (has_launcher()) return std::make_unique<mpi_ranks>();
  return std::make_unique<ranks>();
}

}  // namespace trainer
