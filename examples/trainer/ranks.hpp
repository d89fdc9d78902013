// The processes that train together. Each has the whole model, and takes its share of every batch.
#pragma once

#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

#include <fusedops/dist/communicator.hpp>

#include "runtime.hpp"

namespace trainer {

/// What the sharded optimizer asks of a communicator. It is virtual, so the model is compiled once for all transports.
class communicator {
 public:
  virtual ~communicator() = default;
  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  virtual fo::status all_reduce(fo::stream_t stream, void* values, fo::index_t count, fo::wire_type type,
                                fo::reduce_op how) const = 0;
  virtual fo::status reduce_scatter(fo::stream_t stream, const void* all, void* own, fo::index_t own_count,
                                    fo::wire_type type) const = 0;
  virtual fo::status all_gather(fo::stream_t stream, const void* own, void* all, fo::index_t own_bytes) const = 0;
};

/// This one is a process alone. ranks_mpi.cpp has those that a launcher has started.
class ranks {
 public:
  virtual ~ranks() = default;

  /// Null for a process alone.
  [[nodiscard]] virtual const communicator* link() const { return nullptr; }
  [[nodiscard]] virtual const char* transport() const { return "nothing"; }
  [[nodiscard]] virtual bool allows_graphs() const { return true; }

  [[nodiscard]] int own() const { return link() != nullptr ? link()->rank() : 0; }
  [[nodiscard]] int count() const { return link() != nullptr ? link()->size() : 1; }
  /// Only this rank prints and writes files.
  [[nodiscard]] bool is_first() const { return own() == 0; }

  // All ranks call these two together, with host memory.

  [[nodiscard]] virtual std::vector<double> sums(std::vector<double> values) const { return values; }
  /// Each element is set on one rank, and is +0 on the others. The first rank gets all that are set.
  [[nodiscard]] virtual std::vector<float> merged(std::vector<float> values) const { return values; }

  /// After an error, since the other ranks would wait for this one for ever.
  virtual void end_job() const {}
};

/// Also chooses the GPU, so it comes before any use of one.
std::unique_ptr<ranks> join_ranks();

/// Open MPI's `mpirun`, or MPICH's or Slurm with several processes. Slurm also starts jobs that want no MPI.
inline bool has_launcher() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  const auto is_several = [](const char* name) {
    const char* count = std::getenv(name);
    return count != nullptr && std::string_view(count) != "1";
  };
  return is_set("OMPI_COMM_WORLD_SIZE") || is_several("PMI_SIZE") ||
         (is_set("PMIX_RANK") && is_several("SLURM_STEP_NUM_TASKS"));
}

}  // namespace trainer
