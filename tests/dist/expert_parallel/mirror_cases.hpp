// What a few MPI ranks cannot show: a thousand peers, and a graph.
#pragma once

#include "routing.hpp"
#include "small_layer.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {

TEST_CASE("among 1024 ranks, a token comes home once from each rank that took it") {
  constexpr index_t k = 4;
  constexpr index_t cols = 8;
  constexpr index_t tokens = 300;
  for (const index_t capacity : {0, 2}) {
    const any_ranks ranks = any_ranks::mirror(1024);
    random_source random(1);
    routing routes{ranks.size(), k, 2, capacity, {numbers(tokens * k)}};
    for (double& expert : routes.experts[0]) expert = static_cast<double>(random.below(routes.all_experts()));
    numbers values(tokens * cols);
    for (double& value : values) value = static_cast<double>(random.below(64));
    numbers sums(tokens * cols);
    for (int to = 0; to < ranks.size(); ++to) {
      std::vector<origin> taken = routes.bound_for(0, to);
      if (capacity != 0 && static_cast<index_t>(taken.size()) > capacity) taken.resize(capacity);
      for (const origin row : taken) {
        for (index_t i = row.token * cols; i < (row.token + 1) * cols; ++i) sums[i] += values[i];
      }
    }

    environment env;
    auto ctx = env.context<target_32>();
    own_plan own(ranks, {tokens, k, routes.all_experts(), capacity});
    const buffer<std::int32_t> experts({tokens, k}, routes.experts[0]), dropped({1, ranks.size()});
    require_ok(WITH_WORKSPACE(moe_make_plan, ranks, experts.matrix(), own.plan, {dropped.vector()}));
    const buffer<bf16> x({tokens, cols}, values), xr({own.plan.received_rows(), cols}), y({tokens, cols});
    require_ok(WITH_WORKSPACE(moe_combine_backward, ranks, x.matrix(), own.plan, xr.matrix()));
    require_ok(WITH_WORKSPACE(moe_combine, ranks, xr.matrix(), own.plan, y.matrix()));
    y.expect(exactly(sums));
    dropped.expect(exactly(routes.dropped(0)));
    env.expect_faults(0);
  }
}

TEST_CASE("workspaces can be sized before there is a plan") {
  const any_ranks ranks = any_ranks::mirror(2);
  for (const std::string& op : ops_after_planning) {
    small_layer layer(ranks, 0);
    check_invalid(layer.call(op, ranks), "moe_" + op, {"not been made"});
    const std::size_t before = layer.env.asked_bytes();
    require_ok(layer.call("make_plan", ranks));
    require_ok(layer.call(op, ranks));
    CHECK(layer.env.asked_bytes() == before);
  }
}

TEST_CASE("at a fixed capacity all five calls can be replayed, and follow new choices") {
  const any_ranks ranks = any_ranks::mirror(1);
  small_layer layer(ranks, 2);
  const auto enqueue = [&] {
    for (const char* op : {"make_plan", "dispatch", "combine", "combine_backward", "dispatch_backward"}) {
      require_ok(layer.call(op, ranks));
    }
  };
#if defined(FUSEDOPS_HOST)
  const auto& replay = enqueue;
#else
  const gpu_stream stream;
  layer.env.stream = stream.handle();
  const gpu_graph graph(stream, enqueue);
  layer.y.expect_unchanged();
  const auto replay = [&] { graph.replay(); };
#endif
  const auto by_rows = [](const numbers& of_rows) {
    numbers values;
    for (const double value : of_rows) values.insert(values.end(), small_layer::cols, value);
    return values;
  };
  layer.x.assign(by_rows({1, 2, 3}));
  layer.yr.assign(by_rows({4, 5}));

  replay();
  layer.dropped.expect_near({1}, 0);
  layer.xr.expect_near(by_rows({1, 2}), 0);
  layer.y.expect_near(by_rows({4, 5, 0}), 0);
  layer.dweights.expect_near({6, 6, 0}, 0);

  layer.experts.assign({-1, -1, 0});
  replay();
  layer.dropped.expect_near({0}, 0);
  layer.xr.expect_near(by_rows({3, 0}), 0);
  layer.experts_r.expect_near({0, -1}, 0);
  layer.y.expect_near(by_rows({0, 0, 4}), 0);
  layer.dweights.expect_near({0, 0, 6}, 0);
  layer.env.expect_faults(0);
}

#if !defined(FUSEDOPS_HOST)

TEST_CASE("exact counts cannot be captured, and say so") {
  const any_ranks ranks = any_ranks::mirror(1);
  const gpu_stream stream;
  small_layer layer(ranks, 0);
  layer.env.stream = stream.handle();
  const gpu_graph graph(stream, [&] {
    check_error(layer.call("make_plan", ranks), fo::status_code::communication_failed, "moe_make_plan", {"captured"});
  });
}

#endif

}  // namespace fusedops_test
