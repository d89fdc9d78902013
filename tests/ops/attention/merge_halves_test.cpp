// Attention over two halves of the keys, merged, is attention over all of them.
#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
#include <fusedops/ops/attention/merge.hpp>

#include "support/environment.hpp"
#include "support/heads_tensor.hpp"
#include "support/statuses.hpp"
#include "support/targets.hpp"

namespace fusedops_test {
namespace {

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)

constexpr int head_size = 32;
constexpr index_t tokens = 80;
constexpr fo::head_extents query_shape{2, tokens, 4, head_size};
constexpr fo::head_extents key_shape{2, tokens, 2, head_size};

struct f16_heads : heads_tensor {
  explicit f16_heads(const fo::head_extents& extents) : heads_tensor("heads", dtype::f16, extents) {}

  [[nodiscard]] fo::heads_view<f16> all() const { return as_heads<f16>(); }
  [[nodiscard]] fo::heads_view<f16> between(index_t first, index_t last) const {
    return fo::heads(all().at(0, first, 0), {shape.batch, last - first, shape.heads, shape.size}, view.strides);
  }
};

struct result {
  f16_heads out{query_shape};
  buffer<float> lse{{query_shape.batch * query_shape.heads, tokens}};
};

struct inputs {
  f16_heads q{query_shape}, k{key_shape}, v{key_shape};
};

/// Attention over the keys from `first` to `last`.
struct pass {
  const inputs& from;
  index_t first, last;
  fo::key_window window;
  result written{};
  environment env{};

  void forward() {
    auto ctx = env.context<target_32>();
    const auto with = [&](auto call) {
      return call(ctx, from.q.all(), from.k.between(first, last), from.v.between(first, last), written.out.all(),
                  written.lse.matrix(), fo::attention_options{window});
    };
    env.lend_workspace(ctx, with([](const auto&... all) { return fo::attention_workspace_bytes<head_size>(all...); }));
    require_ok(with([](const auto&... all) { return fo::attention<head_size>(all...); }));
  }

  void backward(const result& upstream, const f16_heads& dq, const inputs& to) {
    auto ctx = env.context<target_32>();
    fo::attention_options options{window};
    options.dlse = upstream.lse.matrix();
    const auto with = [&](auto call) {
      return call(ctx, upstream.out.all(), from.q.all(), from.k.between(first, last), from.v.between(first, last),
                  written.out.all(), written.lse.matrix(), dq.all(), to.k.between(first, last),
                  to.v.between(first, last), options);
    };
    env.lend_workspace(
        ctx, with([](const auto&... all) { return fo::attention_backward_workspace_bytes<head_size>(all...); }));
    require_ok(with([](const auto&... all) { return fo::attention_backward<head_size>(all...); }));
  }
};

double relative_distance(const numbers& actual, const numbers& expected) {
  double difference = 0;
  double norm = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  return std::sqrt(difference / norm);
}

TEST_CASE("two halves of causal attention merge into the whole, and so do their gradients") {
  random_source random(1);
  inputs given;
  result upstream;
  for (f16_heads* each : {&given.q, &given.k, &given.v, &upstream.out})
    each->assign(random.many_between(each->size(), -2, 2));
  upstream.lse.assign(random.many_between(upstream.lse.size(), -2, 2));

  pass whole{given, 0, tokens, fo::causal};
  pass a{given, 0, tokens / 2, fo::causal};
  pass b{given, tokens / 2, tokens, fo::causal_bottom_right};  // the first half of the queries sees none of these
  for (pass* each : {&whole, &a, &b}) each->forward();
  const fo::basic_context<target_32> ctx;
  const result merged;
  require_ok(fo::merge_attention(ctx, a.written.out.all(), a.written.lse.matrix(), b.written.out.all(),
                                 b.written.lse.matrix(), merged.out.all(), merged.lse.matrix()));

  const result to_a;
  const result to_b;
  require_ok(fo::merge_attention_backward(ctx, upstream.out.all(), upstream.lse.matrix(), a.written.out.all(),
                                          a.written.lse.matrix(), b.written.out.all(), b.written.lse.matrix(),
                                          to_a.out.all(), to_a.lse.matrix(), to_b.out.all(), to_b.lse.matrix()));
  const inputs expected;
  const inputs gradients;
  const f16_heads second_dq(query_shape);
  whole.backward(upstream, expected.q, expected);
  a.backward(to_a, gradients.q, gradients);
  b.backward(to_b, second_dq, gradients);
  numbers dq = gradients.q.read();
  const numbers rest = second_dq.read();
  for (std::size_t i = 0; i < dq.size(); ++i) dq[i] += rest[i];

  // The two ways differ by up to eight independent roundings to f16, which add up as a random walk.
  const double roundings = std::sqrt(8.0) * 0x1p-11;
  CHECK(relative_distance(merged.lse.read(), whole.written.lse.read()) < 8 * roundoff);
  CHECK(relative_distance(merged.out.read(), whole.written.out.read()) < roundings);
  CHECK(relative_distance(dq, expected.q.read()) < roundings);
  CHECK(relative_distance(gradients.k.read(), expected.k.read()) < roundings);
  CHECK(relative_distance(gradients.v.read(), expected.v.read()) < roundings);
}

#endif

}  // namespace
}  // namespace fusedops_test
