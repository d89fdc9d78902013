// The sort's own test cases.
#pragma once

#include "map_problem.hpp"
#include "support/bad_indices.hpp"
#include "support/variant.hpp"

namespace fusedops_test {

inline variant_list sorts() {
  return variant_list()
      .add<sort<std::int32_t, std::int64_t>>("moe_sort", "int32 to int64", targets<target_32>{})
      .add<sort<std::int64_t, std::int32_t>>("moe_sort", "int64 to int32", targets<target_64>{});
}

TEST_CASE("the sort around the numbers of experts that need another bit, at any capacity") {
  std::uint64_t seed = 0;
  for (const variant& each : sorts()) {
    for (const index_t experts : {0, 1, 2, 7, 8, 255, 256, 1024}) {
      for (const index_t tokens : {1, 33, on_gpu ? 70001 : 700}) {
        if (is_small_run() && (experts > 8 || tokens > 700)) continue;
        ++seed;
        each.check({tokens, experts, usage::mixed, static_cast<arrangement>(seed % 3), seed});
      }
    }
  }
}

TEST_CASE("the sort's known answer, with an empty group, a choice without an expert, and a capacity") {
  const buffer<std::int32_t> experts({3, 2}, {2, 0, -1, 2, 0, 2});
  const buffer<std::int32_t> rows({3, 2}, {9});
  const buffer<std::int64_t> sizes({1, 3});
  const auto sorted = [&](index_t capacity) {
    const buffer<std::int32_t> choices({1, capacity}, {9});
    const fo::moe_row_map map{rows.matrix(), choices.vector()};
    environment env;
    auto ctx = env.context<target_32>();
    env.lend_workspace(ctx, fo::moe_sort_workspace_bytes(ctx, experts.matrix(), map, sizes.vector()));
    require_ok(fo::moe_sort(ctx, experts.matrix(), map, sizes.vector()));
    env.expect_faults(0);
    return choices.read();
  };
  CHECK((sorted(7) == numbers{1, 4, 0, 3, 5, -1, -1}));
  rows.expect_near({2, 0, -1, 3, 1, 4}, 0);
  sizes.expect_near({2, 0, 3}, 0);
  CHECK((sorted(3) == numbers{1, 4, 0}));
  rows.expect_near({2, 0, -1, -1, 1, -1}, 0);
  sizes.expect_near({2, 0, 1}, 0);
}

TEST_CASE("the sort drops a choice that is no expert, and reports all but -1") {
  for (const variant& each : sorts()) {
    each.with({20, 4}, [](problem& made) {
      operand& experts = made["experts"];
      for (const double bad : bad_indices(experts.type, 4)) {
        INFO("expert ", bad);
        experts.assign({bad, 3, bad, 0, 1});
        made.restore();
        made.run_and_verify();
      }
    });
  }
}

TEST_CASE("a map without choices, or with 2^31 of them, is refused") {
  const fo::basic_context<target_32> ctx;
  const buffer<std::int32_t> memory({1, 1});
  const auto sort_of = [&](index_t tokens, index_t k) {
    // The shapes are refused before any memory is touched.
    const auto experts = fo::matrix(memory.pointer(), tokens, k, 0);
    const fo::moe_row_map map{fo::matrix(memory.pointer() + k, tokens, k), {}};
    return fo::moe_sort(ctx, experts, map, fo::vector_view<std::int64_t>());
  };
  check_invalid(sort_of(3, 0), "moe_sort", {"0 columns"});
  check_invalid(sort_of(index_t{1} << 31, 1), "moe_sort", {"2147483648", "limit"});
}

}  // namespace fusedops_test
