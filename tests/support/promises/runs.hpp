// Ways to run a problem that keep its result right: again, with a NaN, in threads, in a graph, or behind other work.
#pragma once

#include <thread>

#include "../problem.hpp"

#if !defined(FUSEDOPS_HOST)
#include "../gpu_stream.hpp"
#endif

namespace fusedops_test {

inline std::vector<guarded_rows::image> output_bits(const problem& made) {
  std::vector<guarded_rows::image> images;
  for (const operand* each : made.operands()) {
    if (each->is_written) images.push_back(each->storage().download());
  }
  return images;
}

inline void restore_outputs(const problem& made) {
  for (const operand* each : made.operands()) {
    if (each->is_written) each->restore();
  }
}

inline void check_same_bits(problem& made) {
  // The host back end has one schedule, so only a GPU can differ between runs for other reasons.
  const int runs = on_gpu && !is_small_run() ? 20 : 2;
  environment env;
  made.run_and_verify(env);
  const auto first = output_bits(made);
  for (int run = 1; run < runs; ++run) {
    restore_outputs(made);
    require_ok(made.run(env));
    CHECK((output_bits(made) == first));
  }
}

inline void check_nan_in(problem& made, operand& input, index_t place) {
  INFO("NaN in ", input.name);
  const numbers clean = input.values();
  numbers spoiled = clean;
  spoiled[place] = NAN;
  input.assign(spoiled);
  made.run_and_verify();
  input.assign(clean);
  made.restore();
}

/// Each problem gets a thread and a stream.
inline void check_calls_at_once(const std::vector<problem_pointer>& problems) {
  struct caller {
    environment env;
    fo::status result;
    std::thread thread;
#if !defined(FUSEDOPS_HOST)
    gpu_stream stream;
    // Allocating waits for the whole device. In a thread, that keeps the calls apart, and can hang racecheck.
    caller() {
      env.stream = stream.handle();
      env.reserve_workspace(index_t{1} << 22);
    }
#endif
  };
  std::vector<caller> callers(problems.size());
  for (std::size_t i = 0; i < callers.size(); ++i) {
    callers[i].thread = std::thread([&, i] { callers[i].result = problems[i]->run(callers[i].env); });
  }
  for (caller& own : callers) own.thread.join();
  for (std::size_t i = 0; i < callers.size(); ++i) {
    require_ok(callers[i].result);
    problems[i]->verify(callers[i].env);
  }
}

inline void check_short_workspace(problem& made) {
  environment env;
  env.workspace_shortfall = 1;
  const fo::status result = made.run(env);
  if (env.asked_bytes() == 0) return require_ok(result);
  const std::string message = result.message();
  check_error(result, fo::status_code::workspace_too_small, message.substr(0, message.find(':')),
              {std::to_string(env.asked_bytes() - 1), std::to_string(env.asked_bytes())});
  made.expect_nothing_written(env);
}

#if !defined(FUSEDOPS_HOST)

inline void check_graph_replays(problem& made) {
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
}

inline void check_stream_order(problem& made) {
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
}

#endif

}  // namespace fusedops_test
