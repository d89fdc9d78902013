// Reductions over a team.
#include <fusedops/arch/launch.hpp>
#include <fusedops/device/team.hpp>

#include "support/statuses.hpp"
#include "support/targets.hpp"
#include "support/tensor.hpp"

namespace fusedops_test {
namespace {

namespace device = fo::device;

constexpr int rounds = 4;

/// Reductions follow each other with no barrier in between, as in a formula. The last one is a maximum.
struct reduce_repeatedly {
  float* results;
  int lanes;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int thread = device::thread_index();
    fo::detail::team team(thread % lanes, lanes, device::shared<device::team_scratch>(0));
    float* own = results + (block * device::block_threads() + thread) * rounds;
    for (int round = 0; round < rounds - 1; ++round) own[round] = team.sum(static_cast<float>(thread + round));
    const auto larger = [](fo::floats<1> a, fo::floats<1> b) { return a[0] > b[0] ? a : b; };
    own[rounds - 1] = team.reduce(fo::floats<1>{{static_cast<float>(thread - 2000)}}, {{-FLT_MAX}}, larger)[0];
  }
};

template <class Context>
void check_team(const Context& ctx, int lanes, int threads) {
  INFO(lanes, " lanes");
  numbers expected;
  for (int thread = 0; thread < threads; ++thread) {
    const int first = thread - thread % lanes;
    for (int round = 0; round < rounds - 1; ++round) expected.push_back(lanes * (first + round + (lanes - 1) / 2.0));
    expected.push_back(first + lanes - 1 - 2000);
  }
  // Two blocks, because the host back end runs their waves in opposite orders.
  const buffer<float> results({2, index_t{threads} * rounds});
  require_ok(fo::launch(ctx, "reduce", {2, threads, sizeof(device::team_scratch)},
                        reduce_repeatedly{results.pointer(), lanes}));
  results.expect_near(expected, 0);
}

}  // namespace

TEST_CASE("every thread of a team of any size gets the result") {
  for_each_context(usual_targets{}, [](const auto& ctx) {
    for (int lanes = 1; lanes <= ctx.wave_size(); lanes *= 2) check_team(ctx, lanes, 128);
    for (int lanes = 2 * ctx.wave_size(); lanes <= 1024; lanes += ctx.wave_size()) check_team(ctx, lanes, lanes);
  });
}

}  // namespace fusedops_test
