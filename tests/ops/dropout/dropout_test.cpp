// dropout, dropout_backward, bias_dropout_residual, and the same inside a norm.
#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>

#include "reference.hpp"
#include "support/finite_differences.hpp"
#include "support/fused_outputs.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {
namespace {

enum class form : std::uint8_t { forward, backward, with_bias_grad, residual };

struct dropout_types {
  form kind;
  dtype x, other, y;  ///< `other` is that of the bias, its gradient and the residual
};

class dropout_problem : public problem {
 public:
  dropout_problem(const problem_spec& spec, const dropout_types& types)
      : problem(spec),
        is_backward(types.kind == form::backward || types.kind == form::with_bias_grad),
        x(input(is_backward ? "dy" : "x", role::matrix, types.x)),
        bias(input("bias", role::per_column, types.other, types.kind == form::residual && takes_optional())),
        residual(input("residual", role::matrix, types.other, types.kind == form::residual)),
        y(output_or(is_backward ? "dx" : "y", types.y, {&x, &residual})),
        dbias(output("dbias", role::per_column, types.other, types.kind == form::with_bias_grad)) {}

  void draw_inputs() override {
    for (operand* each : {&x, &bias, &residual}) draw(*each, -4, 4);
    mask.draw(random);
  }

 protected:
  const bool is_backward;
  operand &x, &bias, &residual, &y, &dbias;
  drawn_dropout mask{use(), random};

  [[nodiscard]] expectation reference() const {
    expectation expected = mask.factors({rows, cols});
    for (index_t i = 0; i < x.size(); ++i) {
      expected[i] = times_factor(bias.exists() ? bounded(x[i]) + bias[i % cols] : x[i], expected[i]);
      if (residual.exists()) expected[i] = expected[i] + residual[i];
    }
    return expected;
  }

  void compare_outputs() const override {
    const expectation expected = reference();
    y.expect(expected);
    if (dbias.exists()) dbias.expect(column_sums(expected, cols, {}));
  }
};

template <form Kind, class X, class Other = X, class Y = X, class Passing = as_views<>>
struct dropping : dropout_problem {
  explicit dropping(const problem_spec& spec)
      : dropout_problem(spec, {Kind, dtype_of<X>, dtype_of<Other>, dtype_of<Y>}) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    return call_into(ctx, env, Passing::template out<Y>(y));
  }

  template <class Context, class Output>
  fo::status call_into(Context& ctx, [[maybe_unused]] environment& env, const Output& target) const {
    using width = typename Passing::width;
    const auto source = Passing::template in<X>(x);
    if constexpr (Kind == form::forward) {
      return fo::dropout<width>(ctx, source, target, mask.options());
    } else if constexpr (Kind == form::backward) {
      return fo::dropout_backward<width>(ctx, source, target, mask.options());
    } else if constexpr (Kind == form::with_bias_grad) {
      const auto both = fo::with_bias_grad(target, dbias.as_vector<Other>());
      env.lend_workspace(ctx, fo::dropout_backward_workspace_bytes(ctx, source, both, mask.options()));
      return fo::dropout_backward<width>(ctx, source, both, mask.options());
    } else {
      return fo::bias_dropout_residual<width>(ctx, source, bias.as_vector<Other>(), residual.as_matrix<Other>(), target,
                                              mask.options());
    }
  }
};

template <form Kind, class Output>
class quantizing : public dropping<Kind, bf16, bf16, float> {
 public:
  explicit quantizing(const problem_spec& spec)
      : quantizing::dropping(spec), codes_(this->y.name, Output::plan(), {spec.rows, spec.cols}, spec, this->random) {
    this->adopt(codes_.operands());
  }

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    return this->call_into(ctx, env, Output::argument(this->y, codes_));
  }

 private:
  void compare_outputs() const override { codes_.expect(this->y, this->reference()); }

  fused_output codes_;
};

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<dropping<form::forward, bf16>>("dropout", "bf16", lanes_32{})
      .add<dropping<form::backward, float>>("dropout_backward", "float", lanes_64{})
      .add<dropping<form::residual, f16>>("bias_dropout_residual", "f16", lanes_64{});
}

TEST_CASE("other dtypes, and a user's own input and output") {
  check_widths(variant_list()
                   .add<dropping<form::residual, bf16, float, float>>("bias_dropout_residual", "mixed", lanes_32{})
                   .add<dropping<form::forward, f16, f16, bf16, as_user_types>>("dropout", "user types", lanes_64{}),
               {1, 12, 40, 1001, 4096});
}

TEST_CASE("fixed_width") {
  check_fixed_width(
      variant_list().add<dropping<form::forward, f16, f16, f16, at_fixed_width<256>>>("dropout", "f16", lanes_32{}),
      256);
}

TEST_CASE("the bias gradient") {
  const variant_list variants =
      variant_list().add<dropping<form::with_bias_grad, bf16, float>>("dropout_backward", "bf16", lanes_32{});
  check_widths(variants, {7, 136, 1001});
  variants[0].check({0, 40});
  variants[0].with({300, 264, usage::in_place}, check_same_bits);
  variants[0].with({5, 40}, check_short_workspace);
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("quantized outputs") {
  using in_strips = into<float, codes<fo::e4m3, fo::block_scaled<1, 128>>>;
  using in_rows = into<float, codes<fo::e5m2, fo::row_scaled>>;
  check_widths(variant_list()
                   .add<quantizing<form::residual, in_strips>>("bias_dropout_residual", "1x128", lanes_32{})
                   .add<quantizing<form::backward, in_rows>>("dropout_backward", "rows", lanes_64{}),
               {24, 264, 1001, 12296});
}
#endif

TEST_CASE("inside a norm, the sum and the result are those of the two calls") {
  random_source random(3);
  for (const index_t cols : {5, 768, 1001, 40000}) {
    INFO("columns: ", cols);
    const fo::extents shape{3 + 2000 / cols, cols};
    const auto drawn = [&](index_t rows) { return random.many_between(rows * cols, -2, 2); };
    const buffer<bf16> x(shape, drawn(shape.rows));
    const buffer<bf16> bias({1, cols}, drawn(1));
    const buffer<bf16> residual(shape, drawn(shape.rows));
    const buffer<bf16> sum(shape);
    const buffer<bf16> y(shape);
    drawn_dropout mask(usage::plain, random);
    mask.draw(random);
    const fo::context ctx;
    require_ok(
        fo::bias_dropout_residual(ctx, x.matrix(), bias.vector(), residual.matrix(), sum.matrix(), mask.options()));
    const auto branch = fo::dropped(x.matrix(), bias.vector(), mask.options());
    require_ok(fo::rms_norm(ctx, fo::add_residual(branch, residual.matrix(), residual.matrix()), fo::none, y.matrix()));
    residual.expect(exactly(sum.read()));
    require_ok(fo::rms_norm(ctx, sum.matrix(), fo::none, sum.matrix()));
    y.expect(exactly(sum.read()));
    check_invalid(fo::rms_norm(ctx, fo::add_residual(fo::dropped(x.matrix(), fo::none, {2}), y.matrix(), y.matrix()),
                               fo::none, x.matrix()),
                  "rms_norm", {"probability is 2"});
    x.expect_unchanged();
  }
}

TEST_CASE("as an output, it gets the dropout of a norm's gradient") {
  random_source random(6);
  const fo::extents shape{70, 264};
  const buffer<float> dy(shape, random.many_between(shape.rows * shape.cols, -1, 1));
  const buffer<float> x(shape, random.many_between(shape.rows * shape.cols, -1, 1));
  const buffer<float> rstd({1, shape.rows}, {2});
  const buffer<float> dx(shape);
  const buffer<bf16> dbranch(shape);
  require_ok(fo::rms_norm_backward<fo::fixed_width<264>>(
      fo::context(), dy.matrix(), x.matrix(), fo::none, rstd.vector(),
      fo::both(dx.matrix(), fo::dropped(dbranch.matrix(), {0.25F, {8, 9}})), fo::none));
  const numbers undropped = dx.read();
  CHECK(std::all_of(undropped.begin(), undropped.end(), [](double value) { return std::isfinite(value); }));
  expectation expected = dropout_factors(shape, 0.25F, {8, 9});
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = times_factor(undropped[i], expected[i]);
  }
  dbranch.expect(expected);
}

TEST_CASE("backward agrees with finite differences") {
  random_source random(4);
  const fo::extents shape{4, 11};
  const buffer<float> dy(shape, random.many_between(44, -1, 1));
  const buffer<float> dx(shape);
  require_ok(fo::dropout_backward(fo::context(), dy.matrix(), dx.matrix(), {0.3F, {5, 6}}));
  numbers x = random.many_between(44, -1, 1);
  check_gradient(dx, x, [&] {
    expectation y = dropout_factors(shape, 0.3F, {5, 6});
    for (std::size_t i = 0; i < y.size(); ++i) y[i] = y[i] * x[i];
    return weighted_sum(y, dy.values());
  });
}

TEST_CASE("probability 0 copies, 1 gives zeros, and what is not finite is never hidden") {
  const buffer<bf16> x({3, 40}, {3, -0.5, NAN, HUGE_VAL});
  const buffer<bf16> y({3, 40});
  require_ok(fo::dropout(fo::context(), x.matrix(), y.matrix(), {0}));
  y.expect(exactly(x.values()));
  for (const float probability : {1.0F, 0.999999F}) {
    require_ok(fo::dropout(fo::context(), x.matrix(), y.matrix(), {probability}));
    y.expect_near({0, 0, NAN, NAN}, 0);
  }
}

TEST_CASE("a probability outside [0, 1] is refused, and so is a key under an output") {
  const buffer<bf16> x({2, 8}, {1});
  for (const float probability : {-0.25F, 1.5F, NAN, HUGE_VALF}) {
    check_invalid(fo::dropout(fo::context(), x.matrix(), x.matrix(), {probability}), "dropout",
                  {text("probability is %g", probability)});
  }
  const fo::random_key key{0, 0, reinterpret_cast<const std::uint64_t*>(x.pointer())};
  check_invalid(fo::dropout(fo::context(), x.matrix(), x.matrix(), {0.5F, key}), "dropout", {"key", "overlaps"});
  x.expect_unchanged();
}

namespace {

/// The share of places in which two lists agree.
double agreement(const numbers& a, const numbers& b) {
  double same = 0;
  for (std::size_t i = 0; i < a.size(); ++i) same += a[i] == b[i] ? 1 : 0;
  return same / static_cast<double>(a.size());
}

}  // namespace

TEST_CASE("the rate is the probability, and another seed or offset gives an independent mask") {
  const buffer<bf16> x({64, 1024}, {1});
  const buffer<bf16> y({64, 1024});
  const auto mask_of = [&](const fo::random_key& key) {
    require_ok(fo::dropout(fo::context(), x.matrix(), y.matrix(), {0.25F, key}));
    return y.read();
  };
  constexpr double five_deviations = 5 * 0.5 / 256;
  const numbers first = mask_of({1, 0});
  CHECK(std::fabs(agreement(first, numbers(first.size())) - 0.25) < five_deviations);
  for (const fo::random_key key : {fo::random_key{2, 0}, {1, 1}, {1, std::uint64_t{1} << 32}}) {
    CHECK(std::fabs(agreement(first, mask_of(key)) - 0.625) < five_deviations);
  }
}

namespace {

/// Writes the mask of eight elements at each of some places, which no test has the memory to reach.
struct far_masks {
  static constexpr int max_threads = 64;
  fo::matrix_view<const index_t> places;
  fo::dropout_options options;
  float* factors;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int thread = fo::device::thread_index();
    const fo::detail::pack_site<8, true> at{
        places.data[2 * block], places.data[2 * block + 1] + 8 * index_t{thread}, 8, {}, {}, {}};
    const fo::floats<8> own = fo::detail::dropout_mask(options).factors(at);
    for (int i = 0; i < 8; ++i) factors[(block * max_threads + thread) * 8 + i] = own[i];
  }
};

}  // namespace

TEST_CASE("masks do not repeat after 2^32 rows or 2^35 columns") {
  const buffer<index_t> places({3, 2}, {0, 0, 0x1p32, 0, 0, 0x1p35});
  const buffer<float> factors({3, 512});
  require_ok(fo::launch(fo::context(), "far_masks", {3, 64}, far_masks{places.matrix(), {0.5F}, factors.pointer()}));
  const numbers all = factors.read();
  for (const int other : {512, 1024}) {
    const numbers far(all.begin() + other, all.begin() + other + 512);
    CHECK(std::fabs(agreement(far, all) - 0.5) < 5 * 0.5 / std::sqrt(512));
  }
}

#if !defined(FUSEDOPS_HOST)
TEST_CASE("each replay of a graph draws the mask of the offset that the device then holds") {
  const fo::extents shape{4, 100};
  const buffer<float> x(shape, {1});
  const buffer<float> y(shape);
  buffer<std::uint64_t> key({1, 2}, {0});
  const gpu_stream stream;
  const gpu_graph graph(stream, [&] {
    require_ok(fo::dropout(fo::context(stream.handle()), x.matrix(), y.matrix(), {0.5F, {7, 0, key.pointer()}}));
  });
  numbers earlier;
  for (std::uint64_t step = 0; step < 3; ++step) {
    key.assign({0, static_cast<double>(step)});
    graph.replay();
    y.expect(dropout_factors(shape, 0.5F, {7, step}));
    CHECK((std::exchange(earlier, y.read()) != y.read()));
  }
}
#endif

}  // namespace fusedops_test
