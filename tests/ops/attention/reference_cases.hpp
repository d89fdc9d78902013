// Test cases for the reference itself: that its gradients are those of its forward pass, and that its bounds are tight.
#pragma once

#include "cases.hpp"
#include "support/finite_differences.hpp"

namespace fusedops_test {

TEST_CASE("the reference's gradients match finite differences of its forward pass") {
  const std::vector<rule> lists[] = {{},
                                     {rule::soft_cap, rule::bias, rule::dropout},
                                     {rule::user_score, rule::alibi, rule::user_mask},
                                     {rule::bias, rule::soft_cap}};
  for (const std::vector<rule>& list : lists) {
    const attention_kind kind{{"reference" + name_of(list), dtype::f16, 8, 8, list}, nullptr};
    attention_spec spec = simple_spec(kind, 2, 3, 4, 2, 1);
    spec.keys.lengths = {4, 2};
    spec.window = {2, 0};
    spec.has_sinks = spec.has_dlse = true;
    spec.bias_is_shared = {true, false, list.size() == 2};
    INFO(kind.name);

    attention_values in = attention_problem(kind, spec).values();
    in.sinks = {0.5, -1};
    const attention_reference reference(kind, spec, in);
    in.out = centers(reference.forward().out);
    in.lse = centers(reference.forward().lse);
    const backward_results gradients = reference.backward();
    const auto objective = [&] {
      const forward_results results = reference.forward();
      return weighted_sum(results.out, in.dout) + weighted_sum(results.lse, in.dlse);
    };
    const auto compare = [&](const char* name, numbers& point, const expectation& gradient) {
      constexpr double step = 1e-5;
      REQUIRE(point.size() == gradient.size());
      for (std::size_t i = 0; i < point.size(); ++i) {
        const double center = std::exchange(point[i], point[i] + step);
        const double above = objective();
        point[i] = center - step;
        const double slope = (above - objective()) / (2 * step);
        point[i] = center;
        CHECK_MESSAGE(std::fabs(slope - gradient[i].value) < 1e-8, std::string(name), "[", i, "]");
      }
    };
    compare("q", in.q, gradients.dq);
    compare("k", in.k, gradients.dk);
    compare("v", in.v, gradients.dv);
    compare("bias", in.bias, gradients.d_bias);
    compare("sinks", in.sinks, gradients.dsinks);
  }
}

TEST_CASE("the bounds notice one score too many among 66000") {
  // bf16 has the widest bounds, and the score in the corner is the only one that these windows disagree on.
  const attention_kind kind{{"reference", dtype::bf16, 32, 32, {}}, nullptr};
  attention_spec spec = simple_spec(kind, 1, 257, 257);
  spec.spread = 1;
  attention_problem made(kind, spec);
  attention_values in = made.values();
  const attention_reference reference(kind, spec, in);
  const forward_results all_forward = reference.forward();
  in.out = centers(all_forward.out);
  in.lse = centers(all_forward.lse);
  const backward_results all_backward = reference.backward();
  spec.window.left = 255;
  const forward_results forward = reference.forward();
  const backward_results backward = reference.backward();

  const auto notices = [](const heads_tensor& like, const expectation& wrong, const expectation& right) {
    numbers results = centers(wrong);
    for (double& value : results) value = round_to(like.type, value);
    return !like.differences(results, right).empty();
  };
  CHECK(notices(made.out, all_forward.out, forward.out));
  CHECK(notices(made.lse, all_forward.lse, forward.lse));
  CHECK(notices(made.dq, all_backward.dq, backward.dq));
  CHECK(notices(made.dk, all_backward.dk, backward.dk));
  CHECK(notices(made.dv, all_backward.dv, backward.dv));
}

TEST_CASE("ALiBi's slopes are those of its paper") {
  for (int heads = 1; heads <= 130; ++heads) {
    int whole = 1;
    while (2 * whole <= heads) whole *= 2;
    numbers slopes;
    for (int i = 1; i <= whole; ++i) slopes.push_back(std::pow(2, -8.0 * i / whole));
    for (int i = 1; i < 2 * whole; i += 2) slopes.push_back(std::pow(2, -4.0 * i / whole));
    for (index_t head = 0; head < heads; ++head)
      REQUIRE(fo::alibi_slope(head, heads) == static_cast<float>(slopes[head]));
  }
}

}  // namespace fusedops_test
