// Test cases for every op: graphs, streams, threads, the same bits on each run, NaN, and the workspace.
#pragma once

#include <thread>

#include "../variant.hpp"

#if !defined(FUSEDOPS_HOST)
#include "../gpu_stream.hpp"
#endif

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

inline std::vector<guarded_rows::image> output_bits(const problem& made) {
  std::vector<guarded_rows::image> images;
  for (const operand* each : made.operands()) {
    if (each->is_written) images.push_back(each->storage().download());
  }
  return images;
}

#if !defined(FUSEDOPS_HOST)

TEST_CASE("a captured call replays with the values that the device then holds") {
  for_each_kind_of_call([](problem& made) {
    const gpu_stream stream;
    environment env;
    env.stream = stream.handle();
    env.reserve_workspace(index_t{1} << 24);
    fo::status result;
    const gpu_graph graph(stream, [&] { result = made.run(env); });
    require_ok(result);
    CHECK(graph.has_only_kernels_and_fills());
    made.expect_nothing_written(env);
    for (int replay = 0; replay < 3; ++replay) {
      made.restore();
      made.draw_inputs();
      graph.replay();
      made.verify(env);
    }
  });
}

TEST_CASE("a call waits for earlier work on its stream") {
  for_each_kind_of_call([](problem& made) {
    const gpu_stream stream;
    environment env;
    env.stream = stream.handle();
    // Allocating the workspace and loading the kernels would wait for the delay, so a first call does both.
    require_ok(made.run(env));
    made.restore();
    made.draw_inputs();

    std::vector<std::unique_ptr<device_memory>> copies;
    for (const operand* each : made.operands()) {
      const device_memory& memory = each->storage().memory();
      copies.push_back(std::make_unique<device_memory>(memory.bytes()));
      copy_bytes(copies.back()->data(), memory.data(), memory.bytes());
      fill_bytes(memory.data(), poison, memory.bytes());
    }
    stream.enqueue_delay();
    for (std::size_t i = 0; i < copies.size(); ++i) {
      stream.enqueue_copy(made.operands()[i]->storage().memory(), *copies[i]);
    }
    made.run_and_verify(env);
  });
}

#endif

TEST_CASE("several threads can call at once") {
  struct caller {
    problem_pointer made;
    environment env;
    fo::status result;
    std::thread thread;
#if !defined(FUSEDOPS_HOST)
    gpu_stream stream;
    caller() { env.stream = stream.handle(); }
#endif
  };
  for (const variant& each : variants_under_test().representatives()) {
    INFO(each.op, " (", each.name, ")");
    // Two widths of the same kernel that ask for different amounts of shared memory, and two other kernels.
    const index_t widths[] = {26000, 30000, 1024, 777};
    caller callers[4];
    for (int i = 0; i < 4; ++i) callers[i].made = each.make({2, widths[i]});
    for (caller& own : callers) own.thread = std::thread([&own] { own.result = own.made->run(own.env); });
    for (caller& own : callers) own.thread.join();
    for (const caller& own : callers) {
      require_ok(own.result);
      own.made->verify(own.env);
    }
  }
}

TEST_CASE("every run gives the same bits, whatever the workspace holds") {
  // The host back end has one schedule, so only a GPU can differ between runs for other reasons.
  const bool is_full_size = on_gpu && !is_small_run();
  const auto test = [&](problem& made) {
    environment env;
    made.run_and_verify(env);
    const auto first = output_bits(made);
    for (int run = 1; run < (is_full_size ? 20 : 2); ++run) {
      for (const operand* each : made.operands()) {
        if (each->is_written) each->restore();
      }
      require_ok(made.run(env));
      CHECK((output_bits(made) == first));
    }
  };
  for_each_kind_of_call(test);
  if (!is_full_size) return;
  std::string last_op;
  for (const variant& each : variants_under_test().representatives()) {
    if (std::exchange(last_op, each.op) != each.op) each.with({8192, 1600}, test);
  }
}

TEST_CASE("a NaN in any input reaches exactly the results that depend on it") {
  random_source random(1);
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    for (const index_t cols : {72, 2051}) {
      each.with({3, cols}, [&](problem& made) {
        for (operand* input : made.operands()) {
          if (!input->is_read || !is_floating(input->type)) continue;
          INFO("NaN in ", input->name);
          const numbers clean = input->values();
          numbers spoiled = clean;
          spoiled[random.below(input->size())] = NAN;
          input->assign(spoiled);
          made.run_and_verify();
          input->assign(clean);
          made.restore();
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
  for_each_kind_of_call([](problem& made) {
    environment env;
    env.workspace_shortfall = 1;
    const fo::status result = made.run(env);
    if (env.asked_bytes() == 0) return require_ok(result);
    const std::string message = result.message();
    check_error(result, fo::status_code::workspace_too_small, message.substr(0, message.find(':')),
                {std::to_string(env.asked_bytes() - 1), std::to_string(env.asked_bytes())});
    made.expect_nothing_written(env);
  });
}

}  // namespace fusedops_test
