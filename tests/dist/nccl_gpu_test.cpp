// The communicator over NCCL, at one rank: NCCL refuses two on one GPU.
#include <fusedops/dist/nccl.hpp>

#include "support/statuses.hpp"

namespace fusedops_test {

inline const fo::nccl_communicator& communicator_under_test() {
  static const fo::nccl_communicator alone = [] {
    ncclComm_t handle = nullptr;
    REQUIRE(ncclCommInitAll(&handle, 1, nullptr) == ncclSuccess);
    return fo::nccl_communicator(handle);
  }();
  return alone;
}

}  // namespace fusedops_test

#include "communicator_cases.hpp"

namespace fusedops_test {

TEST_CASE("a handle that does not block has enqueued its work when a call returns") {
  ncclUniqueId id;
  REQUIRE(ncclGetUniqueId(&id) == ncclSuccess);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t handle = nullptr;
  const ncclResult_t started = ncclCommInitRankConfig(&handle, 1, id, 0, &config);
  REQUIRE((started == ncclSuccess || started == ncclInProgress));
  const fo::nccl_communicator ranks(handle);
  const buffer<float> sent({1, 100}, {1, 2, 3});
  const buffer<float> received({1, 100});
  require_ok(ranks.exchange(
      {}, 1, [&](int peer) { return fo::transfer{peer, sent.pointer(), 400, received.pointer(), 400}; }));
  received.expect_near({1, 2, 3}, 0);
  ncclCommAbort(handle);
}

TEST_CASE("an error of NCCL, and a null handle, come back as a status") {
  const buffer<float> values({1, 2}, {1});
  const auto unanswered = [&](int peer) { return fo::transfer{peer, values.pointer(), 4}; };
  ncclComm_t handle = nullptr;
  REQUIRE(ncclCommInitAll(&handle, 1, nullptr) == ncclSuccess);
  check_error(fo::nccl_communicator(handle).exchange({}, 1, unanswered), fo::status_code::communication_failed,
              "exchange", {});
  ncclCommAbort(handle);
  check_invalid(fo::nccl_communicator(nullptr).exchange({}, 1, unanswered), "nccl_communicator", {"null"});
  values.expect_unchanged();
}

}  // namespace fusedops_test
