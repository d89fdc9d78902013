// `quantize` into every scaling mode, bit for bit. The included cases share these instantiations.
#include "bad_arguments.hpp"
#include "edge_cases.hpp"
#include "golden_bytes.hpp"
#include "support/quantized/drawn_values.hpp"

namespace fusedops_test {

// Each mode at both wave sizes, with the dtypes spread over them.
const std::vector<quantizer>& quantizers_under_test() {
  static const std::vector<quantizer> all = {
      quantizer_of<bf16, fo::e4m3, fo::delayed_scaled, target_32>(),
      quantizer_of<float, fo::e5m2_fnuz, fo::delayed_scaled, target_64>(),
      quantizer_of<f16, fo::e5m2, fo::tensor_scaled, target_32>(),
      quantizer_of<float, fo::e4m3_fnuz, fo::tensor_scaled, target_64>(),
      quantizer_of<float, fo::e4m3, fo::row_scaled, target_32>(),
      quantizer_of<bf16, fo::e5m2, fo::row_scaled, target_64>(),
      quantizer_of<bf16, fo::e4m3, fo::block_scaled<1, 128>, target_32>(),
      quantizer_of<float, fo::e4m3, fo::block_scaled<1, 128>, target_64>(),
      quantizer_of<float, fo::e4m3, fo::block_scaled<128, 128>, target_32>(),
      quantizer_of<bf16, fo::e5m2_fnuz, fo::block_scaled<128, 128>, target_64>(),
      quantizer_of<bf16, fo::e2m1, fo::mx_scaled<>, target_32>(),
      quantizer_of<float, fo::e4m3, fo::mx_scaled<>, target_64>(),
      quantizer_of<bf16, fo::e5m2, fo::mx_scaled<32, 1>, target_32>(),
      quantizer_of<float, fo::e2m1, fo::mx_scaled<32, 1>, target_64>(),
      quantizer_of<float, fo::e2m1, fo::mx_scaled<32, 32>, target_32>(),
      quantizer_of<f16, fo::e4m3_fnuz, fo::mx_scaled<32, 32>, target_64>(),
      quantizer_of<bf16, fo::e2m1, fo::nvfp4_scaled<>, target_32>(),
      quantizer_of<float, fo::e2m1, fo::nvfp4_scaled<>, target_64>(),
      quantizer_of<float, fo::e2m1, fo::nvfp4_scaled<16, 16>, target_32>(),
      quantizer_of<f16, fo::e2m1, fo::nvfp4_scaled<16, 16>, target_64>(),
  };
  return all;
}

namespace {

/// The seed of `spec` decides the layout, the options and the values.
void check_drawn(const quantizer& tested, const problem_spec& spec, int multiprocessor_cap = 0) {
  INFO(spec.description());
  random_source random(spec.seed);
  const fo::extents shape{spec.rows, spec.cols};
  recipe how = with_random_options(tested.defaults, random);
  if (spec.odd_operand == "q.scales" && spec.odd != oddity::shifted) how.order = layout::plain;
  const quantized_tensor q("q", how, shape, place_quantized(spec, "q", how, shape, random));
  const placement place = spec.place("x", spec.cols, random);
  tested.check(draw_values(tested.input, shape, random), q, place, multiprocessor_cap);
}

void check_shapes(const std::vector<fo::extents>& shapes, int multiprocessor_cap = 0) {
  std::uint64_t seed = shapes[0].cols;
  for (const quantizer& each : quantizers_under_test()) {
    for (const fo::extents shape : shapes) {
      ++seed;
      const auto placed = static_cast<arrangement>(random_source(~seed).below(3));
      check_drawn(each, {shape.rows, shape.cols, usage::plain, placed, seed}, multiprocessor_cap);
    }
  }
}

void check_each_operand(fo::extents shape, oddity odd, const std::vector<std::string>& names) {
  std::uint64_t seed = 0;
  for (const quantizer& each : quantizers_under_test()) {
    for (const std::string& name : names) {
      if_memory_allows([&] { check_drawn(each, {shape.rows, shape.cols, usage::plain, {}, ++seed, name, odd}); });
    }
  }
}

/// Every block has the same amax, so codes and scales repeat those of a small tensor.
template <class T, class Mode>
void check_repeating(fo::extents shape) {
  const numbers pattern = {1, -1.5, 1.25, -1.75};
  const recipe how = recipe_of<T, Mode>();
  const quantized_values small = reference::quantize(how, {1, 4}, pattern);
  using stored_scale = std::conditional_t<sizeof(typename Mode::scale_type) == 1, std::uint8_t, float>;
  const repeating_buffer<bf16> x(shape.rows * shape.cols, pattern);
  const repeating_buffer<std::uint8_t> codes(x.size(), {0xFF});
  const repeating_buffer<stored_scale> scales(scale_grid(how, shape).count(), {0xFF});
  const auto q =
      fo::quantized<Mode>(fo::matrix(reinterpret_cast<T*>(codes.data()), shape.rows, shape.cols),
                          fo::vector(reinterpret_cast<typename Mode::scale_type*>(scales.data()), scales.size()));
  environment env;
  require_ok(quantize_in<target_32>(env, x.matrix(shape.cols), q));
  codes.expect({small.codes.begin(), small.codes.end()}, 0);
  scales.expect({small.scales[0]}, 0);
}

}  // namespace

TEST_CASE("random shapes, placements, layouts and options") {
  random_source random(3);
  for (const quantizer& each : quantizers_under_test()) {
    for (int i = 0; i < (is_small_run() ? 3 : on_gpu ? 100 : 16); ++i) {
      const fo::extents shape = draw_shape(random);
      check_drawn(each, {shape.rows, shape.cols, usage::plain, static_cast<arrangement>(i % 3),
                         static_cast<std::uint64_t>(random.below(1000000))});
    }
  }
}

TEST_CASE("every layout, on a ragged shape of several tiles") {
  random_source random(4);
  const fo::extents shape = is_small_run() ? fo::extents{33, 131} : fo::extents{131, 259};
  for (const quantizer& each : quantizers_under_test()) {
    recipe how = each.defaults;
    for (int order = 0; order < how.layout_count(); ++order) {
      how.order = static_cast<layout>(order);
      each.check(draw_values(each.input, shape, value_range::moderate, random), {"q", how, shape});
    }
  }
}

TEST_CASE("one element, one row and one column") { check_shapes({{1, 1}, {1, 17}, {33, 1}}); }

TEST_CASE("no rows, or no columns") { check_shapes({{0, 0}, {0, 7}, {0, 256}, {3, 0}}); }

TEST_CASE("wide rows" * doctest::skip(is_small_run())) {
  check_shapes({{2, 8200}});
  if (on_gpu) check_shapes({{3, 40003}, {2, 131072}, {2, 1200001}});
}

TEST_CASE("row scaling of rows that are parked in shared memory, or read twice") {
  std::uint64_t seed = 0;
  for (const quantizer& each : quantizers_under_test()) {
    if (each.defaults.mode != scaling::row) continue;
    for (const index_t cols : {20000, 20001, 131072}) check_drawn(each, {2, cols, usage::plain, {}, ++seed});
  }
}

TEST_CASE("few multiprocessors, so that resident blocks loop" * doctest::skip(is_small_run())) {
  check_shapes({on_gpu ? fo::extents{1100, 1032} : fo::extents{300, 264}}, 1);
}

TEST_CASE("each pointer in turn may be moved by one element") {
  check_each_operand({3, 256}, oddity::shifted, {"x", "q", "q.scales"});
}

TEST_CASE("each matrix in turn has a row stride of its own") {
  check_each_operand({3, 256}, oddity::odd_stride, {"x", "q", "q.scales"});
  check_each_operand({3, 256}, oddity::zero_stride, {"x"});
}

TEST_CASE("offsets beyond 32 bits: each matrix in turn has rows 2^30 elements apart") {
  check_each_operand({3, 256}, oddity::huge_stride, {"x", "q"});
  if (!is_small_run()) check_each_operand({3, 3}, oddity::huge_stride, {"x", "q", "q.scales"});
}

TEST_CASE("grid limits: 65537 rows" * doctest::skip(!on_gpu || is_small_run())) { check_shapes({{65537, 2}}); }

TEST_SUITE("huge") {
  TEST_CASE("grid limits: more than 65535 tiles down") { check_shapes({{on_gpu ? (1 << 23) + 1 : 65537, 2}}); }

  TEST_CASE("more than 2^31 elements, along rows and in tiles") {
    // The host back end would take hours over that many.
    const fo::extents shape{on_gpu ? 524289 : 1025, 4096};
    if_memory_allows([&] { check_repeating<fo::e4m3, fo::block_scaled<1, 128>>(shape); });
    if_memory_allows([&] { check_repeating<fo::e5m2, fo::mx_scaled<32, 1>>(shape); });
  }
}

}  // namespace fusedops_test
