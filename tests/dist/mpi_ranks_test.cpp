// The communicator over MPI.
#include "ranks.hpp"

namespace fusedops_test {
inline const fo::mpi_communicator& communicator_under_test() { return world(); }
}  // namespace fusedops_test

#include "communicator_cases.hpp"

namespace fusedops_test {

TEST_CASE("a sum of 16-bit floats is rounded once") {
  // Added to 256 one at a time, each 0.75 would be lost.
  const buffer<fo::bf16> value({1, 1}, {world().rank() == 0 ? 256 : 0.75});
  require_ok(world().all_reduce({}, value.pointer(), 1, fo::wire_type::bf16, fo::reduce_op::sum));
  value.expect_near({round_to(dtype::bf16, 256 + 0.75 * (world().size() - 1))}, 0);
}

TEST_CASE("a message of the wrong length comes back as a status, and nothing is written") {
  const buffer<float> sent({1, 4}, {1});
  const buffer<float> received({1, 4}, {2});
  for (const index_t expected_bytes : {4, 16}) {
    const int ranks = world().size();
    const fo::status result = world().exchange({}, 2, [&](int side) {
      if (side == 0) return fo::transfer{(world().rank() + 1) % ranks, sent.pointer(), 8};
      return fo::transfer{(world().rank() + ranks - 1) % ranks, nullptr, 0, received.pointer(), expected_bytes};
    });
    check_error(result, fo::status_code::communication_failed, "exchange", {});
    received.expect_unchanged();
  }
}

TEST_CASE("a communicator of some ranks leaves the others out") {
  MPI_Comm alike = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world().rank() % 2, 0, &alike);
  const fo::mpi_communicator some(alike);
  MPI_Comm_free(&alike);
  CHECK(some.rank() == world().rank() / 2);
  const buffer<std::int32_t> count({1, 1}, {1});
  require_ok(some.all_reduce({}, count.pointer(), 1, fo::wire_type::i32, fo::reduce_op::sum));
  const int members = (world().size() + 1 - world().rank() % 2) / 2;
  count.expect_near({static_cast<double>(members)}, 0);
}

TEST_CASE("a null handle, and a part that MPI cannot count, are refused") {
  const buffer<float> values({1, 1}, {1});
  const fo::mpi_communicator none(MPI_COMM_NULL);
  check_invalid(none.all_gather({}, values.pointer(), values.pointer(), 4), "mpi_communicator", {"null"});
  check_invalid(world().all_gather({}, values.pointer(), values.pointer(), index_t{1} << 31), "all_gather",
                {"2147483648"});
  values.expect_unchanged();
}

}  // namespace fusedops_test
