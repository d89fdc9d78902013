// `amax`, and `update_delayed_scales`, which turns amaxes into multipliers.
#include <fusedops/ops/quantize/amax.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/quantize/update_delayed_scales.hpp>

#include "support/promises/execution.hpp"
#include "support/promises/shapes.hpp"
#include "support/quantized/drawn_values.hpp"
#include "support/quantized/quantized_tensor.hpp"

namespace fusedops_test {
namespace {

template <class T>
class amax_form : public problem {
 public:
  using problem::problem;

  void draw_inputs() override {
    x_.assign(draw_values(x_.type, {rows, cols}, random));
    if (accumulates_) result_.assign({random.one_in(2) ? 0 : random.between(0, 60)});
  }

  template <class Arch>
  fo::status call(const fo::basic_context<Arch>& ctx, environment& /*env*/) const {
    return fo::amax(ctx, x_.as_matrix<T>(), result_.data<float>(), {.accumulate = accumulates_});
  }

 private:
  void compare_outputs() const override {
    quantized_tensor::expect_stored(result_, {amax_of(x_.values(), accumulates_ ? static_cast<float>(result_[0]) : 0)});
  }

  operand& x_ = input("x", role::matrix, dtype_of<T>);
  operand& result_ = output("result", role::scalar, dtype::f32);
  bool accumulates_ = random.one_in(2);
};

struct delayed_state {
  numbers history;
  numbers multipliers;
};

delayed_state updated(const delayed_state& before, const numbers& largest,
                      const fo::update_delayed_scales_options& options) {
  const auto tensors = static_cast<index_t>(before.multipliers.size());
  const index_t length = static_cast<index_t>(before.history.size()) / tensors;
  delayed_state after = before;
  for (index_t t = 0; t < tensors; ++t) {
    const auto entry = [&](index_t row) { return before.history[row * tensors + t]; };
    if (options.skip_unused && entry(0) == 0) continue;
    double amax = entry(0);
    for (index_t row = 1; row < length; ++row) {
      if (options.amax == fo::amax_choice::largest) amax = std::fmax(amax, entry(row));
      after.history[row * tensors + t] = entry((row + 1) % length);
    }
    after.history[t] = 0;
    if (!std::isfinite(amax) || amax <= 0) continue;
    const float target = std::ldexp(static_cast<float>(largest[t]), -options.margin);
    after.multipliers[t] = reference::capped(target / static_cast<float>(amax));
  }
  return after;
}

numbers draw_history(index_t count, random_source& random) {
  const double specials[] = {0, 0, 0, NAN, HUGE_VAL, 1e-37, 0x1p-149, FLT_MAX};
  numbers history(count);
  for (double& amax : history) amax = random.one_in(3) ? specials[random.below(8)] : std::exp2(random.between(-30, 30));
  return history;
}

template <class T, class Arch>
void check_updates(fo::extents shape, random_source& random) {
  const index_t tensors = shape.cols;
  buffer<float> history(shape, {}, {random.below(4), tensors + random.below(3)});
  history.assign(draw_history(history.size(), random));
  const buffer<float> multipliers({1, tensors}, random.many_between(tensors, 0.5, 2), {random.below(4)});
  const bool is_mixed = random.one_in(2);
  const buffer<float> largest({1, tensors},
                              is_mixed ? numbers{448, 57344, 240} : numbers{table_of(format_of<T>).largest()});

  fo::update_delayed_scales_options options;
  options.margin = random.one_in(2) ? 0 : static_cast<int>(random.below(65));
  options.amax = random.one_in(2) ? fo::amax_choice::largest : fo::amax_choice::most_recent;
  options.skip_unused = random.one_in(2);
  if (is_mixed) options.largest_values = largest.vector();
  INFO(shape.rows, " x ", tensors, ", margin ", options.margin, ", skip_unused ", options.skip_unused);

  delayed_state state{history.values(), multipliers.values()};
  for (int step = 0; step < 2; ++step) {
    require_ok(
        fo::update_delayed_scales<T>(fo::basic_context<Arch>(), history.matrix(), multipliers.vector(), options));
    state = updated(state, largest.values(), options);
    history.expect(exactly(state.history));
    multipliers.expect(exactly(state.multipliers));
  }
  largest.expect_unchanged();
}

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<amax_form<bf16>>("amax", "bf16", targets<target_32>{})
      .add<amax_form<float>>("amax", "float", targets<target_64>{})
      .add<amax_form<f16>>("amax", "f16", targets<target_64>{});
}

TEST_CASE("amax finds a lone value, infinity or NaN at any corner") {
  const fo::extents shape{35, 523};
  for (const index_t place : {0, 522, 34 * 523, 35 * 523 - 1}) {
    for (const double lone : {-0x1p-133, -HUGE_VAL, static_cast<double>(NAN)}) {
      numbers values(shape.rows * shape.cols, std::isnan(lone) ? HUGE_VAL : -0.0);
      values[place] = lone;
      const buffer<bf16> x(shape, values);
      const buffer<float> result({1, 1});
      require_ok(fo::amax(fo::basic_context<target_32>(), x.matrix(), result.pointer()));
      quantized_tensor::expect_stored(result, {std::fabs(lone)});
    }
  }
}

TEST_CASE("an accumulated amax that is NaN stays NaN") {
  const buffer<bf16> x({2, 8}, {HUGE_VAL});
  const buffer<float> result({1, 1}, {NAN});
  require_ok(fo::amax(fo::basic_context<target_32>(), x.matrix(), result.pointer(), {.accumulate = true}));
  result.expect_near({NAN}, 0);
}

TEST_CASE("amax refuses bad arguments, and writes nothing") {
  const fo::basic_context<target_32> ctx;
  const buffer<bf16> x({2, 8}, {1});
  const buffer<float> result({1, 1});
  check_invalid(fo::amax(ctx, x.matrix(), nullptr), "amax", {"result", "null"});
  check_invalid(fo::amax(ctx, x.matrix(), reinterpret_cast<float*>(x.pointer())), "amax", {"overlaps"});
  check_invalid(fo::amax(ctx, fo::matrix(x.pointer(), -2, 8), result.pointer()), "amax", {"x", "-2"});
  check_invalid(fo::amax(ctx, fo::matrix<bf16>(nullptr, 2, 8), result.pointer()), "amax", {"x", "null"});
  x.expect_unchanged();
  result.expect_unchanged();
}

TEST_CASE("an update by hand: row 1 drops out, and an amax of zero or infinity keeps the multiplier") {
  const buffer<float> history({3, 3}, {2, 0, 1, /* row 1 */ 7, 0, HUGE_VAL, /* row 2 */ 4, 0, 3});
  const buffer<float> multipliers({1, 3}, {1, 5, 6});
  const fo::basic_context<target_32> ctx;
  require_ok(fo::update_delayed_scales<fo::e4m3>(ctx, history.matrix(), multipliers.vector(), {.margin = 1}));
  history.expect_near({0, 0, 0, 4, 0, 3, 2, 0, 1}, 0);
  multipliers.expect_near({32, 5, 6}, 0);
}

TEST_CASE("updates of random histories, under every option") {
  random_source random(9);
  for (const index_t length : {1, 2, 3, 16, 33, 257, 1024, 1500}) {
    for (const index_t tensors : {1, 3, 33, 300}) {
      if (length * tensors > (on_gpu && !is_small_run() ? 500000 : 10000)) continue;
      check_updates<fo::e4m3, target_32>({length, tensors}, random);
      check_updates<fo::e5m2_fnuz, target_64>({length, tensors}, random);
    }
  }
}

TEST_CASE("an update of no tensors does nothing, and one with bad arguments writes nothing") {
  const buffer<float> history({4, 6}, {1});
  const buffer<float> multipliers({1, 6}, {1});
  const buffer<float> largest({1, 5}, {448});
  const auto update = [&](fo::matrix_view<float> h, fo::vector_view<float> m,
                          fo::update_delayed_scales_options options = {}) {
    return fo::update_delayed_scales<fo::e4m3>(fo::basic_context<target_32>(), h, m, options);
  };
  const char* const op = "update_delayed_scales";
  float* const null = nullptr;
  require_ok(update(fo::matrix(null, 4, 0), fo::vector(null, 0)));
  check_invalid(update(fo::matrix(null, 4, 6), multipliers.vector()), op, {"history", "null"});
  check_invalid(update(fo::matrix(history.pointer(), 0, 6), multipliers.vector()), op, {"history"});
  check_invalid(update(history.matrix(), fo::vector(multipliers.pointer(), 5)), op, {"multipliers", "5", "6"});
  check_invalid(update(history.matrix(), fo::vector(history.pointer(), 6)), op, {"overlaps"});
  check_invalid(update(history.matrix(), multipliers.vector(), {.margin = -1}), op, {"margin", "-1"});
  check_invalid(update(history.matrix(), multipliers.vector(), {.margin = 65}), op, {"margin", "65"});
  fo::update_delayed_scales_options mixed;
  mixed.largest_values = largest.vector();
  check_invalid(update(history.matrix(), multipliers.vector(), mixed), op, {"largest_values", "5", "6"});
  history.expect_unchanged();
  multipliers.expect_unchanged();
}

TEST_CASE("the first read alone gives the amax after the rotation, with which nothing clips") {
  const numbers signs = {1, 1, 1, -1, 1, -1, -1, -1, -1, -1, -1, 1, -1, 1, -1, -1};
  const buffer<float> x({1, 16}, signs);
  const buffer<float> y({1, 16});
  const buffer<std::uint8_t> codes({1, 8});
  const buffer<std::uint8_t> scales({1, 1});
  const buffer<float> amax({1, 1});
  const fo::context ctx;
  const auto q = fo::quantized<fo::nvfp4_scaled<>>(fo::matrix(reinterpret_cast<fo::e2m1*>(codes.pointer()), 1, 16),
                                                   fo::vector(reinterpret_cast<fo::e4m3*>(scales.pointer()), 1),
                                                   {amax.pointer(), /*hadamard=*/true});
  require_ok(fo::amax(ctx, x.matrix(), q));
  amax.expect_near({4}, 0);
  codes.expect_unchanged();
  scales.expect_unchanged();

  require_ok(fo::quantize(ctx, x.matrix(), fo::with_known_amax(q, amax.pointer())));
  const fo::quantized_view<const fo::e2m1, fo::nvfp4_scaled<>> read_only = q;
  require_ok(fo::dequantize(ctx, read_only, y.matrix()));
  y.expect_near(signs, 1e-6);
}

TEST_CASE("a tensor with no place for its amax, and one that was resized, are refused") {
  const buffer<float> x({4, 16}, {1});
  const buffer<std::uint8_t> codes({4, 16});
  const buffer<float> scales({1, 2});
  const fo::context ctx;
  const auto data = fo::matrix(reinterpret_cast<fo::e4m3*>(codes.pointer()), 4, 16);
  check_invalid(fo::amax(ctx, x.matrix(), fo::quantized<fo::tensor_scaled>(data, fo::vector(scales.pointer(), 1))),
                "amax", {"amax option is null"});

  auto resized = fo::quantized<fo::block_scaled<1, 128>>(fo::matrix(data.data, 2, 16), scales.vector());
  resized.data = data;
  check_invalid(fo::quantize(ctx, x.matrix(), resized), "quantize", {"q is now 4 x 16", "call quantized again"});
  codes.expect_unchanged();
  scales.expect_unchanged();
}

}  // namespace fusedops_test
