// All test cases of a GPU file. Those here need a GPU, for its speed or its streams.
#pragma once

#include "bad_arguments.hpp"
#include "edge_cases.hpp"
#include "promises.hpp"
#include "support/gpu_stream.hpp"

namespace fusedops_test {

TEST_CASE("many more tiles than multiprocessors match the reference") {
  if (is_small_run()) return;
  for_each_kind([](const attention_kind& kind) {
    // A bias for every score would take the test far longer than the rest.
    const std::array<bool, 3> shared{true, false, true};
    attention_spec deep = simple_spec(kind, 4, 660, 660, 12, 12);
    deep.size = deep.value_size = 16;
    deep.window = fo::causal;
    deep.bias_is_shared = shared;
    if (kind.has(rule::bias)) deep.sequences = 1;

    attention_spec ragged = simple_spec(kind, 40, 150, 150, 4, 2);
    random_source random(first_seed(kind));
    for (index_t i = 0; i < ragged.sequences; ++i) {
      ragged.queries.lengths.push_back(static_cast<int>(random.below(151)));
      ragged.keys.lengths.push_back(static_cast<int>(random.below(151)));
    }
    if (!kind.has(rule::bias)) {
      ragged.queries = token_side::packed(ragged.queries.lengths);
      ragged.keys = token_side::packed(ragged.keys.lengths);
    }
    ragged.window = {100, 20};
    ragged.bias_is_shared = shared;
    check_problems(kind, {deep, ragged});
  });
}

/// More sequences, and then more heads, than a grid's second or third axis can count.
inline std::vector<attention_spec> beyond_grid_limits(const attention_kind& kind) {
  std::vector<attention_spec> specs{simple_spec(kind, 65537, 2, 2), simple_spec(kind, 1, 2, 2, 65537, 65537)};
  for (attention_spec& spec : specs) spec.size = spec.value_size = 8;
  if (kind.has(rule::bias)) return specs;
  specs.push_back(specs[0]);
  specs.back().queries = specs.back().keys = token_side::packed(std::vector<int>(65537, 2));
  return specs;
}

TEST_CASE("forward takes more than 65535 sequences or heads") {
  if (is_small_run()) return;
  for (const attention_spec& spec : beyond_grid_limits(attention_kinds().front())) {
    attention_problem made(attention_kinds().front(), spec);
    made.solve();
    made.run_and_verify(pass::forward);
  }
}

// Its workspace has a whole tile for each of them, which makes gigabytes.
TEST_CASE("backward takes more than 65535 sequences or heads" * doctest::test_suite("huge")) {
  if_memory_allows([] { check_problems(attention_kinds().front(), beyond_grid_limits(attention_kinds().front())); });
}

/// It has every operand that a call reads on the device.
inline attention_spec spec_with_device_options(const attention_kind& kind) {
  attention_spec spec = simple_spec(kind, 2, 150, 200, 2, 1);
  spec.keys.lengths = {200, 77};
  spec.has_sinks = spec.has_dsinks = spec.has_dlse = spec.has_key_on_device = true;
  return spec;
}

TEST_CASE("captured calls replay with the values, lengths and dropout key that the device then holds") {
  for_each_kind([](const attention_kind& kind) {
    attention_problem made(kind, spec_with_device_options(kind));
    const gpu_stream stream;
    environment env;
    env.stream = stream.handle();
    env.reserve_workspace(index_t{1} << 22);
    std::vector<fo::status> results;
    const gpu_graph graph(stream, [&] {
      for (const pass which : both_passes) results.push_back(made.run(which, env));
    });
    for (const fo::status& result : results) require_ok(result);
    CHECK(graph.has_only_kernels_and_fills());
    made.expect_nothing_written(env);
    for (const int length : {77, 130, 3}) {
      made.spec.keys.lengths = {length, 200};
      made.key_lengths.assign({static_cast<double>(length), 200});
      made.draw_inputs();
      made.solve();
      for (const pass which : both_passes) made.restore_outputs(which);
      graph.replay();
      for (const pass which : both_passes) made.verify(which, env);
    }
  });
}

TEST_CASE("a call waits for earlier work on its stream") {
  for_each_kind([](const attention_kind& kind) {
    attention_problem made(kind, spec_with_device_options(kind));
    made.solve();
    const gpu_stream stream;
    for (const pass which : both_passes) {
      environment env;
      env.stream = stream.handle();
      // Allocating the workspace and loading the kernels would wait for the delay, so a first call does both.
      require_ok(made.run(which, env));
      made.restore_outputs(which);

      const std::vector<heads_tensor*> inputs = made.inputs(which);
      std::deque<device_memory> copies;
      for (const heads_tensor* each : inputs) {
        const device_memory& memory = each->storage().memory();
        copy_bytes(copies.emplace_back(memory.bytes()).data(), memory.data(), memory.bytes());
        fill_bytes(memory.data(), poison, memory.bytes());
      }
      stream.enqueue_delay();
      for (std::size_t i = 0; i < inputs.size(); ++i) stream.enqueue_copy(inputs[i]->storage().memory(), copies[i]);
      require_ok(made.run(which, env));
      made.verify(which, env);
    }
  });
}

}  // namespace fusedops_test
