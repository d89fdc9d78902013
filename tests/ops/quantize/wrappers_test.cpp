// `quantize` into the outputs that do more, from a user's input, and inside a user's kernel.
#include "quantize_problem.hpp"
#include "support/promises/execution.hpp"
#include "support/user_kernel.hpp"

namespace fusedops_test {
namespace {

using on_32 = targets<target_32>;
using on_64 = targets<target_64>;

template <class Output>
using and_transposed = to_both<Output, to_transposed<Output>>;

using gradient_form = quantize_form<bf16, to_bias_grad<and_transposed<to<fo::e4m3, fo::block_scaled<1, 128>>>, float>>;
using nvfp4_form = quantize_form<bf16, and_transposed<to_stochastic<to<fo::e2m1, fo::nvfp4_scaled<>>>>>;
using tensor_form = quantize_form<float, and_transposed<to<fo::e4m3, fo::tensor_scaled>>>;
using delayed_form = quantize_form<f16, and_transposed<to<fo::e5m2, fo::delayed_scaled>>>;

/// Doubles x in place, as a residual add would. A second `load` in place of `reload` would double it again.
struct doubling_input {
  using value_type = bf16;
  fo::matrix_view<bf16> view;

  [[nodiscard]] FUSEDOPS_HOST_DEVICE fo::extents shape() const { return {view.rows, view.cols}; }
  void declare(fo::operands& call, const char* name) const { call.writes(name, view); }

  template <class Site>
  [[nodiscard]] FUSEDOPS_DEVICE fo::pack<bf16, Site::size> reload(const Site& at) const {
    return user_input<bf16>{view}.load(at);
  }
  template <class Site>
  [[nodiscard]] FUSEDOPS_DEVICE fo::pack<bf16, Site::size> load(const Site& at) const {
    fo::floats<Site::size> values = fo::to_floats(reload(at));
    for (int i = 0; i < Site::size; ++i) values[i] += values[i];
    return fo::to_pack<bf16>(values);
  }
  template <class Site>
  FUSEDOPS_DEVICE void after_load(const Site& at, const fo::pack<bf16, Site::size>& loaded) const {
    fo::store_pack(view, at, loaded);
  }
};

template <class Output>
class doubling_form : public quantize_form<bf16, Output> {
 public:
  explicit doubling_form(const problem_spec& given) : quantize_form<bf16, Output>(given) { this->x.is_written = true; }

  /// Under fast math the input's own addition would flush subnormals.
  [[nodiscard]] bool takes_whole_range() const override { return false; }

  template <class Arch>
  fo::status call(const fo::basic_context<Arch>& /*ctx*/, environment& env) const {
    return quantize_in<Arch>(env, doubling_input{this->x.template as_matrix<bf16>()}, this->target.output());
  }

 private:
  [[nodiscard]] numbers loaded_values() const override {
    numbers doubled = this->x.values();
    for (double& value : doubled) value *= 2;
    return doubled;
  }

  void compare_outputs() const override {
    quantize_problem::compare_outputs();
    this->x.expect(exactly(loaded_values()));
  }
};

template <class Output>
struct quantize_row {
  fo::matrix_view<const f16> x;
  Output q;
  FUSEDOPS_DEVICE void operator()(fo::device::team team, index_t row) const { fo::device::quantize(team, row, x, q); }
};

template <class Output>
class device_form : public quantize_form<f16, Output> {
 public:
  using quantize_form<f16, Output>::quantize_form;

  template <class Arch>
  fo::status call(const fo::basic_context<Arch>& ctx, environment& /*env*/) const {
    if (this->x.size() == 0) return {};
    const auto q = this->target.output();
    return launch_per_row(ctx, {this->rows, this->cols},
                          quantize_row<decltype(q)>{this->x.template as_matrix<f16>(), q});
  }
};

variant_list library_calls() {
  using mx_both_ways = to_both<to<fo::e4m3, fo::mx_scaled<>>, to<fo::e4m3, fo::mx_scaled<32, 1>>>;
  using known_tensor = to_stochastic<to_known_amax<to<fo::e5m2, fo::tensor_scaled>>>;
  using known_nvfp4 = to_both<to_known_amax<to<fo::e2m1, fo::nvfp4_scaled<16, 16>>>,
                              to_transposed<to_known_amax<to<fo::e2m1, fo::nvfp4_scaled<>>>>>;
  using turned = to_transposed<to_both<to_amax<to_matrix<f16>>, to<fo::e2m1, fo::mx_scaled<32, 1>>>>;
  using two_reads = to_both<to_matrix<float, as_user_types>, to<fo::e4m3_fnuz, fo::tensor_scaled>>;
  const char* const op = "quantize";
  return variant_list()
      .add<gradient_form>(op, "1x128 both ways with a bias gradient", on_32{})
      .add<doubling_form<two_reads>>(op, "a user's input, read twice for the tensor's amax", on_32{})
      .add<tensor_form>(op, "tensor scaling both ways", on_32{})
      .add<nvfp4_form>(op, "stochastic NVFP4 both ways", on_64{})
      .add<delayed_form>(op, "delayed scaling both ways", on_64{})
      .add<quantize_form<bf16, and_transposed<to<fo::e4m3, fo::row_scaled>>>>(op, "row scaling both ways", on_32{})
      .add<quantize_form<f16, and_transposed<to<fo::e4m3, fo::block_scaled<128, 128>>>>>(op, "128x128", on_64{})
      .add<quantize_form<bf16, mx_both_ways>>(op, "MX along rows and down columns", on_64{})
      .add<quantize_form<bf16, to_amax<to_both<to_matrix<f16>, known_tensor>>>>(op, "a known amax", on_64{})
      .add<quantize_form<float, known_nvfp4>>(op, "NVFP4 with known amaxes", on_32{})
      .add<quantize_form<float, turned>>(op, "a transposed matrix and MX", on_64{})
      .add<quantize_form<float, to_bias_grad<to<fo::e5m2, fo::row_scaled>, bf16>>>(op, "rows, bias gradient", on_64{})
      .add<doubling_form<to<fo::e4m3, fo::row_scaled>>>(op, "a user's input, row scaling", on_64{});
}

variant_list all_calls() {
  using in_kernel = to_both<to<fo::e4m3, fo::row_scaled>, to_stochastic<to<fo::e2m1, fo::mx_scaled<>>>>;
  using blocks = to_amax<to_both<to<fo::e4m3, fo::delayed_scaled>, to<fo::e5m2, fo::block_scaled<1, 128>>>>;
  return library_calls()
      .add<device_form<in_kernel>>("device::quantize", "rows and MX", on_32{})
      .add<device_form<blocks>>("device::quantize", "delayed and 1x128", on_64{});
}

variant named(const char* start) {
  const variant_list all = library_calls();
  return *std::find_if(all.begin(), all.end(), [&](const variant& each) { return each.name.rfind(start, 0) == 0; });
}

/// Both tensors of an `and_transposed` form are given the first one's options, and its per-tensor parts.
template <class Form, class Arch>
void check_sharing(std::uint64_t seed) {
  form_on_target<Form, Arch> made({37, 150, usage::plain, arrangement::dense, seed});
  made.draw_inputs();
  quantized_tensor& first = *made.quantized_parts()[0].q;
  quantized_tensor& second = *made.quantized_parts()[1].q;
  INFO(first.how.description(), ", seed ", seed);
  // Along rows and down columns, the transform gives different amaxes.
  first.how.hadamard = second.how.hadamard = false;
  second.how.power_of_two = first.how.power_of_two;
  second.how.min_amax = first.how.min_amax;
  second.multiplier.assign(first.multiplier.values());
  second.multiplier.view = first.multiplier.view;
  second.amax.view = first.amax.view;
  if (!first.how.has_blocks()) second.scales.view = first.scales.view;
  environment env;
  require_ok(made.run(env));
  first.expect(made.x.values());
  CHECK((second.read().codes == second.expected(transpose_of(made.x.values(), first.shape)).codes));
}

}  // namespace

// Most cases of execution.hpp take two variants of each op. A GPU has the time for every route through `quantize`, and
// the host back end under a sanitizer has none for tiles over their very wide rows.
variant_list variants_under_test() {
  variant_list variants = library_calls();
  if (!on_gpu && is_small_run()) variants.assign(1, named("a user's input, read twice"));
  if (!on_gpu || is_small_run()) return variants;
  for (variant& each : variants) each.op += ", " + each.name;
  return variants;
}

TEST_CASE("random shapes, placements, layouts and options") {
  random_source random(5);
  for (const variant& each : all_calls()) {
    for (int i = 0; i < (is_small_run() ? 3 : on_gpu ? 100 : 16); ++i) {
      const fo::extents shape = draw_shape(random);
      each.check({shape.rows, shape.cols, usage::mixed, static_cast<arrangement>(i % 3),
                  static_cast<std::uint64_t>(random.below(1000000))});
    }
  }
}

TEST_CASE("no elements, one element, one row and one column") {
  std::uint64_t seed = 0;
  for (const variant& each : all_calls()) {
    for (const fo::extents shape : {fo::extents{0, 0}, {0, 40}, {3, 0}, {1, 1}, {1, 1031}, {131, 1}}) {
      each.check({shape.rows, shape.cols, usage::mixed, {}, ++seed});
    }
  }
}

TEST_CASE("several tiles on one multiprocessor" * doctest::skip(is_small_run())) {
  std::uint64_t seed = 0;
  for (const variant& each : library_calls()) {
    each.with({on_gpu ? 3000 : 300, on_gpu ? 1032 : 264, usage::mixed, {}, ++seed}, [](problem& made) {
      environment env;
      env.multiprocessor_cap = 1;
      made.run_and_verify(env);
    });
  }
}

TEST_CASE("a user's input is reloaded, not loaded again, in rows too wide to keep") {
  const variant tested = named("a user's input, row");
  for (const index_t cols : {20000, on_gpu ? 1200001 : 131073}) tested.check({2, cols});
}

TEST_CASE("offsets beyond 32 bits: each matrix in turn has rows 2^30 elements apart") {
  for (const variant& each : library_calls()) {
    for (const char* name : {"x", "q0", "q1"}) {
      if_memory_allows([&] { each.check({4, 4, usage::plain, {}, 1, name, oddity::huge_stride}); });
    }
  }
}

TEST_CASE("a tensor and its transpose may share their per-tensor scale and amax") {
  for (std::uint64_t seed = 0; seed < (is_small_run() ? 1 : 6); ++seed) {
    check_sharing<tensor_form, target_32>(seed);
    check_sharing<delayed_form, target_64>(seed);
    check_sharing<nvfp4_form, target_64>(seed);
  }
}

TEST_CASE("a known amax may be the very one in the tensor's options") {
  named("NVFP4 with known").with({37, 150}, [](problem& made) {
    quantized_tensor& q = *static_cast<quantize_problem&>(made).quantized_parts()[0].q;
    q.amax.assign(q.known_amax.values());
    q.known_amax.view = q.amax.view;
    made.run_and_verify();
  });
}

TEST_CASE("a bad part of a wrapper is refused, and nothing is written") {
  const auto check_spoiled = [](const variant& tested, const char* name, void (*spoil)(raw_view&),
                                const std::vector<std::string>& mentions) {
    tested.with({6, 40}, [&](problem& made) {
      spoil(made[name].view);
      environment env;
      check_invalid(made.run(env), "quantize", mentions);
      made.expect_nothing_written(env);
    });
  };
  const auto to_null = [](raw_view& view) { view.data = nullptr; };
  check_spoiled(named("1x128"), "dbias", [](raw_view& view) { view.cols = 39; }, {"dbias", "39", "40"});
  check_spoiled(named("1x128"), "dbias", to_null, {"dbias", "null"});
  check_spoiled(named("delayed"), "q0", [](raw_view& view) { view.rows = 5; }, {"5", "6"});
  check_spoiled(named("delayed"), "q1", [](raw_view& view) { view = {view.data, 6, 40, 40}; }, {"6 x 40", "40 x 6"});
  check_spoiled(named("stochastic"), "key", [](raw_view& view) { view.data += 4; }, {"key", "aligned"});
  check_spoiled(named("a known"), "amax", to_null, {"amax", "null"});
  check_spoiled(named("a known"), "q0.known_amax", to_null, {"amax", "null"});
}

TEST_CASE("outputs that overlap are refused, and so is a transpose in place") {
  const auto check_overlap = [](const variant& tested, const char* name, const char* other) {
    tested.with({40, 40}, [&](problem& made) {
      made[name].view.data = made[other].view.data;
      environment env;
      check_invalid(made.run(env), "quantize", {"overlaps"});
      made.expect_nothing_written(env);
    });
  };
  const variant gradient = named("1x128");
  check_overlap(gradient, "q1", "q0");
  check_overlap(gradient, "q1.scales", "q0.scales");
  check_overlap(gradient, "dbias", "x");
  const variant_list in_place =
      variant_list().add<quantize_form<f16, to_transposed<to_matrix<f16>>>>("quantize", "transposed", on_32{});
  in_place[0].check({40, 40});
  check_overlap(in_place[0], "y", "x");
}

}  // namespace fusedops_test
