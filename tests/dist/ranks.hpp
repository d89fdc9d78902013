// The ranks of a suite that runs under mpirun. Each draws the whole problem from the same seed, and takes its share.
#pragma once

#include <fusedops/dist/mpi.hpp>

#include "support/statuses.hpp"

namespace fusedops_test {

inline const fo::mpi_communicator& world() {
  static const fo::mpi_communicator all(MPI_COMM_WORLD);
  return all;
}

/// Passes calls on until the one numbered `failing_call`, from 0. It is also a user's own communicator.
class failing_communicator {
 public:
  explicit failing_communicator(int failing_call) : failing_call_(failing_call) {}

  [[nodiscard]] static int rank() { return world().rank(); }
  [[nodiscard]] static int size() { return world().size(); }
  [[nodiscard]] int calls() const { return calls_; }

  fo::status all_reduce(fo::stream_t stream, void* values, index_t count, fo::wire_type type, fo::reduce_op how) const {
    return fails() ? failure() : world().all_reduce(stream, values, count, type, how);
  }
  fo::status reduce_scatter(fo::stream_t stream, const void* all, void* own, index_t count, fo::wire_type type) const {
    return fails() ? failure() : world().reduce_scatter(stream, all, own, count, type);
  }
  fo::status all_gather(fo::stream_t stream, const void* own, void* all, index_t bytes) const {
    return fails() ? failure() : world().all_gather(stream, own, all, bytes);
  }
  template <class TransferAt>
  fo::status exchange(fo::stream_t stream, int count, TransferAt transfer_at) const {
    return fails() ? failure() : world().exchange(stream, count, transfer_at);
  }

 private:
  bool fails() const { return calls_++ == failing_call_; }
  static fo::status failure() { return fo::status::error(fo::status_code::communication_failed, "link", "it is down"); }

  int failing_call_;
  mutable int calls_ = 0;
};

/// `call(communicator)` runs the op. Whichever of its collectives fails, it must say so and start no other.
template <class Call>
void check_failed_collectives(const std::string& op, Call call) {
  const failing_communicator sound(-1);
  require_ok(call(sound));
  REQUIRE(sound.calls() > 0);
  for (int failing = 0; failing < sound.calls(); ++failing) {
    const failing_communicator broken(failing);
    check_error(call(broken), fo::status_code::communication_failed, op, {"link: it is down"});
    CHECK(broken.calls() == failing + 1);
  }
}

}  // namespace fusedops_test
