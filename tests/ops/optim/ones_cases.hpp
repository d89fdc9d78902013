// Test cases that spell out their calls: known answers, defaults and bad arguments.
#pragma once

#include <functional>
#include <tuple>

#include "rule_problems.hpp"
#include "support/promises/lists.hpp"

namespace fusedops_test {

/// Parameters and gradients of ones with fresh state, so that each step of AdamW moves them by the learning rate.
template <class T>
struct ones_case {
  repeating_buffer<T> grads, params, exp_avg, exp_avg_sq;
  single_list<T> g{grads.vector()}, p{params.vector()}, m{exp_avg.vector()}, v{exp_avg_sq.vector()};
  buffer<std::int64_t> step{{1, 1}, {0}};
  fo::adamw_options options;
  environment env;
  fo::basic_context<target_32> ctx = env.context<target_32>();

  explicit ones_case(index_t size) : grads(size, {1}), params(size, {1}), exp_avg(size, {0}), exp_avg_sq(size, {0}) {
    options.lr = 0.1;
    options.weight_decay = 0;
    env.lend_workspace(ctx, fo::lamb_workspace_bytes(ctx, g.list, p.list, m.list, v.list, step.pointer()));
  }

  fo::status run() const { return fo::adamw(ctx, g.list, p.list, m.list, v.list, step.pointer(), options); }

  void expect_steps(int count) const {
    params.expect({1 - 0.1 * count}, count * approximation);
    step.expect_near({static_cast<double>(count)}, 0);
  }
};

TEST_CASE("three steps on ones give 0.7") {
  const ones_case<float> ones(1001);
  for (int count = 1; count <= 3; ++count) {
    require_ok(ones.run());
    ones.expect_steps(count);
  }
}

#if !defined(FUSEDOPS_HOST)
TEST_CASE("three replays of one captured step give 0.7") {
  ones_case<float> ones(1001);
  ones.expect_steps(0);
  const gpu_stream stream;
  ones.ctx = fo::context(stream.handle());
  fo::status result;
  const gpu_graph graph(stream, [&] { result = ones.run(); });
  require_ok(result);
  for (int replay = 0; replay < 3; ++replay) graph.replay();
  ones.expect_steps(3);
}

TEST_CASE("a pointer to the host's memory is refused") {
  if (device_reads_pageable_memory()) {
    MESSAGE("skipped: this device can use such pointers");
    return;
  }
  ones_case<float> ones(8);
  const float on_host = 0.1F;
  for (const fo::hyperparameter& lr : {fo::hyperparameter(fo::on_device(&on_host)), fo::per_group({&on_host, 1})}) {
    ones.options.lr = lr;
    check_error(ones.run(), fo::status_code::wrong_device, "adamw", {"lr"});
  }
  ones.expect_steps(0);
}
#endif

TEST_CASE("a first step on ones with the default options") {
  const ones_case<float> ones(4);
  const auto& [ctx, g, p, m, v] = std::tie(ones.ctx, ones.g.list, ones.p.list, ones.m.list, ones.v.list);
  std::int64_t* step = ones.step.pointer();
  const auto expect = [&](const fo::status& result, double moved_by, double state, double error = 0) {
    require_ok(result);
    ones.params.expect({1 - moved_by}, 2 * roundoff);
    ones.exp_avg.expect({state}, error);
    ones.step.expect_near({1}, 0);
  };
  SUBCASE("adamw") {
    expect(fo::adamw(ctx, g, p, m, v, step), 1e-3 * 1e-2 + 1e-3, 0.1);
    ones.exp_avg_sq.expect({0.001}, 0);
  }
  SUBCASE("adam") { expect(fo::adam(ctx, g, p, m, v, step), 1e-3, 0.1); }
  SUBCASE("sgd") { expect(fo::sgd(ctx, g, p, m, step), 1e-3, 0); }
  SUBCASE("adagrad") { expect(fo::adagrad(ctx, g, p, m, step), 1e-2, 1); }
  SUBCASE("lamb") { expect(fo::lamb(ctx, g, p, m, v, step), 1e-3, 0.1); }
  SUBCASE("lars") { expect(fo::lars(ctx, g, p, m, step), 1e-6, -1e-6, 4e-6 * approximation); }
  SUBCASE("novograd") {
    const buffer<float> norm({1, 1});
    expect(fo::novograd(ctx, g, p, m, norm.vector(), step), 1e-3 * std::sqrt(0.001) / 2, 0.1);
    norm.expect_near({2}, approximation);
  }
}

TEST_CASE("a momentum that starts at zero does not bring in what its buffer held") {
  const ones_case<float> ones(4);
  const repeating_buffer<float> unset(4, {NAN});
  const single_list<float> m{unset.vector()};
  for (const double momentum : {0.0, 0.9}) {
    require_ok(fo::sgd(ones.ctx, ones.g.list, ones.p.list, m.list, ones.step.pointer(), {0.1, momentum}));
  }
  ones.expect_steps(2);
}

TEST_CASE("the edges of LAMB's norms") {
  const ones_case<float> ones(5);
  const auto& [ctx, g, p, m, v] = std::tie(ones.ctx, ones.g.list, ones.p.list, ones.m.list, ones.v.list);
  std::int64_t* step = ones.step.pointer();
  fo::lamb_options options{0.1};
  SUBCASE("without eps, the 0 / 0 of a partial pack stays out") {
    options.eps = 0;
    require_ok(fo::lamb(ctx, g, p, m, v, step, options));
    ones.expect_steps(1);
  }
  SUBCASE("an update of zero gets no trust ratio") {
    const repeating_buffer<float> zeros(5, {0});
    const single_list<float> no_grads{zeros.vector()};
    options.weight_decay = 0;
    options.always_adapt = true;
    require_ok(fo::lamb(ctx, no_grads.list, p, m, v, step, options));
    ones.params.expect({1}, 0);
  }
  SUBCASE("a skipped first stage leaves zeros") {
    const buffer<float> squares({1, 2});
    const buffer<std::int32_t> raised({1, 1}, {1});
    options.control.skip = raised.pointer();
    require_ok(fo::lamb_moments(ctx, g, p, m, v, step, squares.vector(), options));
    squares.expect_near({0, 0}, 0);
  }
}

TEST_CASE("options out of range are refused") {
  const buffer<float> rates({1, 3}, {0.1});
  const buffer<std::int32_t> groups({1, 2}, {0});
  const auto check_refused = [](const std::string& mention, const std::function<void(fo::adamw_options&)>& spoil) {
    ones_case<float> ones(8);
    spoil(ones.options);
    check_invalid(ones.run(), "adamw", {mention});
    ones.expect_steps(0);
  };
  using options = fo::adamw_options;
  check_refused("lr is -1", [](options& bad) { bad.lr = -1; });
  check_refused("lr is nan", [](options& bad) { bad.lr = NAN; });
  check_refused("lr is null", [](options& bad) { bad.lr = fo::on_device(nullptr); });
  check_refused("lr is null", [](options& bad) { bad.lr = fo::per_group({nullptr, 1}); });
  check_refused("beta1 is 1", [](options& bad) { bad.beta1 = 1; });
  check_refused("beta2 is -0.5", [](options& bad) { bad.beta2 = -0.5; });
  check_refused("eps is -1", [](options& bad) { bad.eps = -1; });
  check_refused("weight_decay is -1", [](options& bad) { bad.weight_decay = -1; });
  check_refused("loss_scale is 0", [](options& bad) { bad.control.loss_scale = 0; });
  check_refused("max_grad_norm is -1", [](options& bad) { bad.control.max_grad_norm = -1; });
  check_refused("max_grad_norm needs grad_norm", [](options& bad) { bad.control.max_grad_norm = 1; });
  check_refused("skip_nonfinite needs grad_norm", [](options& bad) { bad.control.skip_nonfinite = true; });
  check_refused("groups has 2 elements", [&](options& bad) { bad.control.groups = groups.vector(); });
  check_refused("groups is null", [](options& bad) { bad.control.groups = {nullptr, 1}; });
  check_refused("lr has 3 groups for 1 tensors", [&](options& bad) { bad.lr = fo::per_group(rates.vector()); });
  check_refused("eps has 2 groups, lr has 3", [&](options& bad) {
    bad.lr = fo::per_group(rates.vector());
    bad.eps = fo::per_group({rates.pointer(), 2});
  });
}

TEST_CASE("each optimizer refuses what only it can be given") {
  const ones_case<float> ones(8);
  const auto& [ctx, g, p, m, v] = std::tie(ones.ctx, ones.g.list, ones.p.list, ones.m.list, ones.v.list);
  std::int64_t* step = ones.step.pointer();
  const buffer<float> three({1, 3});
  const auto in_params = fo::vector(ones.params.data(), 2);
  check_invalid(fo::sgd(ctx, g, p, fo::none, step, {0.1, 0.9}), "sgd", {"momentum needs a momentum_buffer"});
  check_invalid(fo::sgd(ctx, g, p, m, step, {0.1, 0, 0, 0, true}), "sgd", {"nesterov"});
  check_invalid(fo::sgd(ctx, g, p, m, step, {0.1, 0.9, 0.5, 0, true}), "sgd", {"nesterov"});
  check_invalid(fo::sgd(ctx, g, p, m, step, {0.1, 0.9, 2}), "sgd", {"dampening is 2"});
  check_invalid(fo::adagrad(ctx, g, p, m, step, {0.1, -1}), "adagrad", {"lr_decay is -1"});
  check_invalid(fo::lars(ctx, g, p, m, step, {0.1, 0.9, 0, -1}), "lars", {"trust_coefficient is -1"});
  check_invalid(fo::novograd(ctx, g, p, m, three.vector(), step), "novograd", {"exp_avg_norm has 3 elements"});
  check_invalid(fo::novograd(ctx, g, p, m, {nullptr, 1}, step), "novograd", {"exp_avg_norm is null"});
  check_invalid(fo::lamb(ctx, g, p, m, m, step), "lamb", {"exp_avg_sq", "overlaps"});
  check_invalid(fo::lamb_moments(ctx, g, p, m, v, step, three.vector()), "lamb_moments", {"squares has 3 elements"});
  check_invalid(fo::lamb_moments(ctx, g, p, m, v, step, in_params), "lamb_moments", {"squares", "overlaps"});
  check_invalid(fo::lamb_apply(ctx, p, m, v, step, three.vector()), "lamb_apply", {"squares has 3 elements"});
  check_invalid(fo::optimizer_step(ctx, lion{-1, 0}, g, p, fo::states(m), step), "optimizer_step", {"lr is -1"});
  check_invalid(fo::optimizer_step(ctx, lion{}, g, p, fo::states(p), step), "optimizer_step", {"state 0", "params"});
  ones.expect_steps(0);
  ones.exp_avg.expect({0}, 0);
  three.expect_unchanged();
  ones.env.expect_unchanged();
}

TEST_CASE("lists that do not belong together are refused") {
  const ones_case<float> ones(8);
  const auto run = [&](const fo::tensor_list<float>& exp_avg, std::int64_t* step) {
    return fo::adamw(ones.ctx, ones.g.list, ones.p.list, exp_avg, ones.v.list, step, ones.options);
  };
  std::int64_t* step = ones.step.pointer();
  check_invalid(run({}, step), "adamw", {"exp_avg", "make_tensor_list"});
  check_invalid(run(single_list(fo::vector(ones.exp_avg.data(), 7)).list, step), "adamw", {"exp_avg", "7", "8"});
  check_invalid(run(ones.p.list, step), "adamw", {"exp_avg", "overlaps", "params"});
  check_invalid(run(ones.g.list, step), "adamw", {"exp_avg", "overlaps", "grads"});
  check_invalid(run(ones.m.list, nullptr), "adamw", {"step is null"});
  ones.expect_steps(0);
}

TEST_CASE("lists with the same total but other sizes are refused") {
  const buffer<float> memory({4, 8}, {1});
  const buffer<std::int64_t> step({1, 1}, {0});
  const auto table_bytes = static_cast<index_t>(fo::tensor_list_bytes(2));
  const device_memory tables(4 * table_bytes);
  const fo::basic_context<target_32> ctx;
  fo::tensor_list<float> lists[4];
  for (index_t i = 0; i < 4; ++i) {
    const index_t split = i == 3 ? 5 : 3;
    float* row = memory.pointer() + 8 * i;
    const fo::vector_view<float> halves[] = {{row, split}, {row + split, 8 - split}};
    require_ok(fo::make_tensor_list(ctx, halves, 2, tables.data() + i * table_bytes, table_bytes, lists[i]));
  }
  check_invalid(fo::adamw(ctx, lists[0], lists[1], lists[2], lists[3], step.pointer()), "adamw",
                {"exp_avg_sq", "sizes"});
  memory.expect_unchanged();
}

#if !defined(FUSEDOPS_HOST)
// The four lists take 17 GB.
TEST_SUITE("huge") {
  TEST_CASE("a tensor of 2^31 + 8 elements") {
    if_memory_allows([] {
      const ones_case<bf16> ones((index_t{1} << 31) + 8);
      require_ok(ones.run());
      ones.expect_steps(1);
    });
  }

  TEST_CASE("the norms of a tensor of 2^31 + 8 elements") {
    if_memory_allows([] {
      const ones_case<bf16> ones((index_t{1} << 31) + 8);
      // All elements have the same update, which the trust ratio makes as large as they are.
      require_ok(fo::lamb(ones.ctx, ones.g.list, ones.p.list, ones.m.list, ones.v.list, ones.step.pointer(), {0.25}));
      ones.params.expect({0.75}, 0);
    });
  }
}
#endif

}  // namespace fusedops_test
