// Every optimizer against its float64 reference.
#include "ones_cases.hpp"
#include "sharded_lamb.hpp"

namespace fusedops_test {
namespace {

// The float forms at 32 lanes share their kernels with ones_cases.hpp.

using float_lamb = optimizer_form<lamb_problem, float, float, float, float>;
using stochastic_lamb = optimizer_form<lamb_problem, f16, mastered<f16>, stochastic_bf16, bf16>;

/// The shared cases run on these, which stand for the two skeletons.
variant_list main_variants() {
  return variant_list()
      .add<optimizer_form<sgd_problem, float, float, float>>("one pass", "sgd", lanes_32{})
      .add<optimizer_form<adamw_problem, const bf16, mastered<bf16>, float, float>>(
          "one pass", "adamw, bf16 with masters", lanes_64{})
      .add<float_lamb>("with norms", "lamb", lanes_32{})
      .add<optimizer_form<novograd_problem, bf16, bf16, bf16>>("with norms", "novograd, all bf16", lanes_64{});
}

variant_list all_variants() {
  return main_variants()
      .add<optimizer_form<adamw_problem, float, float, float, float>>("one pass", "adamw", lanes_32{})
      .add<optimizer_form<adam_problem, float, float, float, float>>("one pass", "adam", lanes_32{})
      .add<optimizer_form<plain_sgd_problem, float, float>>("one pass", "sgd without momentum", lanes_32{})
      .add<optimizer_form<adagrad_problem, float, float, float>>("one pass", "adagrad", lanes_32{})
      .add<optimizer_form<lion_problem, float, float, float>>("one pass", "lion", lanes_32{})
      .add<optimizer_form<lars_problem, float, float, float>>("with norms", "lars", lanes_32{})
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      .add<optimizer_form<adamw_problem, bf16, bf16, bf16, bf16>>("one pass", "adamw, all bf16", lanes_32{})
      .add<optimizer_form<lars_problem, f16, mastered<f16>, bf16>>("with norms", "lars, f16 with masters", lanes_64{})
#endif
      .add<optimizer_form<novograd_problem, float, float, float>>("with norms", "novograd", lanes_32{})
      .add<stochastic_lamb>("with norms", "lamb, f16 with masters and 16-bit moments", lanes_64{});
}

template <class Test>
void for_each_optimizer(const problem_spec& spec, Test test) {
  for (const variant& each : all_variants()) {
    each.with(spec, [&](problem& made) { test(static_cast<optimizer_problem&>(made)); });
  }
}

}  // namespace

variant_list variants_under_test() { return main_variants(); }

TEST_CASE("every optimizer with random options, on ragged and misaligned tensors") {
  std::uint64_t seed = 0;
  for (const variant& each : all_variants()) {
    for (int i = 0; i < (is_small_run() ? 2 : 30); ++i) each.check({4, 40, usage::mixed, arrangement::dense, ++seed});
    each.check({3, 9000, usage::mixed, arrangement::scattered, ++seed});
    each.check({2, 8192 + 1032, usage::plain, arrangement::dense, ++seed});
    each.check({0, 8, usage::mixed, arrangement::dense, ++seed});
  }
}

TEST_CASE("many steps from fresh state, some of which overflow and are skipped") {
  for_each_optimizer({2, 21}, [](optimizer_problem& made) {
    made.skip_nonfinite();
    for (operand* each : made.operands()) {
      if (each->is_written && each->name != "params" && each->name != "masters") each->assign({0});
    }
    const int tries = is_small_run() ? 3 : 30;
    for (int i = 0; i < tries; ++i) {
      INFO("try ", i);
      if (i % 3 == 1 && i % 2 == 0) made["skip"].assign({i == 4 ? -1.0 : 1.0});
      if (i % 3 == 1 && i % 2 == 1) made["grad_norm"].assign({i % 4 == 1 ? HUGE_VAL : NAN});
      made.run_and_verify();
      made.advance();
    }
    CHECK(3 * made["step"][0] == 2 * tries);
  });
}

TEST_CASE("a tensor whose group is out of range stays as it is") {
  for_each_optimizer({5, 40}, [](optimizer_problem& made) {
    made["groups"].assign({2, optimizer_problem::group_count, -1, 0, INT32_MAX});
    made.run_and_verify();
  });
}

TEST_CASE("a NaN in a gradient or a parameter is not hidden, and one in the first momentum is not read") {
  for_each_optimizer({2, 8}, [](optimizer_problem& made) {
    for (operand* input : made.operands()) {
      if (input->name == "grads" || input->name == "params") check_nan_in(made, *input, 3);
    }
  });
  main_variants().front().with({2, 8}, [](problem& made) {
    made["step"].assign({0});
    made["first"].assign({NAN});
    made.run_and_verify();
  });
}

TEST_CASE("parameters of zero, and gradients of zero, get no trust ratio") {
  for (const variant& each : all_variants()) {
    if (each.op != "with norms") continue;
    for (const bool parameters : {true, false}) {
      each.with({2, 8}, [&](problem& made) {
        for (operand* input : made.operands()) {
          const bool is_parameter = input->name == "params" || input->name == "masters";
          const bool is_update = input->name == "grads" || input->name == "first";
          if (parameters ? is_parameter : is_update) input->assign({0});
        }
        made.run_and_verify();
      });
    }
  }
}

TEST_CASE("every optimizer checks its workspace, repeats its bits and replays") {
  const problem_spec spec{2, 8200};
  for_each_optimizer({1, 8}, check_short_workspace);
  if (is_small_run()) return;
  for_each_optimizer(spec, check_same_bits);
#if !defined(FUSEDOPS_HOST)
  for_each_optimizer(spec, check_graph_replays);
#endif
}

TEST_CASE("a step count beyond 32 bits") {
  main_variants()[1].with({1, 8}, [](problem& made) {
    made["step"].assign({0x1p32 - 1});
    made.run_and_verify();
  });
}

TEST_CASE("LAMB's two stages on uneven and empty shards give the whole's step") {
  const variant_list sharded = variant_list()
                                   .add<sharded_lamb<float_lamb>>("lamb", "sharded", lanes_32{})
                                   .add<sharded_lamb<stochastic_lamb>>("lamb", "sharded, 16-bit moments", lanes_64{});
  std::uint64_t seed = 0;
  for (const variant& each : sharded) {
    for (int i = 0; i < (is_small_run() ? 1 : 10); ++i) each.check({6, 50, usage::mixed, arrangement::dense, ++seed});
    each.check({3, 9000, usage::plain, arrangement::dense, ++seed});
    each.with({3, 50}, [](problem& made) {
      made["skip"].assign({1});
      made.run_and_verify();
    });
  }
}

}  // namespace fusedops_test
