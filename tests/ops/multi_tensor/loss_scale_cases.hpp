// update_loss_scale.
#pragma once

#include <cstddef>
#include <fusedops/ops/multi_tensor/update_loss_scale.hpp>

#include "problem.hpp"

namespace fusedops_test {

static_assert(sizeof(fo::loss_scale_state) == 8 && offsetof(fo::loss_scale_state, clean_steps) == 0 &&
                  offsetof(fo::loss_scale_state, overflows) == 4,
              "checkpoints store it");

struct scaler_fixture {
  buffer<std::int32_t> flag{{1, 1}, {0}};
  buffer<float> norm{{1, 1}, {1}};
  buffer<float> scale{{1, 1}, {1024}};
  buffer<std::int32_t> state{{1, 2}, {0}};
  fo::update_loss_scale_options options;

  [[nodiscard]] fo::loss_scale_state* state_pointer() const {
    return reinterpret_cast<fo::loss_scale_state*>(state.pointer());
  }

  template <class Overflow>
  fo::status update(const Overflow* overflow, fo::stream_t stream = {}) const {
    return fo::update_loss_scale(fo::basic_context<target_32>(stream), overflow, scale.pointer(), state_pointer(),
                                 options);
  }

  void step(bool overflows) {
    flag.assign({overflows ? 1.0 : 0.0});
    require_ok(update(flag.pointer()));
  }

  void expect(double new_scale, double clean_steps, double overflows) const {
    scale.expect({new_scale});
    state.expect({clean_steps, overflows});
  }
};

TEST_CASE_FIXTURE(scaler_fixture, "the loss scale and its stored state, step by step") {
  options.growth_interval = 2;
  options.hysteresis = 2;
  const struct {
    bool overflows;
    double scale;
    double clean_steps, in_a_row;
  } steps[] = {{false, 1024, 1, 0}, {false, 2048, 0, 0}, {false, 2048, 1, 0}, {true, 2048, 0, 1}, {false, 2048, 1, 0},
               {true, 2048, 0, 1},  {true, 1024, 0, 2},  {true, 512, 0, 2},   {false, 512, 1, 0}, {true, 512, 0, 1}};
  for (const auto& each : steps) {
    step(each.overflows);
    expect(each.scale, each.clean_steps, each.in_a_row);
  }
}

TEST_CASE_FIXTURE(scaler_fixture, "random overflows, from a flag or a norm, against a tracker that counts down") {
  random_source random(1);
  const buffer<float> inverse({1, 1});
  for (const int hysteresis : {1, 2, 4}) {
    options = {1.7, 0.3, 3, hysteresis, 0, inverse.pointer()};
    scale.restore();
    state.restore();
    double expected = scale[0];
    int growth = 0;
    int tolerance = hysteresis;
    for (int i = 0; i < (is_small_run() ? 10 : 80); ++i) {
      const bool overflows = random.one_in(2);
      const double not_finite[] = {NAN, HUGE_VAL, -HUGE_VAL};
      norm.assign({overflows ? not_finite[i % 3] : FLT_MAX});
      flag.assign({overflows ? -3.0 : 0.0});
      require_ok(random.one_in(2) ? update(norm.pointer()) : update(flag.pointer()));
      growth = overflows ? 0 : growth + 1;
      tolerance = overflows ? tolerance - 1 : hysteresis;
      if (tolerance <= 0) expected = round_to(dtype::f32, expected * options.backoff_factor);
      if (growth == options.growth_interval) expected = round_to(dtype::f32, expected * options.growth_factor);
      growth %= options.growth_interval;
      scale.expect({expected});
      inverse.expect({1 / expected});
    }
  }
}

TEST_CASE_FIXTURE(scaler_fixture, "the loss scale stays finite, and backs off no further than min_scale") {
  options.growth_interval = 1;
  options.min_scale = 3;
  scale.assign({0x1p127});
  step(false);
  expect(0x1p127, 0, 0);
  for (const double start : {4, 3, 2}) {
    scale.assign({start});
    step(true);
    expect(std::fmin(start, 3), 0, 1);
  }
}

TEST_CASE_FIXTURE(scaler_fixture, "counts beyond the options, as from a run with other options, are due at once") {
  state.assign({INT32_MAX, INT32_MAX});
  step(false);
  expect(2048, 0, 0);
  state.restore();
  step(true);
  expect(1024, 0, 1);
}

#if !defined(FUSEDOPS_HOST)
TEST_CASE_FIXTURE(scaler_fixture, "a captured update of the loss scale replays with the flag that is then there") {
  options.growth_interval = 2;
  const gpu_stream stream;
  fo::status result;
  const gpu_graph graph(stream, [&] { result = update(flag.pointer(), stream.handle()); });
  require_ok(result);
  for (int replay = 0; replay < 5; ++replay) graph.replay();
  expect(4096, 1, 0);
  flag.assign({1});
  graph.replay();
  expect(2048, 0, 1);
}
#endif

TEST_CASE_FIXTURE(scaler_fixture, "update_loss_scale refuses bad arguments") {
  const auto check_refused = [](const fo::status& result, const std::string& mention) {
    check_invalid(result, "update_loss_scale", {mention});
  };
  check_refused(update<std::int32_t>(nullptr), "overflow is null");
  check_refused(update<float>(nullptr), "overflow is null");
  check_refused(update(scale.pointer()), "overlaps overflow");
  check_refused(update(state.pointer() + 1), "overlaps overflow");
  check_refused(fo::update_loss_scale(plain_context(), flag.pointer(), nullptr, state_pointer()), "scale is null");
  check_refused(fo::update_loss_scale(plain_context(), flag.pointer(), scale.pointer(), nullptr), "state is null");
  const std::pair<fo::update_loss_scale_options, const char*> bad_options[] = {
      {{0.5}, "growth_factor is 0.5"},         {{NAN}, "growth_factor"},
      {{2, 0}, "backoff_factor is 0"},         {{2, 1.5}, "backoff_factor is 1.5"},
      {{2, 0.5, 0}, "growth_interval is 0"},   {{2, 0.5, 1, 0}, "hysteresis is 0"},
      {{2, 0.5, 1, 1, -1}, "min_scale is -1"}, {{2, 0.5, 1, 1, 0, scale.pointer()}, "overlaps scale"}};
  for (const auto& [bad, mention] : bad_options) {
    options = bad;
    check_refused(update(flag.pointer()), mention);
  }
  scale.expect_unchanged();
  state.expect_unchanged();
}

}  // namespace fusedops_test
