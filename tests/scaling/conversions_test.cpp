// The conversions that kernels make, in hardware where the target has it, against ml_dtypes.
#include <fusedops/arch/launch.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>

#include "support/quantized/authority.hpp"
#include "support/quantized/quantizer.hpp"

namespace fusedops_test {
namespace {

/// Casts each value, and decodes each code.
template <class T>
struct scalar_kernel {
  const float* values;
  std::uint8_t* codes;
  float* decoded;
  index_t count;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    for (index_t i = fo::device::thread_index(); i < count; i += fo::device::block_threads()) {
      T stored{};
      stored.bits = static_cast<std::uint8_t>(i);
      if constexpr (std::is_same_v<T, fo::e2m1>) {
        codes[i] = static_cast<std::uint8_t>(i % 2 == 0 ? T(values[i], 0).bits : T(0, values[i]).bits / 16);
        if (i < 256) decoded[i] = i < 16 ? stored.even() : stored.odd();
      } else {
        codes[i] = T(values[i]).bits;
        if (i < 256) decoded[i] = static_cast<float>(stored);
      }
    }
  }
};

/// A mode whose multiplier the test can hold at 1: for MX, by the `floor` rule and a 4 among values below 8.
template <class T>
using unit_mode = std::conditional_t<std::is_same_v<T, fo::e2m1>, fo::mx_scaled<>, fo::delayed_scaled>;

/// Rows of values that `unit_mode` casts as they are.
struct unit_input {
  static constexpr index_t cols = 1024;
  recipe how;
  std::vector<float> values;

  unit_input(const recipe& defaults, const std::vector<float>& cases) : how(defaults) {
    how.rule = exponent_rule::floor;
    const bool is_mx = how.mode == scaling::mx;
    // A small run takes a share, which is prime so that it meets all patterns of low bits.
    for (std::size_t i = 0; i < cases.size(); i += is_small_run() ? 13 : 1) {
      if (is_mx && values.size() % 32 == 0) values.push_back(4);
      if (!is_mx || std::fabs(cases[i]) < 8) values.push_back(cases[i]);
    }
    values.resize(shape().rows * cols);
  }

  [[nodiscard]] fo::extents shape() const { return {pieces(static_cast<index_t>(values.size()), cols), cols}; }
  [[nodiscard]] quantized_values quantized_by(const quantizer& tested) const {
    return tested.checked(how, shape(), {values.begin(), values.end()});
  }
};

void check_pack_casts(const quantizer& tested) {
  const authority& source = authority_on(tested.defaults.element);
  const unit_input input(tested.defaults, source.cases(tested.input));
  const quantized_values stored = input.quantized_by(tested);
  INFO(tested.description(), ", ", input.how.description());
  source.check_casts(input.values, [&](std::size_t i) { return stored.codes[i]; });
}

template <class T, class Arch>
quantizer unit_quantizer() {
  return quantizer_of<float, T, unit_mode<T>, Arch>();
}

template <class T, class Arch>
quantizer stochastic_quantizer() {
  recipe how = recipe_of<T, unit_mode<T>>();
  how.stochastic = rounding_key{0x0123456789ABCDEF, 0xFEDCBA9876543210};
  return {dtype::f32, how, Arch::name, [](environment& env, const tensor& x, const quantized_tensor& q) {
            return quantize_in<Arch>(env, x.as_matrix<float>(), fo::stochastic(q.view<T, unit_mode<T>>(), q.key()));
          }};
}

std::vector<quantizer> stochastic_quantizers() {
  return {stochastic_quantizer<fo::e4m3, target_32>(), stochastic_quantizer<fo::e5m2, target_64>(),
          stochastic_quantizer<fo::e4m3_fnuz, target_64>(), stochastic_quantizer<fo::e5m2_fnuz, target_32>(),
          stochastic_quantizer<fo::e2m1, target_32>()};
}

}  // namespace

TEST_CASE_TEMPLATE("scalar casts and codes inside a kernel", T, fo::e4m3, fo::e5m2, fo::e4m3_fnuz, fo::e5m2_fnuz,
                   fo::e2m1, fo::e8m0) {
  const authority& source = authority_on<T>();
  const std::vector<float> cases = source.cases();
  const auto count = static_cast<index_t>(cases.size());
  // Copied as bytes, which keeps the NaNs' payloads.
  const device_memory values(count * 4);
  copy_bytes(values.data(), cases.data(), values.bytes());
  const buffer<std::uint8_t> codes({1, count});
  const buffer<float> decoded({1, 256});
  const scalar_kernel<T> kernel{reinterpret_cast<float*>(values.data()), codes.pointer(), decoded.pointer(), count};
  require_ok(fo::launch(fo::basic_context<target_32>(), "scalar_kernel", {1, 64}, kernel));
  const numbers cast = codes.read();
  const numbers all = decoded.read();
  source.check_casts(cases, [&](std::size_t i) { return static_cast<int>(cast[i]); });
  source.check_values([&](int code) { return all[code]; });
  if (source.codes() == 16) source.check_values([&](index_t code) { return all[code * 16]; });
}

TEST_CASE("packs of every bf16 and fp16 value, and of the floats beside every boundary") {
  for (const quantizer& each :
       {unit_quantizer<fo::e4m3, target_32>(), unit_quantizer<fo::e5m2, target_64>(),
        unit_quantizer<fo::e4m3_fnuz, target_64>(), unit_quantizer<fo::e5m2_fnuz, target_32>(),
        unit_quantizer<fo::e2m1, target_64>(), quantizer_of<bf16, fo::e4m3, fo::delayed_scaled, target_64>(),
        quantizer_of<f16, fo::e5m2, fo::delayed_scaled, target_32>()}) {
    check_pack_casts(each);
  }
}

TEST_CASE("FNUZ against OCP: another bias, no negative zero and a lower largest value") {
  const auto codes_by = [](const quantizer& tested) {
    return tested.checked(tested.defaults, {1, 3}, {1, -1e-6, 448}).codes;
  };
  CHECK((codes_by(unit_quantizer<fo::e4m3_fnuz, target_64>()) == std::vector<std::uint8_t>{0x40, 0x00, 0x7F}));
  CHECK((codes_by(unit_quantizer<fo::e4m3, target_32>()) == std::vector<std::uint8_t>{0x38, 0x80, 0x7E}));
}

TEST_CASE_TEMPLATE("packs of every code decode exactly", T, fo::e4m3, fo::e5m2, fo::e4m3_fnuz, fo::e5m2_fnuz,
                   fo::e2m1) {
  const authority& source = authority_on<T>();
  // An odd width shifts the codes through every place of a pack.
  const fo::extents shape{16, 257};
  quantized_tensor q("q", recipe_of<T, unit_mode<T>>(), shape);
  quantized_values stored{{}, numbers(q.scales.size(), q.how.has_byte_scales() ? 127 : 1)};
  for (index_t i = 0; i < shape.rows * shape.cols; ++i) stored.codes.push_back(i % source.codes());
  q.assign(stored);
  const buffer<float> y(shape);
  require_ok(fo::dequantize(fo::basic_context<target_32>(), q.view<T, unit_mode<T>>(), y.matrix()));
  const numbers decoded = y.read();
  for (index_t first = 0; first + source.codes() <= y.size(); first += source.codes()) {
    source.check_values([&](int code) { return decoded[first + code]; });
  }
}

TEST_CASE("stochastic rounding of the same values is the reference's") {
  for (const quantizer& each : stochastic_quantizers()) {
    static_cast<void>(unit_input(each.defaults, authority_on(each.defaults.element).cases()).quantized_by(each));
  }
}

TEST_CASE("stochastic rounding steps exactly where the fraction and the random bits sum to one") {
  for (const quantizer& each : stochastic_quantizers()) {
    const numbers& magnitudes = table_of(each.defaults.element).magnitudes();
    const rounding_key key = each.defaults.stochastic.value_or(rounding_key{});
    unit_input input(each.defaults, {});
    for (index_t i = 0; i < 4 * unit_input::cols; ++i) {
      const index_t row = i / unit_input::cols;
      const std::size_t code = i % (magnitudes.size() - 1);
      const double fraction = 1 - key.bits_at(row, i % unit_input::cols) / 65536.0;
      const auto step = static_cast<float>(magnitudes[code] + fraction * (magnitudes[code + 1] - magnitudes[code]));
      input.values.push_back((row % 2 == 0 ? step : std::nextafter(step, 0.0F)) * (row < 2 ? 1.0F : -1.0F));
    }
    static_cast<void>(input.quantized_by(each));
  }
}

TEST_CASE("golden bytes: stochastic rounding under the key of Philox's first known answer") {
  const quantizer tested = stochastic_quantizer<fo::e4m3, target_32>();
  recipe how = tested.defaults;
  how.stochastic = rounding_key{};
  // A quarter of the way from 38 to 39, under E8D5 6627 C58D E169 AC4C BC57 DBD8 9B00.
  const std::vector<std::uint8_t> golden = {0x39, 0x38, 0x39, 0x39, 0x38, 0x38, 0x39, 0x38};
  CHECK((tested.checked(how, {1, 8}, {1.03125}).codes == golden));
}

TEST_CASE("stochastic rounding is unbiased" * doctest::skip(is_small_run())) {
  constexpr int draws = 8192;
  for (const quantizer& each : stochastic_quantizers()) {
    const format_table& table = table_of(each.defaults.element);
    const numbers& magnitudes = table.magnitudes();
    // Between zero and the smallest code, and between the two largest.
    for (const std::size_t code : {std::size_t{0}, magnitudes.size() - 2}) {
      const double gap = magnitudes[code + 1] - magnitudes[code];
      const auto value = static_cast<float>(-(magnitudes[code] + 0.3 * gap));
      const unit_input input(each.defaults, std::vector<float>(draws, value));
      const quantized_values stored = input.quantized_by(each);
      double sum = 0;
      for (std::size_t i = 0; i < stored.codes.size(); ++i) {
        if (input.values[i] == value) sum += table.value(stored.codes[i]);
      }
      const double standard_error = gap * std::sqrt(0.3 * 0.7 / draws);
      CHECK(std::fabs(sum / draws - value) < 4 * standard_error);
    }
  }
}

}  // namespace fusedops_test
