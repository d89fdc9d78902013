// Test cases for every op: graphs, streams, threads, the same bits on each run, NaN, and the workspace.
#pragma once

#include "../variant.hpp"
#include "runs.hpp"

namespace fusedops_test {

/// Aligned, misaligned, and wide enough to need large shared memory or clusters.
inline std::vector<problem_spec> one_of_each_kind() {
  return {{37, 256}, {5, 1001, usage::plain, arrangement::scattered, 1}, {2, 70000, usage::plain, {}, 2}};
}

template <class Test>
void for_each_kind_of_call(Test test) {
  for (const variant& each : variants_under_test().representatives()) {
    for (const problem_spec& spec : one_of_each_kind()) each.with(spec, test);
  }
}

#if !defined(FUSEDOPS_HOST)

TEST_CASE("a captured call replays with the values that the device then holds") {
  for_each_kind_of_call(check_graph_replays);
}

TEST_CASE("a call waits for earlier work on its stream") { for_each_kind_of_call(check_stream_order); }

#endif

TEST_CASE("several threads can call at once") {
  for (const variant& each : variants_under_test().representatives()) {
    INFO(each.op, " (", each.name, ")");
    // Two widths of the same kernel that ask for different amounts of shared memory, and two other kernels.
    std::vector<problem_pointer> problems;
    for (const index_t width : {26000, 30000, 1024, 777}) problems.push_back(each.make({2, width}));
    check_calls_at_once(problems);
  }
}

TEST_CASE("every run gives the same bits, whatever the workspace holds") {
  for_each_kind_of_call(check_same_bits);
  if (!on_gpu || is_small_run()) return;
  std::string last_op;
  for (const variant& each : variants_under_test().representatives()) {
    if (std::exchange(last_op, each.op) != each.op) each.with({8192, 1600}, check_same_bits);
  }
}

TEST_CASE("a NaN in any input reaches exactly the results that depend on it") {
  random_source random(1);
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    for (const index_t cols : {72, 2051}) {
      each.with({3, cols}, [&](problem& made) {
        for (operand* input : made.operands()) {
          if (!input->is_read || !is_floating(input->type)) continue;
          check_nan_in(made, *input, random.below(input->size()));
        }
      });
    }
  }
}

TEST_CASE("each pointer in turn may be moved by one element") {
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    problem_spec spec{2, 1024};
    const problem_pointer model = each.make(spec);
    for (const operand* moved : model->operands()) {
      spec.odd_operand = moved->name;
      each.check(spec);
    }
  }
}

TEST_CASE("a workspace one byte short is refused, and a call that asks for none runs without") {
  for_each_kind_of_call(check_short_workspace);
}

}  // namespace fusedops_test
