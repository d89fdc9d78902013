// Test cases that compare attention with the reference, on every back end.
#pragma once

#include <future>

#include "drawn_specs.hpp"
#include "kinds.hpp"

namespace fusedops_test {

inline bool is_full_gpu_run() { return on_gpu && !is_small_run(); }

/// It differs between kinds, so that together they meet more problems.
inline std::uint64_t first_seed(const attention_kind& kind) {
  std::uint64_t hash = 0;
  for (const char letter : kind.name) hash = (hash * 31 + static_cast<unsigned char>(letter)) % 9973;
  return 1000 * hash;
}

/// A broken kernel fails most problems, and the first few say enough.
inline void check_problems(const attention_kind& kind, const std::vector<attention_spec>& specs) {
  const auto prepare = [&](std::size_t index) {
    auto made = std::make_unique<attention_problem>(kind, specs[index]);
    made->solve();
    return made;
  };
  // Beside a GPU the reference takes nearly all the time, so other threads work ahead.
  const std::size_t lead = on_gpu ? std::thread::hardware_concurrency() : 0;
  std::deque<std::future<std::unique_ptr<attention_problem>>> ahead;
  int failures = 0;
  for (std::size_t done = 0; done < specs.size() && failures < 3; ++done) {
    while (ahead.size() <= lead && done + ahead.size() < specs.size()) {
      ahead.push_back(std::async(on_gpu ? std::launch::async : std::launch::deferred, prepare, done + ahead.size()));
    }
    failures += ahead.front().get()->check_both_passes() ? 0 : 1;
    ahead.pop_front();
  }
}

TEST_CASE("whole and cut tiles match the reference") {
  for_each_kind([](const attention_kind& kind) {
    std::vector<attention_spec> specs;
    for (const index_t tokens : is_full_gpu_run() ? std::vector<index_t>{128, 200, 384} : std::vector<index_t>{130}) {
      specs.push_back(simple_spec(kind, 1, tokens, tokens));
      if (is_full_gpu_run()) specs.push_back(specs.back());
      specs.back().window = fo::causal;
    }
    check_problems(kind, specs);
  });
}

TEST_CASE("a window may miss just the corner of a tile, or touch just its corner") {
  for_each_kind([](const attention_kind& kind) {
    if (!is_full_gpu_run() && (!kind.rules.empty() || kind.most_size > 128)) return;
    const index_t tile = is_full_gpu_run() ? 128 : 64;
    std::vector<attention_spec> specs;
    for (const index_t reach : {tile - 2, tile + 1}) {
      specs.push_back(simple_spec(kind, 1, 2 * tile + 2, 2 * tile + 2));
      specs.back().window = {reach, reach};
      specs.back().spread = 1;
    }
    check_problems(kind, specs);
  });
}

TEST_CASE("random problems match the reference") {
  for_each_kind([](const attention_kind& kind) {
    std::vector<attention_spec> specs;
    const auto draw = [&](int count, int most_tokens, index_t most_scores) {
      for (int i = 0; i < count; ++i) {
        specs.push_back(spec_drawer(kind, first_seed(kind) + specs.size(), most_tokens, most_scores).draw());
      }
    };
    if (is_full_gpu_run()) {
      draw(32, 260, 300'000);
      draw(6, 1030, 600'000);
    } else {
      draw(is_small_run() ? 3 : 12, 66, 30'000);
      draw(is_small_run() ? 0 : 2, kind.most_size > 128 ? 130 : 258, 60'000);
    }
    check_problems(kind, specs);
  });
}

}  // namespace fusedops_test
