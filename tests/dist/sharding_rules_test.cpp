// The sharding rules as data: putting them together, checking a shard, and printing. No kernel runs here.
#include <fusedops/dist/sharding.hpp>

#include "support/statuses.hpp"

namespace fusedops_test {
namespace {

namespace sh = fo::sharding;
using mx = fo::mx_scaled<1, 32>;

constexpr sh::rule norm = sh::quantized<mx>(sh::add_residual(sh::rms_norm("b s")), "y");
static_assert(norm.ok() && norm.axes[norm.find_axis('c')].splits == sh::split::never);
static_assert(norm.tensors[norm.find_tensor("y_scales")].dimensions[2].per == 32);

constexpr sh::rule both_ways = sh::transposed(sh::both(sh::quantize("b s"), "y", "yt"), "yt");
static_assert(sh::quantized<mx>(both_ways, "yt").axes[both_ways.find_axis('s')].needs_whole_blocks);
static_assert(sh::attention_backward({fo::causal, true, true, true, true, true}).ok());
static_assert(!sh::without(norm, "bias").ok());

/// All four arguments on one line.
std::string printed(const sh::rule& rule, const std::vector<sh::range>& extents = {}) {
  sh::shardy_rule result;
  require_ok(sh::to_shardy(rule, extents, result));
  std::string line = result.sharding_rule;
  for (const auto& [name, size] : result.factor_sizes) line += text("; %s=%ld", name.c_str(), size);
  for (const std::string& name : result.reduction_factors) line += "; sum " + name;
  for (const std::string& name : result.need_replication_factors) line += "; whole " + name;
  return line;
}

TEST_CASE("rules print in Shardy's notation") {
  CHECK(printed(norm) == "b s c, c, b s c -> b s c, b s, b s c, b s c_per_32; whole c; whole c_per_32");
  CHECK(printed(sh::without(sh::linear(), "bias")) == "m k, n k -> m n; sum k");
  CHECK(printed(sh::packed_gated("b s")) == "b s p c -> b s c; whole p");
  CHECK(printed(sh::keep_whole(sh::gemm(), "k", "an activation follows")) == "m k, k n -> m n; whole k");
}

TEST_CASE("only a factor that all results sum over is a reduction factor") {
  CHECK(printed(sh::linear_backward()) == "m n, m k, n k -> m k, n k, n");
  CHECK(printed(sh::amax()) == "m c -> ");
  CHECK(printed(sh::without(sh::cross_entropy("m", fo::reduction::sum), "logsumexp")) == "m c, m -> ; sum m; whole c");
}

TEST_CASE("a blocked axis is factored if it is several full blocks") {
  const sh::rule rows = sh::quantized<mx>(sh::quantize(), "y");
  CHECK(printed(rows, {{'c', 96}}) == "m (c c_in_32) -> m (c c_in_32), m c; c_in_32=32; whole c_in_32");
  for (const index_t extent : {32, 100}) {
    CHECK(printed(rows, {{'c', extent}}) == "m c -> m c, m c_per_32; whole c; whole c_per_32");
  }

  const sh::rule two_sizes = sh::quantized<fo::block_scaled<1, 128>>(sh::dequantize<mx>(), "y");
  CHECK(printed(two_sizes, {{'c', 256}}) ==
        "m (c c_in_128 c_in_32), m (c c_in_128) -> m (c c_in_128 c_in_32), m c; c_in_128=4; c_in_32=32; "
        "whole c_in_128; whole c_in_32");
  CHECK(printed(sh::dequantize<fo::mx_scaled<32, 32>>(), {{'m', 64}, {'c', 64}}) ==
        "(m m_in_32) (c c_in_32), (m m_in_32) c -> (m m_in_32) (c c_in_32); m=2; m_in_32=32; c_in_32=32; "
        "whole m_in_32; whole c_in_32");
}

TEST_CASE("grouped queries factor the heads, without a factor of 1") {
  const std::string whole = "; whole d; whole t; whole e";
  CHECK(printed(sh::attention(), {{'h', 2}, {'g', 4}}) ==
        "b s (h g) d, b t h d, b t h e -> b s (h g) e, b (h g) s; g=4" + whole);
  CHECK(printed(sh::attention(), {{'h', 8}, {'g', 1}}) == "b s h d, b t h d, b t h e -> b s h e, b h s" + whole);
  CHECK(printed(sh::attention(), {{'h', 1}, {'g', 8}}) == "b s g d, b t h d, b t h e -> b s g e, b g s" + whole);

  sh::shardy_rule untouched{"before", {}, {}, {}};
  check_invalid(sh::to_shardy(sh::attention(), {{'h', 2}}, untouched), "attention", {"axis g", "extent"});
  CHECK(untouched.sharding_rule == "before");
}

TEST_CASE("a shard may not cut a scale block") {
  const sh::rule rows = sh::quantized<mx>(sh::quantize(), "y");
  require_ok(sh::check(rows, {{'m', 7, 3, 5}, {'c', 100, 64, 100}}));
  require_ok(sh::check(rows, {{'c', 100, 100, 100}}));
  check_invalid(sh::check(rows, {{'c', 100, 0, 50}}), "quantize", {"[0, 50) of 100", "axis c", "block of 32", "at 32"});
  check_invalid(sh::check(rows, {{'c', 100, 70, 100}}), "quantize", {"[70, 100)", "at 64"});

  const sh::rule columns = sh::quantized<mx>(both_ways, "yt");
  require_ok(sh::check(columns, {{'b', 4, 1, 2}, {'s', 64}}));
  check_invalid(sh::check(columns, {{'b', 4, 1, 2}, {'s', 48}}), "quantize", {"axis s has 48", "blocks of 32"});
  check_invalid(sh::check(columns, {{'b', 4, 1, 2}}), "quantize", {"axis s", "extent"});
}

TEST_CASE("a shard may not split a whole axis") {
  require_ok(sh::check(norm, {{'s', 10, 2, 5}, {'c', 100}}));
  check_invalid(sh::check(norm, {{'c', 128, 0, 64}}), "rms_norm", {"axis c", "[0, 64) of 128", "whole row"});
  check_invalid(sh::check(sh::cross_entropy(), {{'m', 8, 0, 4}}), "cross_entropy", {"count of all ranks"});
  check_invalid(sh::check(sh::with_amax(sh::gemm(), "c"), {{'k', 8, 0, 4}}), "gemm", {"partial sum"});
}

TEST_CASE("bad ranges are refused") {
  check_invalid(sh::check(norm, {{'z', 8}}), "rms_norm", {"no axis 'z'"});
  check_invalid(sh::check(norm, {{'s', 8}, {'s', 8}}), "rms_norm", {"axis s has two"});
  for (const sh::range part : {sh::range{'s', 8, -1, 4}, {'s', 8, 5, 4}, {'s', 8, 0, 9}, {'s', -1}}) {
    check_invalid(sh::check(norm, {part}), "rms_norm", {"no range of axis s"});
  }
}

TEST_CASE("a mistake in a rule comes back from each use of it") {
  const auto check_mistake = [](const sh::rule& rule, const char* mention) {
    sh::shardy_rule unused;
    check_invalid(sh::check(rule, {}), rule.op, {mention});
    check_invalid(sh::to_shardy(rule, {}, unused), rule.op, {mention});
  };
  check_mistake(sh::rms_norm("b c"), "an axis twice");
  check_mistake(sh::rms_norm("b, s"), "must be letters");
  check_mistake(sh::rms_norm("A B C D E F G H"), "more than 8 dimensions");
  check_mistake(sh::with_input(sh::with_input(norm, "u", "A B C D E F G H"), "v", "I J K L M N"), "more than 16 axes");
  check_mistake(sh::quantized<mx>(norm, "z"), "does not have");
  check_mistake(sh::quantized<mx>(norm, "y"), "same name");
  check_mistake(sh::quantized<fo::mx_scaled<32, 1>>(sh::attention(), "q"), "along one axis");
  check_mistake(sh::transposed(norm, "y"), "before it is quantized");
  check_mistake(sh::with_input(norm, "mask", "(b s"), "dimensions are letters");
  check_mistake(sh::with_input(norm, std::string(32, 'x'), "c"), "31 characters");
  check_mistake(sh::keep_whole(norm, "z", ""), "does not have");
  check_mistake(sh::add_bias(norm, "y"), "takes an input");
  check_mistake(sh::with_bias_grad(norm, "x"), "takes an output");

  sh::rule crowded = norm;
  for (int i = 0; i < 32; ++i) crowded = sh::both(crowded, "x", text("x%d", i));
  check_mistake(crowded, "more than 32 tensors");
}

}  // namespace
}  // namespace fusedops_test
