// softmax and log_softmax.
#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "reference.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_arguments.hpp"
#include "support/user_kernel.hpp"

namespace fusedops_test {
namespace {

constexpr result_kind plain = result_kind::probabilities;
constexpr result_kind logs = result_kind::logarithms;

/// Flags, which add up.
enum feature : std::uint8_t { matrix_mask = 1, heads_mask = 2, with_dropout = 4 };

struct forward_types {
  result_kind kind;
  unsigned features;
  dtype x, mask, y;
};

class forward_problem : public problem {
 public:
  forward_problem(const problem_spec& spec, const forward_types& types)
      : problem(spec),
        kind(types.kind),
        options(draw_options(spec, random)),
        mask_shape(draw_mask_shape(types.features)),
        x(input("x", role::matrix, types.x)),
        mask(input("mask", role::table, types.mask, {mask_shape.batch * mask_shape.heads * mask_shape.tokens, cols},
                   (types.features & (matrix_mask | heads_mask)) != 0)),
        y(output_or("y", types.y, {&x})),
        dropped(output("dropped", role::matrix, types.y, (types.features & with_dropout) != 0)) {}

  void draw_inputs() override {
    numbers scores = random.many_between(x.size(), -6, 6);
    for (index_t row = 0; row < rows; ++row) {
      const double offset = random.one_in(3) ? random.between(-200, 200) : 0;
      for (index_t col = 0; col < cols; ++col) scores[row * cols + col] += offset;
    }
    if (use() == usage::mixed) {
      for (double& score : scores) score = random.one_in(50) ? -HUGE_VAL : score;
    }
    x.assign(poisoned_outside_window(scores, {rows, cols}, options));
    draw_mask();
    dropout.draw(random);
  }

 protected:
  const result_kind kind;
  const fo::softmax_options options;
  const fo::head_extents mask_shape;  ///< stored as [batch, heads, queries, cols]
  operand &x, &mask, &y, &dropped;
  drawn_dropout dropout{use(), random};

  [[nodiscard]] index_t queries() const { return options.queries == 0 ? rows : options.queries; }

  void compare_outputs() const override {
    expectation z(x.size());
    for (index_t i = 0; i < x.size(); ++i) z[i] = x[i] * options.scale;
    for (index_t row = 0; row < rows && mask.exists(); ++row) {
      const index_t first_entry = mask_row(row) * cols;
      for (index_t col = 0; col < cols; ++col) {
        bounded& score = z[row * cols + col];
        const double entry = mask[first_entry + col];
        score = is_floating(mask.type) ? score + entry : (entry != 0 ? -HUGE_VAL : score);
      }
    }
    expectation expected = softmax_reference(kind, z, {rows, cols}, options);
    y.expect(expected);
    if (!dropped.exists()) return;
    const expectation factors = dropout.factors({rows, cols});
    for (index_t i = 0; i < x.size(); ++i) expected[i] = times_factor(expected[i], factors[i]);
    dropped.expect(expected);
  }

 private:
  fo::head_extents draw_mask_shape(unsigned features) {
    if (use() == usage::separate_rows || rows == 0) return {1, 1, 1, cols};
    const auto all_or_one = [&](index_t all) { return use() == usage::mixed && random.one_in(3) ? 1 : all; };
    if ((features & heads_mask) == 0) return {1, all_or_one(queries()), 1, cols};
    return {all_or_one(rows / queries() / options.heads), all_or_one(queries()), all_or_one(options.heads), cols};
  }

  [[nodiscard]] index_t mask_row(index_t row) const {
    const index_t sample = row / queries() / options.heads % mask_shape.batch;
    const index_t head = row / queries() % options.heads % mask_shape.heads;
    return (sample * mask_shape.heads + head) * mask_shape.tokens + row % queries() % mask_shape.tokens;
  }

  /// In mixed problems, some rows hide everything.
  void draw_mask() {
    numbers entries;
    for (index_t row = 0; row < mask.rows; ++row) {
      const index_t odds = use() == usage::mixed && random.one_in(5) ? 1 : 4;
      for (index_t col = 0; col < cols; ++col) {
        const bool hides = use() != usage::separate_rows && random.one_in(odds);
        if (is_floating(mask.type)) {
          entries.push_back(hides ? -HUGE_VAL : random.between(-3, 3));
        } else {
          entries.push_back(hides ? 1 << random.below(8) : 0);
        }
      }
    }
    mask.assign(entries);
  }
};

template <result_kind Kind, class X, unsigned Features = 0, class Mask = X, class Y = X, class Passing = as_views<>>
struct forward : forward_problem {
  explicit forward(const problem_spec& spec)
      : forward_problem(spec, {Kind, Features, dtype_of<X>, dtype_of<Mask>, dtype_of<Y>}) {}

  [[nodiscard]] auto source() const {
    const auto scores = Passing::template in<X>(x);
    if constexpr ((Features & heads_mask) != 0) {
      const index_t head = mask_shape.tokens * mask.view.stride;
      return fo::masked(scores,
                        fo::heads(mask.data<Mask>(), mask_shape, {mask_shape.heads * head, mask.view.stride, head}));
    } else if constexpr ((Features & matrix_mask) != 0) {
      return fo::masked(scores, mask.as_matrix<Mask>());
    } else {
      return scores;
    }
  }

  [[nodiscard]] auto target() const {
    if constexpr ((Features & with_dropout) != 0) {
      return fo::both(y.as_matrix<Y>(), fo::dropped(dropped.as_matrix<Y>(), dropout.options()));
    } else {
      return Passing::template out<Y>(y);
    }
  }

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    if constexpr (Kind == logs) {
      return fo::log_softmax<typename Passing::width>(ctx, source(), target(), options);
    } else {
      return fo::softmax<typename Passing::width>(ctx, source(), target(), options);
    }
  }
};

template <result_kind Kind, class Source, class Target>
struct row_op {
  Source x;
  Target y;
  fo::softmax_options options;

  FUSEDOPS_DEVICE void operator()(fo::device::team team, index_t row) const {
    if constexpr (Kind == logs) {
      fo::device::log_softmax(team, row, x, y, options);
    } else {
      fo::device::softmax(team, row, x, y, options);
    }
  }
};

template <result_kind Kind, class X, unsigned Features, class Mask = X>
struct in_kernel : forward<Kind, X, Features, Mask> {
  using forward<Kind, X, Features, Mask>::forward;

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    using op = row_op<Kind, decltype(this->source()), decltype(this->target())>;
    return launch_per_row(ctx, {this->rows, this->cols}, op{this->source(), this->target(), this->options});
  }
};

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<forward<plain, bf16>>("softmax", "bf16", lanes_32{})
      .add<forward<plain, f16, matrix_mask, float>>("softmax", "f16 with a float mask", lanes_64{})
      .add<forward<plain, bf16, heads_mask | with_dropout, std::uint8_t>>("softmax", "bf16, masked, dropout",
                                                                          lanes_32{})
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      .add<forward<plain, float, heads_mask, bf16>>("softmax", "float with a bf16 mask", lanes_32{})
#endif
      .add<forward<logs, float, matrix_mask, std::uint8_t>>("log_softmax", "float, masked", lanes_64{});
}

TEST_CASE("fixed_width") {
  check_fixed_width(
      variant_list().add<forward<logs, bf16, 0, bf16, float, at_fixed_width<4096>>>("log_softmax", "bf16", lanes_32{}),
      4096);
  check_fixed_width(variant_list().add<forward<logs, f16, heads_mask, f16, f16, at_fixed_width<77>>>("log_softmax",
                                                                                                     "f16", lanes_32{}),
                    77);
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("a user's own input and output") {
  check_widths(
      variant_list().add<forward<plain, f16, 0, f16, bf16, as_user_types>>("softmax", "user types", lanes_32{}),
      {1, 40, 1001, 8192, 40000});
}
#endif

TEST_CASE("inside a user's kernel") {
  check_widths(variant_list()
                   .add<in_kernel<plain, bf16, heads_mask | with_dropout>>("device::softmax", "bf16", lanes_32{})
                   .add<in_kernel<logs, float, 0>>("device::log_softmax", "float", lanes_64{}),
               {1, 33, 256, 1000, 1024, 4099});
}

TEST_CASE("masks broadcast over any of samples, heads and queries") {
  const variant tested = variants_under_test()[2];
  for (std::uint64_t seed = 0; seed < (is_small_run() ? 10 : 60); ++seed) {
    tested.check({seed % 2 == 0 ? 24 : 60, seed % 3 == 0 ? 13 : 16, usage::mixed, arrangement::padded, seed});
  }
}

namespace {

const fo::basic_context<target_32>& ctx_32() {
  static const fo::basic_context<target_32> ctx;
  return ctx;
}

/// The softmax of zeros, which says what the window shows.
void check_window(fo::extents shape, const fo::softmax_options& options, const numbers& expected) {
  const buffer<bf16> x(shape, {0});
  require_ok(fo::softmax(ctx_32(), x.matrix(), x.matrix(), options));
  x.expect_near(expected, approximation);
}

}  // namespace

TEST_CASE("windows, spelled out") {
  constexpr double third = 1.0 / 3;
  check_window({4, 3}, {1, fo::causal, 2}, {1, 0, 0, 0.5, 0.5, 0});
  check_window({4, 3}, {1, fo::causal_bottom_right, 2}, {0.5, 0.5, 0, third, third, third});
  check_window({3, 2}, {1, fo::causal}, {1, 0, 0.5, 0.5, 0.5, 0.5});
  check_window({3, 2}, {1, fo::causal_bottom_right}, {0, 0, 1, 0, 0.5, 0.5});
  check_window({3, 3}, {1, {1, 0}}, {1, 0, 0, 0.5, 0.5, 0, 0, 0.5, 0.5});
  check_window({2, 2}, {1, {INT64_MAX, INT64_MAX}}, {0.5});
}

TEST_CASE("square causal matrices, whose edge passes through every lane") {
  for (const index_t size : {136, 131, 520}) {
    if (size > 200 && is_small_run()) continue;
    const fo::extents shape{size, size};
    random_source random(size);
    const fo::softmax_options options{0.5F, fo::causal};
    const buffer<bf16> x(shape, poisoned_outside_window(random.many_between(size * size, -4, 4), shape, options));
    require_ok(fo::softmax(ctx_32(), x.matrix(), x.matrix(), options));
    expectation z = exactly(x.values());
    for (bounded& score : z) score.value *= 0.5;
    x.expect(softmax_reference(plain, z, shape, options));
  }
}

TEST_CASE("rows of zeros add up to 1, at both wave sizes") {
  for (const index_t cols : {33, 65, 2048, 131072}) {
    const double share = 1 / static_cast<double>(cols);
    const buffer<bf16> x({2, cols}, {0});
    require_ok(fo::softmax(ctx_32(), x.matrix(), x.matrix()));
    x.expect_near({share}, approximation * share);
    const buffer<f16> half({2, cols}, {0});
    const buffer<float> mask({1, cols}, {0});
    require_ok(fo::softmax(fo::basic_context<target_64>(), fo::masked(half.matrix(), mask.matrix()), half.matrix()));
    half.expect_near({share}, approximation * share);
  }
}

TEST_CASE("infinities and the ends of the range") {
  struct known {
    double fill, last, others, result;
  };
  constexpr double largest = 0x1.FEp127;
  for (const index_t cols : {8, 11, 65544}) {
    for (const known& each : {known{-HUGE_VAL, 0, 0, 1},
                              {-HUGE_VAL, -HUGE_VAL, 0, 0},
                              {-HUGE_VAL, -largest, 0, 1},
                              {-40000, -30000, 0, 1},
                              {-largest, largest, 0, 1},
                              {0, HUGE_VAL, NAN, NAN},
                              {-HUGE_VAL, NAN, NAN, NAN}}) {
      INFO(cols, " columns of ", each.fill, ", but for a last one of ", each.last);
      const auto row_of = [&](double fill, double last) {
        numbers row(cols, fill);
        row.back() = last;
        return row;
      };
      const buffer<bf16> x({1, cols}, row_of(each.fill, each.last));
      require_ok(fo::softmax(ctx_32(), x.matrix(), x.matrix(), {3}));
      x.expect_near(row_of(each.others, each.result), each.result == 1 ? FLT_MIN : 0);
    }
  }
}

TEST_CASE("a NaN spoils its row within the window, and leaves zeros outside") {
  for (const index_t cols : {24, 27, 2048}) {
    const buffer<bf16> x({1, cols}, {0, NAN});
    require_ok(fo::softmax(ctx_32(), x.matrix(), x.matrix(), {1, {0, 9, fo::diagonal::top_left}}));
    numbers expected(10, NAN);
    expected.resize(cols, 0);
    x.expect_near(expected, 0);
  }
}

TEST_CASE("a mask of the lowest float is a number: if a row has nothing else, it is uniform") {
  const buffer<f16> x({2, 8}, {1});
  numbers entries(16, -FLT_MAX);
  entries[15] = 0;
  const buffer<float> mask({2, 8}, entries);
  require_ok(fo::softmax(fo::basic_context<target_64>(), fo::masked(x.matrix(), mask.matrix()), x.matrix()));
  numbers expected(8, 0.125);
  expected.resize(15, 0);
  expected.push_back(1);
  x.expect_near(expected, 0);
}

TEST_CASE("a mask of bool hides NaN too, and a row that is all hidden has logarithms of -inf") {
  const buffer<float> x({2, 2}, {NAN, 5, NAN, 5});
  const buffer<std::uint8_t> bytes({2, 2}, {1, 0, 1, 1});
  const auto mask = fo::matrix(reinterpret_cast<const bool*>(bytes.pointer()), 2, 2);
  require_ok(fo::log_softmax(fo::basic_context<target_64>(), fo::masked(x.matrix(), mask), x.matrix()));
  x.expect_near({-HUGE_VAL, 0, -HUGE_VAL, -HUGE_VAL}, 2 * approximation);
}

TEST_CASE("bad options and masks are refused") {
  const buffer<f16> x({12, 8}, {1});
  const buffer<float> mask({12, 8}, {0});
  const auto check_refused = [&](const fo::softmax_options& options, const fo::head_extents& shape,
                                 const std::vector<std::string>& mentions) {
    const auto source = fo::masked(x.matrix(), fo::heads(mask.pointer(), shape));
    check_invalid(fo::softmax(fo::basic_context<target_64>(), source, x.matrix(), options), "softmax", mentions);
  };
  const fo::head_extents fitting{1, 1, 1, 8};
  for (const float scale : {0.0F, -1.0F, NAN, HUGE_VALF}) check_refused({scale}, fitting, {text("scale is %g", scale)});
  check_refused({1, {-2, 0}}, fitting, {"window", "-2"});
  check_refused({1, {0, INT64_MIN}}, fitting, {"window"});
  check_refused({1, {}, -3}, fitting, {"queries is -3"});
  check_refused({1, {}, 5}, fitting, {"12 rows", "5 queries"});
  check_refused({1, fo::causal_bottom_right, INT64_MAX, INT64_MAX}, fitting, {"12 rows"});
  check_refused({1, {}, 4, 2}, fitting, {"12 rows", "2 heads"});
  check_refused({1, {}, 4, 0}, fitting, {"0 heads"});
  for (const fo::head_extents shape : {fo::head_extents{3, 2, 3, 8}, {2, 3, 1, 8}, {2, 1, 2, 8}, {2, 2, 3, 7}}) {
    check_refused({1, {}, 2, 3}, shape, {"mask", "2 samples x 2 queries x 3 heads x 8 columns"});
  }
  const auto too_wide = fo::matrix(static_cast<bf16*>(nullptr), 0, (index_t{1} << 30) + 1);
  check_invalid(fo::softmax(ctx_32(), too_wide, too_wide), "softmax", {"1073741825", "limit"});
  x.expect_unchanged();
}

}  // namespace fusedops_test
