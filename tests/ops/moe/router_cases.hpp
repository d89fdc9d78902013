// The router's own test cases.
#pragma once

#include <set>

#include "router_problem.hpp"
#include "support/bad_indices.hpp"
#include "support/variant.hpp"

namespace fusedops_test {

inline variant_list routers() {
  return variant_list()
      .add<route<float, std::int32_t>>("moe_router", "float", targets<target_32>{})
      .add<route<bf16, std::int64_t>>("moe_router", "bf16", targets<target_64>{});
}

inline variant_list router_gradients() {
  return variant_list()
      .add<route_backward<float, std::int32_t, float>>("moe_router_backward", "float", targets<target_32>{})
      .add<route_backward<f16, std::int64_t, bf16>>("moe_router_backward", "f16 to bf16", targets<target_64>{});
}

inline constexpr fo::moe_score all_scores[] = {fo::moe_score::softmax_of_chosen, fo::moe_score::softmax_of_all,
                                               fo::moe_score::sigmoid, fo::moe_score::sqrt_softplus};

/// A call that a test spells out, with the outputs of both passes.
struct routed {
  buffer<float> logits, weights, dlogits;
  buffer<std::int32_t> experts;

  routed(fo::extents shape, index_t k, const numbers& values)
      : logits(shape, values), weights({shape.rows, k}), dlogits(shape), experts({shape.rows, k}) {}

  [[nodiscard]] fo::status forward(const fo::moe_router_options& options) const {
    environment env;
    auto ctx = env.context<target_32>();
    env.lend_workspace(
        ctx, fo::moe_router_workspace_bytes(ctx, logits.matrix(), experts.matrix(), weights.matrix(), options));
    return fo::moe_router(ctx, logits.matrix(), experts.matrix(), weights.matrix(), options);
  }

  /// The weights stand in for their gradient.
  [[nodiscard]] fo::status backward(const fo::moe_router_options& options) const {
    return fo::moe_router_backward(fo::basic_context<target_32>(), weights.matrix(), logits.matrix(), experts.matrix(),
                                   dlogits.matrix(), options);
  }
};

inline bool has_nan(const numbers& values) {
  return std::any_of(values.begin(), values.end(), [](double value) { return std::isnan(value); });
}

TEST_CASE("the router with every score and random options, from 1 to 2048 experts") {
  std::uint64_t seed = 0;
  for (const variant_list& pass : {routers(), router_gradients()}) {
    for (const variant& each : pass) {
      for (const index_t experts : {1, 6, 33, 64, 65, 160, 256, 1024, 2048}) {
        for (int i = 0; i < (is_small_run() ? 1 : (on_gpu ? 24 : 8)); ++i, ++seed) {
          const index_t tokens = 1 + static_cast<index_t>(seed * 7 % (experts > 256 ? 5 : 19));
          each.check({tokens, experts, usage::mixed, static_cast<arrangement>(seed % 3), seed});
        }
      }
    }
  }
}

TEST_CASE("the auxiliary loss of so many tokens that a wave takes several" * doctest::skip(is_small_run())) {
  for (const variant& each : routers()) each.check({on_gpu ? 140001 : 8201, 2, usage::plain, {}, 2});
}

TEST_CASE("the router's gradient matches finite differences") {
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    router_gradients()[0].with({3, 6, usage::mixed, {}, seed}, [](problem& made) {
      made.run_and_verify();
      static_cast<route_backward_problem&>(made).compare_with_finite_differences();
    });
  }
}

TEST_CASE("the router's known answers") {
  const double ln2 = std::log(2.0);
  const routed made({2, 4}, 2, {0, 2 * ln2, 0, ln2});
  const buffer<float> loss({1, 1});
  const buffer<float> counts({1, 4});
  require_ok(made.forward({fo::moe_score::softmax_of_all, 2, {}, 1, 1, 0.5F, loss.vector(), counts.vector()}));
  made.experts.expect_near({1, 3}, 0);
  made.weights.expect_near({1, 0.5}, 1e-6);
  counts.expect_near({0, 2, 0, 2}, 0);
  loss.expect_near({0.75}, 1e-6);

  // The bias chooses, but does not weigh.
  const buffer<float> bias({1, 4}, {0, 0, 1, 0});
  require_ok(made.forward({fo::moe_score::sigmoid, 1, bias.vector()}));
  made.experts.expect_near({2, 1}, 0);
  made.weights.expect_near({0.5 / 1.3, 0.8 / 1.3}, 1e-6);

  // The best expert is in the worse group.
  const routed grouped({1, 6}, 2, {5, -9, -9, 1, 1, 0});
  require_ok(grouped.forward({fo::moe_score::softmax_of_chosen, 1, {}, 2, 1}));
  grouped.experts.expect_near({3, 4}, 0);
  grouped.weights.expect_near({0.5}, 1e-6);
}

TEST_CASE("equal logits, and zeros of either sign, go to the lowest experts of the lowest groups") {
  for (const fo::moe_score score : all_scores) {
    const routed made({2, 300}, 4, {-0.0, 0});
    for (const int groups : {1, 150}) {
      require_ok(made.forward({score, 1, {}, groups, std::min(groups, 2)}));
      made.experts.expect_near({0, 1, 2, 3}, 0);
      made.weights.expect_near({score == fo::moe_score::softmax_of_all ? 1.0 / 300 : 0.25}, 1e-6);
    }
  }
}

TEST_CASE("logits of minus infinity get no weight and no gradient, even when they must be chosen") {
  numbers logits(200, -HUGE_VAL);
  logits.back() = 0;
  const buffer<float> counts({1, 200});
  for (const fo::moe_score score : all_scores) {
    const routed made({1, 200}, 3, logits);
    const fo::moe_router_options options{score, 1, {}, 1, 1, 1, {}, counts.vector()};
    require_ok(made.forward(options));
    made.experts.expect_near({199, 0, 1}, 0);
    made.weights.expect_near({1, 0, 0}, 1e-6);
    require_ok(made.backward(options));
    made.dlogits.expect_near({0}, 1e-4);
  }
}

TEST_CASE("NaN and infinite logits give distinct experts in range, and NaN reaches the weights and the loss") {
  random_source random(3);
  const buffer<float> loss({1, 1});
  const buffer<float> counts({1, 72});
  for (int trial = 0; trial < 24; ++trial) {
    numbers logits = random.many_between(72, -4, 4);
    for (double& logit : logits) {
      const double unusual[] = {NAN, -double{NAN}, HUGE_VAL, -HUGE_VAL};
      if (trial >= 8 && random.one_in(3)) logit = unusual[random.below(4)];
    }
    logits[random.below(72)] = NAN;
    const routed made({1, 72}, 6, trial >= 16 ? numbers{NAN} : logits);
    const int groups = trial / 4 % 2 == 0 ? 1 : 8;
    const fo::moe_router_options options{all_scores[trial % 4], 1, {}, groups, std::min(groups, 3), 1, loss.vector(),
                                         counts.vector()};
    INFO("trial ", trial);
    require_ok(made.forward(options));
    const numbers chosen = made.experts.read();
    const std::set<double> distinct(chosen.begin(), chosen.end());
    CHECK((distinct.size() == 6 && *distinct.begin() >= 0 && *distinct.rbegin() < 72));
    made.weights.expect_near({NAN}, 0);
    loss.expect_near({NAN}, 0);
    const numbers counted = counts.read();
    CHECK(std::accumulate(counted.begin(), counted.end(), 0.0) == 6);
  }
}

TEST_CASE("a NaN shows in its own token's results only, from a logit, and in all from the bias") {
  const routed made({2, 4}, 1, {0, 1, 0, 0, 0, 1, NAN, 0});
  require_ok(made.forward({fo::moe_score::sigmoid}));
  made.experts.expect_near({1, 2}, 0);
  made.weights.expect_near({0.731058579, NAN}, 1e-6);
  made.dlogits.restore();
  require_ok(made.backward({fo::moe_score::sigmoid}));
  made.dlogits.expect_near({0, 0.143734840, 0, 0, 0, 0, NAN, 0}, 1e-6);

  const buffer<float> bias({1, 4}, {NAN, 0, 0, 0});
  require_ok(made.forward({fo::moe_score::sigmoid, 1, bias.vector()}));
  made.weights.expect_near({NAN}, 0);
}

TEST_CASE("the router's backward leaves out a choice that is no expert, and reports all but -1") {
  std::uint64_t seed = 0;
  for (const variant& each : router_gradients()) {
    for (const double bad : bad_indices(each.make({1, 1})->operator[]("experts").type, 12)) {
      each.with({5, 12, usage::plain, {}, ++seed}, [&](problem& made) {
        numbers experts = made["experts"].values();
        experts.front() = experts.back() = bad;
        made["experts"].assign(experts);
        made.run_and_verify();
      });
    }
  }
}

TEST_CASE("the router refuses options that make no sense") {
  const routed made({2, 12}, 4, {1});
  const buffer<float> per_expert({1, 12}, {0});
  const buffer<float> one({1, 1});
  const auto check_refused = [](const routed& call, const fo::moe_router_options& options, const char* mention) {
    check_invalid(call.forward(options), "moe_router", {mention});
    check_invalid(call.backward(options), "moe_router_backward", {mention});
    for (const tensor* output : std::initializer_list<const tensor*>{&call.experts, &call.weights, &call.dlogits}) {
      output->expect_unchanged();
    }
  };
  const fo::moe_score sigmoid = fo::moe_score::sigmoid;
  check_refused(made, {fo::moe_score{9}}, "score is 9");
  check_refused(made, {sigmoid, NAN}, "scaling_factor");
  check_refused(made, {fo::moe_score::softmax_of_all, 1, per_expert.vector()}, "expert_bias needs");
  check_refused(made, {sigmoid, 1, one.vector()}, "expert_bias has 1 elements");
  check_refused(made, {sigmoid, 1, {}, 0}, "groups is 0");
  check_refused(made, {sigmoid, 1, {}, 5}, "groups is 5");
  check_refused(made, {sigmoid, 1, {}, 2, 0}, "chosen_groups is 0");
  check_refused(made, {sigmoid, 1, {}, 2, 3}, "chosen_groups is 3");
  check_refused(made, {sigmoid, 1, {}, 6, 5}, "chosen_groups is 5");
  check_refused(made, {sigmoid, 1, {}, 4, 1}, "only 3 experts");
  check_refused(made, {sigmoid, 1, {}, 1, 1, -1, {}, per_expert.vector()}, "aux_loss_coeff is -1");
  check_refused(made, {sigmoid, 1, {}, 1, 1, 1}, "aux_counts is left out");
  check_refused(made, {sigmoid, 1, {}, 1, 1, 0, one.vector()}, "aux_counts is left out");
  check_refused(made, {sigmoid, 1, {}, 1, 1, 1, {}, one.vector()}, "aux_counts has 1 elements");
  check_refused(routed({2, 3}, 4, {1}), {}, "experts has 4 columns");
  check_refused(routed({2, 3}, 0, {1}), {}, "experts has 0 columns");
  check_refused(routed({1, 2049}, 1, {1}), {}, "the limit is 2048");
  const buffer<float> two({1, 2});
  check_invalid(made.forward({sigmoid, 1, {}, 1, 1, 1, two.vector(), per_expert.vector()}), "moe_router",
                {"aux_loss has 2"});
}

}  // namespace fusedops_test
