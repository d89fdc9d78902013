// adamw.
#include "adamw_problem.hpp"
#include "list_promises.hpp"

namespace fusedops_test {
namespace {

/// Parameters and gradients of ones with fresh state, so that each step moves every parameter by the learning rate.
template <class T>
struct ones_case {
  repeating_buffer<T> grads, params, exp_avg, exp_avg_sq;
  single_list<T> g{grads.vector()}, p{params.vector()}, m{exp_avg.vector()}, v{exp_avg_sq.vector()};
  buffer<std::int64_t> step{{1, 1}, {0}};
  fo::adamw_options options;

  explicit ones_case(index_t size) : grads(size, {1}), params(size, {1}), exp_avg(size, {0}), exp_avg_sq(size, {0}) {
    options.lr = 0.1;
    options.weight_decay = 0;
  }

  fo::status run(const fo::context& ctx = {}) const {
    return fo::adamw(ctx, g.list, p.list, m.list, v.list, step.pointer(), options);
  }

  void expect_steps(int count) const {
    params.expect({1 - 0.1 * count}, count * approximation);
    step.expect_near({static_cast<double>(count)}, 0);
  }
};

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<adamw_form<const bf16, bf16, float, float, true>>("adamw", "bf16 with masters")
      .add<adamw_form<float, float, float, float>>("adamw", "float")
      .add<adamw_form<bf16, bf16, bf16, bf16>>("adamw", "all bf16")
      .add<adamw_form<f16, f16, bf16, float, true>>("adamw", "f16 with masters and bf16 exp_avg");
}

TEST_CASE("many steps from fresh state, some of which overflow and are skipped") {
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    each.with({3, 21}, [](problem& made) {
      auto& optimizer = static_cast<adamw_problem&>(made);
      optimizer.skip_nonfinite();
      for (const char* state : {"exp_avg", "exp_avg_sq", "step"}) made[state].assign({0});
      const int tries = is_small_run() ? 10 : 100;
      for (int i = 0; i < tries; ++i) {
        INFO("try ", i);
        if (i % 5 == 3) made["grad_norm"].assign({i % 2 == 0 ? HUGE_VAL : NAN});
        made.run_and_verify();
        optimizer.advance();
      }
      CHECK(made["step"][0] == tries - tries / 5);
    });
  }
}

TEST_CASE("a step count beyond 32 bits") {
  variants_under_test().front().with({1, 8}, [](problem& made) {
    made["step"].assign({0x1p32 - 1});
    made.run_and_verify();
  });
}

TEST_CASE("three steps on ones give 0.7") {
  const ones_case<float> ones(1001);
  for (int count = 1; count <= 3; ++count) {
    require_ok(ones.run());
    ones.expect_steps(count);
  }
}

#if !defined(FUSEDOPS_HOST)
TEST_CASE("three replays of one captured step give 0.7") {
  const ones_case<float> ones(1001);
  ones.expect_steps(0);
  const gpu_stream stream;
  fo::status result;
  const gpu_graph graph(stream, [&] { result = ones.run(fo::context(stream.handle())); });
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
  ones.options.lr = fo::on_device(&on_host);
  check_error(ones.run(), fo::status_code::wrong_device, "adamw", {"lr"});
  ones.expect_steps(0);
}
#endif

TEST_CASE("the defaults are PyTorch's") {
  ones_case<float> ones(8);
  ones.options = {};
  require_ok(ones.run());
  ones.params.expect({(1 - 1e-3 * 1e-2) - 1e-3}, 2 * roundoff);
  ones.exp_avg.expect({0.1}, 0);
  ones.exp_avg_sq.expect({0.001}, 0);
}

TEST_CASE("options out of range are refused") {
  const auto check_refused = [](const std::string& mention, void (*spoil)(fo::adamw_options&)) {
    ones_case<float> ones(8);
    spoil(ones.options);
    check_invalid(ones.run(), "adamw", {mention});
    ones.expect_steps(0);
  };
  using options = fo::adamw_options;
  check_refused("lr is -1", [](options& bad) { bad.lr = -1; });
  check_refused("lr is nan", [](options& bad) { bad.lr = NAN; });
  check_refused("lr is null", [](options& bad) { bad.lr = fo::on_device(nullptr); });
  check_refused("beta1 is 1", [](options& bad) { bad.beta1 = 1; });
  check_refused("beta2 is -0.5", [](options& bad) { bad.beta2 = -0.5; });
  check_refused("eps is -1", [](options& bad) { bad.eps = -1; });
  check_refused("weight_decay is -1", [](options& bad) { bad.weight_decay = -1; });
  check_refused("loss_scale is 0", [](options& bad) { bad.loss_scale = 0; });
  check_refused("max_grad_norm is -1", [](options& bad) { bad.max_grad_norm = -1; });
  check_refused("max_grad_norm needs grad_norm", [](options& bad) { bad.max_grad_norm = 1; });
  check_refused("skip_nonfinite needs grad_norm", [](options& bad) { bad.skip_nonfinite = true; });
}

TEST_CASE("lists that do not belong together are refused") {
  const ones_case<float> ones(8);
  const auto run = [&](const fo::tensor_list<float>& exp_avg, std::int64_t* step) {
    return fo::adamw(fo::context(), ones.g.list, ones.p.list, exp_avg, ones.v.list, step, ones.options);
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
  const fo::context ctx;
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
}
#endif

}  // namespace fusedops_test
