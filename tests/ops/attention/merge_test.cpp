// merge_attention and merge_attention_backward.
#include <functional>
#include <fusedops/ops/attention/merge.hpp>
#include <optional>

#include "support/finite_differences.hpp"
#include "support/heads_tensor.hpp"
#include "support/statuses.hpp"
#include "support/targets.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {
namespace {

struct merge_spec {
  fo::head_extents shape;
  arrangement layout = arrangement::dense;
  std::uint64_t seed = 1;
  double spread = 3;        ///< of the log-sum-exps
  bool has_ignored = true;  ///< some are -inf, and their outputs NaN
  std::optional<heads_placement> place{};
};

/// An output and its log-sum-exp, or their gradients.
struct part {
  heads_tensor out;
  tensor lse;

  part(const std::string& name, dtype type, const merge_spec& spec, random_source& random)
      : out(name, type, spec.shape, spec.place ? *spec.place : heads_placement::drawn(spec.layout, random)),
        lse(name + "'s lse", dtype::f32, {spec.shape.batch * spec.shape.heads, spec.shape.tokens},
            {random.below(3), spec.shape.tokens + random.below(3)}) {}

  void expect_unchanged() const {
    out.expect_unchanged();
    lse.expect_unchanged();
  }
};

struct part_values {
  numbers out, lse;
};

struct part_expectation {
  expectation out, lse;
};

/// Calls `visit(first element of the output, entry of the log-sum-exp)` for each head of each token.
template <class Visit>
void for_each_head(const fo::head_extents& shape, Visit visit) {
  for (index_t entry = 0; entry < shape.batch * shape.heads * shape.tokens; ++entry) {
    const index_t row = entry / shape.tokens;
    visit(flat_index(shape, row / shape.heads, entry % shape.tokens, row % shape.heads), entry);
  }
}

bool is_ignored(double lse) { return lse == -HUGE_VAL; }

/// The softmax of two numbers, and their log-sum-exp.
struct shares {
  bounded a, b, lse;

  shares(double lse_a, double lse_b) {
    if (is_ignored(lse_a) && is_ignored(lse_b)) {
      lse = -HUGE_VAL;
      return;
    }
    const double top = std::max(lse_a, lse_b);
    const bounded power_a = exponential(bounded(lse_a) - top);
    const bounded power_b = exponential(bounded(lse_b) - top);
    a = power_a / (power_a + power_b);
    b = power_b / (power_a + power_b);
    lse = logarithm(power_a + power_b) + top;
  }
};

part_expectation merged(const fo::head_extents& shape, const part_values& a, const part_values& b) {
  part_expectation result{expectation(a.out.size()), expectation(a.lse.size())};
  for_each_head(shape, [&](index_t first, index_t entry) {
    const shares share(a.lse[entry], b.lse[entry]);
    result.lse[entry] = share.lse;
    for (index_t i = first; i < first + shape.size; ++i) {
      if (!is_ignored(a.lse[entry])) result.out[i] = share.a * a.out[i];
      if (!is_ignored(b.lse[entry])) result.out[i] = result.out[i] + share.b * b.out[i];
    }
  });
  return result;
}

/// Of the part `own`.
part_expectation gradient_of(const fo::head_extents& shape, const part_values& own, const part_values& other,
                             const part_values& upstream) {
  part_expectation result{expectation(own.out.size()), expectation(own.lse.size())};
  for_each_head(shape, [&](index_t first, index_t entry) {
    if (is_ignored(own.lse[entry])) return;
    const shares share(own.lse[entry], other.lse[entry]);
    bounded_sum dot;
    for (index_t i = first; i < first + shape.size; ++i) {
      result.out[i] = share.a * upstream.out[i];
      if (!is_ignored(other.lse[entry])) dot += (bounded(own.out[i]) - other.out[i]) * upstream.out[i];
    }
    result.lse[entry] = share.a * upstream.lse[entry] + share.a * share.b * dot.total();
  });
  return result;
}

/// `A` is also the type of the merged output and of its gradient.
template <class Arch, class A, class B>
struct merge_problem {
  const merge_spec spec;
  random_source random{spec.seed};
  part a{"a", dtype_of<A>, spec, random};
  part b{"b", dtype_of<B>, spec, random};
  part upstream{"upstream", dtype_of<A>, spec, random};
  part first_result{"first result", dtype_of<A>, spec, random};
  part second_result{"second result", dtype_of<B>, spec, random};
  // Where the results go. The first ones are forward's.
  const heads_tensor* out_to[2] = {&first_result.out, &second_result.out};
  const tensor* lse_to[2] = {&first_result.lse, &second_result.lse};
  bool has_dlse = true;
  fo::stream_t stream{};

  explicit merge_problem(const merge_spec& given) : spec(given) { draw(); }

  void draw() {
    for (part* each : {&a, &b, &upstream}) {
      numbers out = random.many_between(each->out.size(), -2, 2);
      const double spread = each == &upstream ? 2 : spec.spread;
      numbers lse = random.many_between(each->lse.size(), -spread, spread);
      for_each_head(spec.shape, [&](index_t first, index_t entry) {
        if (each == &upstream || !spec.has_ignored || !random.one_in(4)) return;
        lse[entry] = -HUGE_VAL;
        std::fill_n(out.begin() + first, spec.shape.size, NAN);
      });
      each->out.assign(out);
      each->lse.assign(lse);
    }
  }

  [[nodiscard]] fo::status forward() const {
    return fo::merge_attention(fo::basic_context<Arch>(stream), a.out.as_heads<A>(), a.lse.as_matrix<float>(),
                               b.out.as_heads<const B>(), b.lse.as_matrix<const float>(), out_to[0]->as_heads<A>(),
                               lse_to[0]->as_matrix<float>());
  }

  [[nodiscard]] fo::status backward() const {
    return fo::merge_attention_backward(
        fo::basic_context<Arch>(stream), upstream.out.as_heads<A>(),
        has_dlse ? upstream.lse.as_matrix<float>() : fo::matrix_view<float>{}, a.out.as_heads<A>(),
        a.lse.as_matrix<float>(), b.out.as_heads<const B>(), b.lse.as_matrix<float>(), out_to[0]->as_heads<A>(),
        lse_to[0]->as_matrix<float>(), out_to[1]->as_heads<B>(), lse_to[1]->as_matrix<float>());
  }

  static part_values values_of(const part& of) { return {of.out.values(), of.lse.values()}; }

  void expect(int result, const part_expectation& expected) const {
    out_to[result]->expect(expected.out);
    lse_to[result]->expect(expected.lse);
  }

  void verify_forward() const { expect(0, merged(spec.shape, values_of(a), values_of(b))); }

  void verify_backward() const {
    const part_values from{upstream.out.values(), has_dlse ? upstream.lse.values() : numbers(upstream.lse.size())};
    expect(0, gradient_of(spec.shape, values_of(a), values_of(b), from));
    expect(1, gradient_of(spec.shape, values_of(b), values_of(a), from));
  }

  void restore() const {
    for (const part* each : {&a, &b, &upstream, &first_result, &second_result}) {
      each->out.restore();
      each->lse.restore();
    }
  }

  void check_both() const {
    require_ok(forward());
    verify_forward();
    restore();
    require_ok(backward());
    verify_backward();
  }
};

using in_float = merge_problem<target_32, float, float>;
using in_bf16 = merge_problem<target_64, bf16, bf16>;
using accumulating = merge_problem<target_32, float, f16>;

template <class Problem>
void check_drawn_calls() {
  const int calls = is_small_run() ? 15 : 80;
  for (int seed = 0; seed < calls; ++seed) {
    INFO("seed ", seed);
    random_source random(seed);
    const index_t size = (random.one_in(3) ? 1 : 8) * (1 + random.below(random.one_in(6) ? 150 : 33));
    const index_t heads = 1 + random.below(8);
    const fo::head_extents shape{1 + random.below(3), 1 + random.below(2 + 4000 / (heads * size + 50)), heads, size};
    Problem made({shape, static_cast<arrangement>(random.below(3)), static_cast<std::uint64_t>(seed),
                  random.one_in(3) ? 200.0 : 3.0});
    made.has_dlse = random.one_in(2);
    if (random.one_in(2)) made.out_to[0] = random.one_in(2) ? &made.a.out : &made.upstream.out;
    if (random.one_in(2)) made.out_to[1] = &made.b.out;
    const tensor* const inputs[] = {&made.a.lse, &made.b.lse, &made.upstream.lse};
    const index_t chosen = random.below(3);
    if (random.one_in(2)) made.lse_to[0] = inputs[chosen];
    if (random.one_in(2)) made.lse_to[1] = inputs[(chosen + 1) % 3];
    made.check_both();
  }
}

TEST_CASE("drawn shapes and layouts match the reference, in place or not") {
  SUBCASE("float") { check_drawn_calls<in_float>(); }
  SUBCASE("bf16") { check_drawn_calls<in_bf16>(); }
  SUBCASE("f16 into float") { check_drawn_calls<accumulating>(); }
}

TEST_CASE("the result may be written over the second part") {
  in_bf16 made(merge_spec{{2, 9, 4, 128}});
  made.out_to[0] = &made.b.out;
  made.lse_to[0] = &made.b.lse;
  require_ok(made.forward());
  made.verify_forward();
  made.a.expect_unchanged();
}

TEST_CASE("known answers") {
  in_float made(merge_spec{{1, 5, 1, 1}});
  made.a.out.assign({1, NAN, 7, NAN, 1});
  made.b.out.assign({5, 3, NAN, NAN, 3});
  made.a.lse.assign({0, -HUGE_VAL, 0.25, -HUGE_VAL, -0x1p127});
  made.b.lse.assign({std::log(3.0), -5, -HUGE_VAL, -HUGE_VAL, -0x1p127});
  require_ok(made.forward());
  made.first_result.out.expect({{4, 1e-6}, 3, 7, 0, 2});
  made.first_result.lse.expect({{std::log(4.0), 1e-6}, -5, 0.25, -HUGE_VAL, -0x1p127});
}

TEST_CASE("backward agrees with finite differences") {
  for (const index_t size : {8, 5}) {
    const in_float made({{2, 3, 2, size}, arrangement::dense, 1, 1, /*has_ignored=*/false});
    require_ok(made.backward());
    part_values parts[] = {in_float::values_of(made.a), in_float::values_of(made.b)};
    const auto objective = [&] {
      const part_expectation result = merged(made.spec.shape, parts[0], parts[1]);
      return weighted_sum(result.out, made.upstream.out.values()) +
             weighted_sum(result.lse, made.upstream.lse.values());
    };
    for (int i = 0; i < 2; ++i) {
      check_gradient(buffer<float>({1, made.a.out.size()}, made.out_to[i]->read()), parts[i].out, objective);
      check_gradient(*made.lse_to[i], parts[i].lse, objective);
    }
  }
}

TEST_CASE("a NaN in any input reaches the results that depend on it") {
  for (const double spread : {3, 500}) {  // with the second, most weights underflow
    in_bf16 made({{2, 9, 2, 24}, arrangement::dense, 1, spread, /*has_ignored=*/false});
    for (part* each : {&made.a, &made.b, &made.upstream}) {
      numbers out = each->out.values();
      numbers lse = each->lse.values();
      for (int i = 0; i < 4; ++i) {
        out[made.random.below(each->out.size())] = NAN;
        lse[made.random.below(each->lse.size())] = NAN;
      }
      each->out.assign(out);
      each->lse.assign(lse);
    }
    made.check_both();
  }
}

TEST_CASE("a row's bits depend on neither the run nor the batch") {
  const auto result = [](index_t batch) {
    in_float made(merge_spec{{batch, 1, 1, 200}});
    int seed = 0;
    for (part* each : {&made.a, &made.b, &made.upstream}) {
      each->out.assign(random_source(++seed).many_between(200, -1, 1));
      each->lse.assign({0.3 * seed});
    }
    require_ok(made.backward());
    return made.first_result.lse.read();
  };
  CHECK(result(50) == numbers(50, result(1)[0]));
}

TEST_CASE("offsets may pass 2^31") {
  for (int axis = 0; axis < 3; ++axis) {
    merge_spec spec{{3, 3, 3, axis == 1 ? 7 : 16}};
    spec.place = heads_placement::far_apart(axis);
    if_memory_allows([&] { in_bf16(spec).check_both(); });
  }
}

TEST_CASE("empty tensors are fine, and heads without channels still have a log-sum-exp") {
  for (const fo::head_extents shape : {fo::head_extents{0, 2, 2, 8}, {2, 0, 2, 8}, {2, 2, 0, 8}, {2, 2, 2, 0}})
    in_bf16(merge_spec{shape}).check_both();
}

TEST_CASE("bad arguments are refused") {
  const auto check = [](bool is_backward, const std::vector<std::string>& mentions,
                        const std::function<void(in_bf16&)>& spoil) {
    in_bf16 made(merge_spec{{2, 4, 4, 16}});
    spoil(made);
    check_invalid(is_backward ? made.backward() : made.forward(),
                  is_backward ? "merge_attention_backward" : "merge_attention", mentions);
    for (const part* each : {&made.a, &made.b, &made.upstream, &made.first_result, &made.second_result})
      each->expect_unchanged();
  };
  for (const bool is_backward : {false, true}) {
    check(is_backward, {"out_b is 2 x 4 x 4 x 8"}, [](in_bf16& made) { made.b.out.view.shape.size = 8; });
    check(is_backward, {"lse_a is 8 x 3"}, [](in_bf16& made) { made.a.lse.view.cols = 3; });
    check(is_backward, {"lse", "is 4 x 4"}, [](in_bf16& made) { made.first_result.lse.view.rows = 4; });
    check(is_backward, {"lse_b is null"}, [](in_bf16& made) { made.b.lse.view.data = nullptr; });
    check(is_backward, {"out_a", "null"}, [](in_bf16& made) { made.a.out.view.data = nullptr; });
    check(is_backward, {"out_b", "overlaps"},
          [](in_bf16& made) { made.first_result.out.view.data = made.b.out.view.data + 32; });
    check(is_backward, {"out_b", "same strides"}, [](in_bf16& made) {
      made.first_result.out.view = made.b.out.view;
      std::swap(made.first_result.out.view.strides.token, made.first_result.out.view.strides.head);
    });
    check(is_backward, {"lse_a", "overlaps"}, [](in_bf16& made) {
      made.first_result.lse.view = made.a.lse.view;
      ++made.first_result.lse.view.stride;
    });
    check(is_backward, {"out_a", "overlaps"},
          [](in_bf16& made) { made.first_result.lse.view.data = made.a.out.view.data; });
  }
  check(true, {"dlse is 8 x 5"}, [](in_bf16& made) { made.upstream.lse.view.cols = 5; });
  check(true, {"dout_b", "overlaps", "dout_a"}, [](in_bf16& made) { made.out_to[0] = made.out_to[1] = &made.a.out; });
  check(true, {"dlse_b", "overlaps", "dlse_a"}, [](in_bf16& made) { made.lse_to[0] = made.lse_to[1] = &made.a.lse; });
}

#if !defined(FUSEDOPS_HOST)

TEST_CASE("captured calls replay with the values that the device then holds") {
  in_bf16 made(merge_spec{{2, 50, 4, 64}});
  const gpu_stream stream;
  made.stream = stream.handle();
  const gpu_graph forward(stream, [&] { require_ok(made.forward()); });
  const gpu_graph backward(stream, [&] { require_ok(made.backward()); });
  CHECK((forward.has_only_kernels_and_fills() && backward.has_only_kernels_and_fills()));
  made.first_result.expect_unchanged();
  for (int replay = 0; replay < 3; ++replay) {
    made.draw();
    forward.replay();
    made.verify_forward();
    backward.replay();
    made.verify_backward();
  }
}

#endif

}  // namespace
}  // namespace fusedops_test
