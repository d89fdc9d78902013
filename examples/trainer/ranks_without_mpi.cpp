// Takes the place of ranks_mpi.cpp where there is no MPI.
#include "ranks.hpp"

namespace trainer {

std::unique_ptr<ranks> join_ranks() {
  // Otherwise every process would train a model of its own.
  if (has_launcher()) fail("it was built without MPI, so it cannot run under mpirun; install MPI and build it again");
  return std::make_unique<ranks>();
}

}  // namespace trainer
