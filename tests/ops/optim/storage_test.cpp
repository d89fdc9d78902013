// The forms in which parameters and states are stored, bit for bit.
#include <fusedops/ops/optim/adam.hpp>
#include <fusedops/ops/optim/lamb.hpp>
#include <fusedops/ops/optim/remainders.hpp>
#include <fusedops/ops/optim/sgd.hpp>

#include "stored_list.hpp"
#include "support/environment.hpp"
#include "support/quantized/formats.hpp"
#include "support/quantized/philox.hpp"
#include "support/random.hpp"
#include "support/targets.hpp"

namespace fusedops_test {
namespace {

using context_32 = fo::basic_context<target_32>;
using context_64 = fo::basic_context<target_64>;

/// Whole pieces, ragged ends, and an empty tensor.
const tensor_sizes sizes = {4096 + 264, 0, 7, 4096 + 131, 1};
const index_t elements = total_of(sizes);

struct counter : buffer<std::int64_t> {
  explicit counter(double steps = 0) : buffer({1, 1}, {steps}) {}
};

codes drawn(dtype type, std::uint64_t seed, double low = -1) {
  return codes_of(type, random_source(seed).many_between(elements, low, 1));
}

/// Every exponent, where `sgd` with a rate of 1 can make the exact value from a parameter of 0.
numbers of_all_magnitudes(int lowest_exponent, int highest_exponent) {
  random_source random(5);
  numbers values = random.many_between(elements, -1, 1);
  for (double& value : values) {
    const auto exponent = static_cast<int>(lowest_exponent + random.below(highest_exponent - lowest_exponent + 1));
    value = round_to(dtype::f32, std::ldexp(value + std::copysign(1, value), exponent));
  }
  const numbers special = {HUGE_VAL, -HUGE_VAL, NAN, 1, FLT_MAX, -FLT_MAX, 65504, 65505, 0x1p-14, 0x1p-24};
  std::copy(special.begin(), special.end(), values.begin());
  return values;
}

/// One step adds the gradient.
fo::sgd_options ascent() {
  fo::sgd_options options{1};
  options.control.maximize = true;
  return options;
}

/// NaNs may have any bits.
void check_values(dtype type, codes actual, const numbers& expected) {
  for (std::uint32_t& code : actual) code = std::isnan(value_of(type, code)) ? code_of(type, NAN) : code;
  check_codes(actual, codes_of(type, expected));
}

struct halves {
  codes upper, lower;

  explicit halves(const codes& masters) {
    for (const std::uint32_t bits : masters) {
      lower.push_back(bits % 65536);
      upper.push_back(bits / 65536 + (lower.back() >= 32768 ? 1 : 0));
    }
  }
};

/// The random bits of a list with this place among the rule's arguments. Changing them changes every resumed run.
std::uint32_t random_bits(const fo::random_key& key, std::uint64_t step, std::uint64_t role, index_t tensor,
                          index_t i) {
  return rounding_key{0, key.seed * 0x9E3779B97F4A7C15U + key.offset + step + (role << 56)}.bits_at(tensor, i);
}

numbers rounded_at_random(dtype type, numbers values, const fo::random_key& key, std::uint64_t step, int role) {
  const bool is_f16 = type == dtype::f16;
  double* value = values.data();
  for (std::size_t tensor = 0; tensor < sizes.size(); ++tensor) {
    for (index_t i = 0; i < sizes[tensor]; ++i, ++value) {
      if (!std::isfinite(*value)) continue;
      const std::uint32_t bits = random_bits(key, step, role, static_cast<index_t>(tensor), i);
      const double push = is_f16 ? std::floor(bits / 8.0) / 8192 : bits / 65536.0;
      const double last_place = std::ldexp(1, is_f16 ? std::max(std::ilogb(*value), -14) - 10 : std::ilogb(*value) - 7);
      *value = std::copysign(std::floor(std::fabs(*value) / last_place + push) * last_place, *value);
    }
  }
  return values;
}

}  // namespace

TEST_CASE("the bytes of a parameter and its remainder") {
  struct row {
    std::uint32_t master, upper, lower, joined = master;
  };
  const row rows[] = {{0x3F800000, 0x3F80, 0x0000},
                      {0x3F807FFF, 0x3F80, 0x7FFF},
                      {0x3F808000, 0x3F81, 0x8000},  // a tie goes away from zero
                      {0xBF808000, 0xBF81, 0x8000},
                      {0x3FFFFFFF, 0x4000, 0xFFFF},
                      {0x80000000, 0x8000, 0x0000},
                      {0x00008001, 0x0001, 0x8001},
                      {0x7F7F7FFF, 0x7F7F, 0x7FFF},
                      {0x7F7FFFFF, 0x7F80, 0xFFFF},  // rounds to infinity, and comes back
                      {0xFF7F8000, 0xFF80, 0x8000},
                      {0x7F800000, 0x7F80, 0x0000},
                      {0xFF800000, 0xFF80, 0x0000},
                      {0x7FFFFFFF, 0x7FFF, 0x0000, 0x7FFF0000},  // the carry would make it -0
                      {0xFFFFFFFF, 0x7FFF, 0x0000, 0x7FFF0000},
                      {0x7F800001, 0x7FFF, 0x0000, 0x7FFF0000}};  // the upper half would be infinity
  const auto column = [&](std::uint32_t row::* field) {
    codes all;
    for (const row& each : rows) all.push_back(each.*field);
    return all;
  };
  const tensor_sizes one = {static_cast<index_t>(std::size(rows))};
  const stored_list<float> masters(one, 0, column(&row::master)), joined(one, 0);
  const stored_list<bf16> params(one, 0);
  const stored_list<std::int16_t> remainders(one, 0);
  require_ok(fo::split_masters(context_32(), masters.list, params.list, remainders.list));
  require_ok(fo::join_masters(context_64(), params.list, remainders.list, joined.list));
  check_codes(params.read(), column(&row::upper));
  check_codes(remainders.read(), column(&row::lower));
  check_codes(joined.read(), column(&row::joined));
}

TEST_CASE("splitting and joining lose nothing, with each list in turn misaligned") {
  const codes values = drawn(dtype::f32, 1);
  for (int moved = 0; moved < 4; ++moved) {
    const stored_list<float> masters(sizes, moved == 1, values), joined(sizes, moved == 1);
    const stored_list<bf16> params(sizes, moved == 2);
    const stored_list<std::int16_t> remainders(sizes, moved == 3 ? 3 : 0);
    require_ok(fo::split_masters(context_32(), masters.list, params.list, remainders.list));
    require_ok(fo::join_masters(context_64(), params.list, remainders.list, joined.list));
    check_codes(params.read(), halves(values).upper);
    check_codes(remainders.read(), halves(values).lower);
    check_codes(joined.read(), values);
    check_codes(masters.read(), values);
  }
}

/// `update(ctx, grads, params, m, v, step, options)` is a rule with two moments.
template <class Options, class Update>
void check_steps_with_remainders(Update update) {
  const codes start = drawn(dtype::f32, 1);
  const codes zeros(elements);
  for (int moved = 0; moved < (is_small_run() ? 2 : 4); ++moved) {
    const stored_list<float> grads(sizes, 0, drawn(dtype::f32, 2)), plain(sizes, 0, start);
    const stored_list<float> plain_m(sizes, 0, zeros), plain_v(sizes, 0, zeros), m(sizes, 0, zeros), v(sizes, 0, zeros);
    const stored_list<bf16> params(sizes, moved == 1, halves(start).upper);
    const stored_list<std::int16_t> remainders(sizes, moved == 2, halves(start).lower);
    const stored_list<f16> copy(sizes, moved == 3);
    const auto split = fo::with_copy(fo::with_remainder(params.list, remainders.list), copy.list);
    const counter plain_step, step;
    const buffer<std::int32_t> raised({1, 1}, {1});
    environment env;
    context_64 ctx;
    env.lend_workspace(ctx, fo::lamb_workspace_bytes(ctx, grads.list, split, m.list, v.list, step.pointer()));

    Options skipped;
    skipped.control.skip = raised.pointer();
    require_ok(update(ctx, grads.list, split, m.list, v.list, step.pointer(), skipped));
    check_codes(copy.read(), codes(elements, 0xFFFF));
    for (int i = 0; i < 2; ++i) {
      require_ok(update(ctx, grads.list, plain.list, plain_m.list, plain_v.list, plain_step.pointer(), Options{}));
      require_ok(update(ctx, grads.list, split, m.list, v.list, step.pointer(), Options{}));
    }
    const codes expected = plain.read();
    CHECK((expected != start));
    check_codes(params.read(), halves(expected).upper);
    check_codes(remainders.read(), halves(expected).lower);
    numbers values;
    for (const std::uint32_t code : expected) values.push_back(value_of(dtype::f32, code));
    check_values(dtype::f16, copy.read(), values);
    env.expect_faults(0);
  }
}

TEST_CASE("LAMB on parameters with remainders takes the steps of fp32, and a skipped one changes nothing") {
  check_steps_with_remainders<fo::lamb_options>([](const auto&... arguments) { return fo::lamb(arguments...); });
}

TEST_CASE("Adam on parameters with remainders takes the steps of fp32, and a skipped one changes nothing") {
  check_steps_with_remainders<fo::adam_options>([](const auto&... arguments) { return fo::adam(arguments...); });
}

TEST_CASE("copies in FP8 are the masters, rounded and saturated") {
  const numbers values = of_all_magnitudes(-20, 17);
  const auto check_copy = [&](format type, const codes& actual) {
    const format_table& table = table_of(type);
    codes expected;
    for (const double value : values) expected.push_back(table.nearest(static_cast<float>(value)));
    CHECK(std::isnan(table.value(static_cast<int>(actual[2]))));
    expected[2] = actual[2];
    check_codes(actual, expected);
  };
  for (int shift = 0; shift < 4; ++shift) {
    const stored_list<float> grads(sizes, 0, codes_of(dtype::f32, values)), masters(sizes, 0, codes(elements));
    const stored_list<bf16> params(sizes, 0);
    const stored_list<fo::e5m2> wide(sizes, shift);
    const stored_list<fo::e4m3_fnuz> narrow(sizes, shift / 2);
    const counter step;
    const auto all = fo::with_copy(fo::with_copy(fo::with_master(params.list, masters.list), wide.list), narrow.list);
    require_ok(fo::sgd(context_32(), grads.list, all, fo::none, step.pointer(), ascent()));
    check_values(dtype::f32, masters.read(), values);
    check_values(dtype::bf16, params.read(), values);
    check_copy(format::e5m2, wide.read());
    check_copy(format::e4m3_fnuz, narrow.read());
  }
}

TEST_CASE("stochastic rounding follows the key, the step, the role and the position, at any alignment") {
  numbers values = of_all_magnitudes(-28, 16);
  // Below its normal numbers, f16 looks at 13 more bits.
  for (double& value : values)
    value = std::fabs(value) < 1 ? std::ldexp(std::round(std::ldexp(value, 37)), -37) : value;
  const buffer<std::uint64_t> increments({1, 2}, {3, 4});
  for (int shift = 0; shift < 2; ++shift) {
    const stored_list<float> grads(sizes, 0, codes_of(dtype::f32, values));
    const stored_list<bf16> params(sizes, shift, codes(elements));
    const stored_list<f16> momentum(sizes, shift, codes(elements));
    const stored_list<float> copy(sizes, 0);
    const counter step(41);
    const fo::random_key key = shift == 0 ? fo::random_key{10, 20} : fo::random_key{7, 16, increments.pointer()};
    fo::sgd_options options = ascent();
    options.momentum = 0.5;
    require_ok(fo::sgd(context_64(), grads.list, fo::with_copy(fo::stochastic(params.list, key), copy.list),
                       fo::stochastic(momentum.list, key), step.pointer(), options));
    numbers negated = values;
    for (double& value : negated) value = std::isnan(value) ? value : -value;
    const numbers expected = rounded_at_random(dtype::bf16, values, {10, 20}, 42, 1);
    check_values(dtype::bf16, params.read(), expected);
    check_values(dtype::f32, copy.read(), expected);
    check_values(dtype::f16, momentum.read(), rounded_at_random(dtype::f16, negated, {10, 20}, 42, 2));
  }
}

TEST_CASE("updates far below the last place count on average, in packs of eight too") {
  constexpr double update = 0x1p-11;
  const int steps = is_small_run() ? 2 : 32;
  const stored_list<bf16> grads(sizes, 0, codes(elements, code_of(dtype::bf16, update)));
  const stored_list<bf16> params(sizes, 0, codes(elements, code_of(dtype::bf16, 1)));
  const counter step;
  numbers expected(elements, 1);
  for (int i = 1; i <= steps; ++i) {
    require_ok(fo::sgd(context_32(), grads.list, fo::stochastic(params.list, {1}), fo::none, step.pointer(), ascent()));
    for (double& value : expected) value += update;
    expected = rounded_at_random(dtype::bf16, expected, {1}, i, 1);
  }
  check_values(dtype::bf16, params.read(), expected);
  double rises = 0;
  for (const double value : expected) rises += (value - 1) / 0x1p-7;
  const double trials = static_cast<double>(elements) * steps;
  CHECK(std::fabs(rises - trials / 16) < 4 * std::sqrt(trials / 16));
}

TEST_CASE("parts of a parameter that do not belong together are refused") {
  const tensor_sizes other = {4096 + 264, 0, 6, 4096 + 132, 1};
  const codes zeros(elements);
  const stored_list<float> floats(sizes, 0, zeros), masters(sizes, 0, zeros);
  const stored_list<bf16> params(sizes, 0, zeros), other_params(other, 0, zeros);
  const stored_list<std::int16_t> remainders(sizes, 0, zeros), other_remainders(other, 0, zeros);
  const counter step;
  check_invalid(fo::split_masters(context_32(), masters.list, params.list, other_remainders.list), "split_masters",
                {"remainders", "sizes"});
  check_invalid(fo::join_masters(context_64(), params.list, remainders.list, {}), "join_masters", {"masters", "built"});

  const stored_list<fo::e5m2> wide(sizes, 0), other_wide(other, 0);
  const stored_list<fo::e4m3_fnuz> narrow(sizes, 0);
  const auto run = [&](const fo::tensor_list<bf16>& rounded, const fo::tensor_list<float>& exact,
                       const fo::tensor_list<fo::e5m2>& copy) {
    const auto all = fo::with_copy(fo::with_copy(fo::with_master(rounded, exact), copy), narrow.list);
    return fo::sgd(context_32(), floats.list, all, fo::none, step.pointer());
  };
  check_invalid(run(other_params.list, masters.list, wide.list), "sgd", {"params", "sizes"});
  check_invalid(run(params.list, floats.list, wide.list), "sgd", {"masters", "overlaps", "grads"});
  check_invalid(run(params.list, masters.list, other_wide.list), "sgd", {"copy", "sizes"});
  step.expect_unchanged();
  check_codes(params.read(), zeros);
  check_codes(narrow.read(), codes(elements, 0xFF));
}

}  // namespace fusedops_test
