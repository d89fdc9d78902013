// `dequantize` of every scaling mode, bit for bit.
#include <fusedops/ops/quantize/dequantize.hpp>

#include "support/quantized/drawn_values.hpp"
#include "support/quantized/quantized_tensor.hpp"
#include "support/targets.hpp"

namespace fusedops_test {
namespace {

struct dequantizer {
  recipe defaults;
  dtype output;
  fo::status (*call)(const environment&, const quantized_tensor& q, const tensor& y);

  void check(const quantized_tensor& q, const placement& place = {}) const {
    INFO(q.how.description(), ", ", q.shape.rows, " x ", q.shape.cols);
    const tensor y("y", output, q.shape, place);
    require_ok(call(environment(), q, y));
    numbers expected = reference::dequantize(q.how, q.shape, q.read());
    for (double& value : expected) value = round_to(output, value);
    y.expect(exactly(expected));
    q.expect_unchanged();
  }

  /// The seed of `spec` decides the layout, the options and the values.
  void check(const problem_spec& spec) const {
    INFO(spec.description());
    random_source random(spec.seed);
    const fo::extents shape{spec.rows, spec.cols};
    const recipe how = with_random_options(defaults, random);
    quantized_tensor q("q", how, shape, place_quantized(spec, "q", how, shape, random));
    numbers values = draw_values(dtype::f32, shape, random);
    for (double& value : values) value = round_to(dtype::f32, value);
    q.assign(q.expected(values));
    // Only writing needs the multiplier.
    q.multiplier.view = {};
    check(q, spec.place("y", spec.cols, random));
  }
};

template <class T, class Mode, class Output, class Arch>
dequantizer dequantizer_of() {
  return {recipe_of<std::remove_const_t<T>, Mode>(), dtype_of<Output>,
          [](const environment& env, const quantized_tensor& q, const tensor& y) {
            return fo::dequantize(env.context<Arch>(), q.view<T, Mode>(), y.as_matrix<Output>());
          }};
}

dequantizer mxfp8() { return dequantizer_of<fo::e4m3, fo::mx_scaled<>, float, target_32>(); }

std::vector<dequantizer> dequantizers() {
  return {dequantizer_of<fo::e4m3, fo::delayed_scaled, bf16, target_32>(),
          dequantizer_of<const fo::e5m2, fo::tensor_scaled, float, target_64>(),
          dequantizer_of<fo::e4m3_fnuz, fo::row_scaled, f16, target_64>(),
          dequantizer_of<const fo::e4m3, fo::block_scaled<1, 128>, bf16, target_32>(),
          dequantizer_of<fo::e5m2_fnuz, fo::block_scaled<128, 128>, float, target_64>(),
          mxfp8(),
          dequantizer_of<fo::e2m1, fo::mx_scaled<32, 1>, bf16, target_64>(),
          dequantizer_of<fo::e5m2, fo::mx_scaled<32, 32>, f16, target_32>(),
          dequantizer_of<const fo::e2m1, fo::nvfp4_scaled<>, float, target_32>(),
          dequantizer_of<fo::e2m1, fo::nvfp4_scaled<16, 16>, bf16, target_64>()};
}

}  // namespace

TEST_CASE("random shapes, placements, layouts and options") {
  random_source random(6);
  for (const dequantizer& each : dequantizers()) {
    for (int i = 0; i < (is_small_run() ? 3 : on_gpu ? 100 : 18); ++i) {
      const fo::extents shape = draw_shape(random);
      each.check({shape.rows, shape.cols, usage::plain, static_cast<arrangement>(i % 3),
                  static_cast<std::uint64_t>(random.below(1000000))});
    }
  }
}

TEST_CASE("no elements, one element, one row and one column") {
  std::uint64_t seed = 0;
  for (const dequantizer& each : dequantizers()) {
    for (const fo::extents shape : {fo::extents{0, 40}, {3, 0}, {1, 1}, {1, 4099}, {131, 1}}) {
      each.check({shape.rows, shape.cols, usage::plain, {}, ++seed});
    }
  }
}

TEST_CASE("each operand in turn is moved by one element, or has rows 2^30 elements apart") {
  std::uint64_t seed = 0;
  for (const dequantizer& each : dequantizers()) {
    for (const char* name : {"q", "q.scales", "y"}) each.check({3, 256, usage::plain, {}, ++seed, name});
    for (const char* name : {"q", "y"}) {
      if_memory_allows([&] { each.check({3, 256, usage::plain, {}, ++seed, name, oddity::huge_stride}); });
    }
  }
}

TEST_CASE("every E8M0 scale, whose end codes are 2^-127 and NaN") {
  const dequantizer tested = mxfp8();
  quantized_tensor q("q", tested.defaults, {256, 1});
  quantized_values ones{std::vector<std::uint8_t>(256, 0x38), {}};
  for (int code = 0; code < 256; ++code) ones.scales.push_back(code);
  q.assign(ones);
  tested.check(q);
  const buffer<float> y(q.shape);
  require_ok(tested.call(environment(), q, y));
  const numbers values = y.read();
  CHECK(values[0] == 0x1p-127);
  CHECK(values[127] == 1);
  CHECK(std::isnan(values[255]));
}

TEST_CASE("the Hadamard transform is undone, at any width") {
  using mode = fo::nvfp4_scaled<>;
  recipe how = recipe_of<fo::e2m1, mode>();
  how.hadamard = true;
  // A lone value becomes 16 of one magnitude, which here and in the last run are exactly the largest code.
  const fo::extents shape{16, 19};
  numbers values(shape.rows * shape.cols);
  for (index_t row = 0; row < shape.rows; ++row) {
    values[row * shape.cols + row] = 4 * 2688;
    values[row * shape.cols + 17] = -2688;
  }
  quantized_tensor q("q", how, shape);
  q.assign(q.expected(values));
  const buffer<float> y(shape);
  require_ok(dequantizer_of<const fo::e2m1, mode, float, target_32>().call(environment(), q, y));
  y.expect(exactly(values));
}

TEST_CASE("a tensor is requantized down its columns, with its amax") {
  using from = fo::block_scaled<1, 128>;
  using to = fo::mx_scaled<>;
  random_source random(8);
  for (const fo::extents shape : {fo::extents{1, 1}, {37, 150}, {128, 128}}) {
    quantized_tensor q("q", with_random_options(recipe_of<fo::e4m3, from>(), random), shape);
    q.assign(q.expected(draw_values(dtype::f32, shape, value_range::moderate, random)));
    const quantized_tensor y("y", with_random_options(recipe_of<fo::e5m2, to>(), random), {shape.cols, shape.rows});
    const buffer<float> amax({1, 1}, {0});
    require_ok(fo::dequantize(fo::basic_context<target_64>(), q.view<fo::e4m3, from>(),
                              fo::with_amax(fo::transposed(y.view<fo::e5m2, to>()), amax.pointer())));
    const numbers values = reference::dequantize(q.how, shape, q.read());
    y.expect(transpose_of(values, shape));
    amax.expect_near({amax_of(values)}, 0);
  }
}

TEST_CASE("bad arguments are refused, and nothing is written") {
  for (const dequantizer& each : dequantizers()) {
    quantized_tensor q("q", each.defaults, {6, 40});
    tensor y("y", each.output, q.shape);
    const auto check_refused = [&](tensor& part, const raw_view& bad, const std::vector<std::string>& mentions) {
      INFO(q.how.description(), ", spoiled: ", part.name);
      const raw_view good = std::exchange(part.view, bad);
      check_invalid(each.call(environment(), q, y), "dequantize", mentions);
      part.view = good;
      y.expect_unchanged();
      q.expect_unchanged();
    };
    const index_t count = q.scales.size();
    check_refused(q.data, {nullptr, 6, q.data.cols, q.data.cols}, {"q", "null"});
    check_refused(q.scales, {nullptr, 1, count, count}, {"scales", "null"});
    check_refused(q.scales, {q.scales.view.data, 1, count + 1, 0}, {"scales", std::to_string(count)});
    check_refused(y, {y.view.data, 5, 40, 40}, {"5 x 40", "6 x 40"});
    check_refused(y, {q.data.view.data, 6, 40, 40}, {"overlaps"});
    check_refused(y, {q.scales.view.data, 6, 40, 40}, {"overlaps"});
    if (q.how.mode == scaling::nvfp4) check_refused(q.amax, {}, {"amax", "null"});
  }
}

}  // namespace fusedops_test
