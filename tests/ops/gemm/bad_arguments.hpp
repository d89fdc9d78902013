// Test cases for every product: a bad argument gives a status that names it, and nothing is written.
#pragma once

#include "kinds.hpp"
#include "support/promises/runs.hpp"
#include "support/promises/spoiler.hpp"

namespace fusedops_test {

/// Scales have cases of their own. Memory that a call does not read is not checked: a factor's other copy, or the
/// factor of a gradient that is left out.
inline void spoil_each_operand(const std::function<void(const spoiler&, const operand&)>& test) {
  product_spec spec{6, 128, 256, {2, 1, 3}};
  spec.alpha = alpha_source::device;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    if (kind.factors[0].quantize != nullptr || !kind.results[0]) continue;
    with_problem(kind, spec, [&](problem& made) {
      for (operand* victim : made.operands()) {
        if (victim->name.find('.') == std::string::npos) test(spoiler{kind.op_name(), made, *victim}, *victim);
      }
    });
  }
}

TEST_CASE("a null pointer is refused, and so is one inside an element") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    spoil.check_refused_at(nullptr, {"null"});
    if (size_of(victim.type) > 1) spoil.check_refused_at(victim.view.data + 1, {"aligned"});
  });
}

TEST_CASE("extents that do not match are refused") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    const raw_view good = victim.view;
    if (victim.kind == role::scalar) return;
    for (const raw_view& bad : {raw_view{good.data, good.rows, good.cols - 1, good.stride},
                                raw_view{good.data, good.rows - 1, good.cols, good.stride}}) {
      // A message may name either of two arguments that disagree.
      if (bad.rows > 0) spoil.check_refused_unnamed(bad, {});
    }
  });
}

TEST_CASE("negative extents and strides are refused, and so are outputs whose rows overlap") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    if (!victim.has_stride()) return;
    const raw_view good = victim.view;
    spoil.check_refused_unnamed({good.data, -6, good.cols, good.stride}, {"-6"});
    spoil.check_refused({good.data, good.rows, good.cols, -40}, {"-40"});
    if (victim.is_written) spoil.check_refused({good.data, good.rows, good.cols, 39}, {"39"});
  });
}

TEST_CASE("an output that overlaps any other operand is refused, at the very same address too") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    for (const operand* other : spoil.made.operands()) {
      if (victim.is_written && other != &victim) spoil.check_refused_at(other->view.data, {"overlaps"});
    }
  });
}

#if !defined(FUSEDOPS_HOST)
TEST_CASE("a pointer to the host's memory is refused") {
  if (device_reads_pageable_memory()) {
    MESSAGE("skipped: this device can use such pointers");
    return;
  }
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    std::vector<char> on_host(victim.bytes(victim.rows * victim.view.stride));
    spoil.check_refused_at(on_host.data(), {}, fo::status_code::wrong_device);
  });
}
#endif

inline void check_refused(const product_kind& kind, const product_spec& spec, const std::vector<std::string>& mentions,
                          const std::function<void(product_problem&)>& spoil = {}) {
  INFO(kind.description(), ", ", spec.description());
  const auto made = make_problem(kind, spec);
  if (spoil) spoil(*made);
  environment env;
  check_invalid(made->run(env), kind.op_name(), mentions);
  made->expect_nothing_written(env);
}

TEST_CASE("a square product cannot be written over its factor") {
  for (const product_kind& kind : kinds_under_test::representatives()) {
    if (kind.results[0] != kind.factors[0].type) continue;
    check_refused(kind, {16, 16, 16, {16}}, {"overlaps"},
                  [](product_problem& made) { made.results[0]->view = made.factors[0].plain->view; });
  }
}

TEST_CASE("an extent of 2^31 - 1024 is refused") {
  for (const product_kind& kind : kinds_under_test::representatives()) {
    if (kind.op == product_op::linear_backward || kind.is_fp8()) continue;
    // With a stride of zero, the factors need no more memory than they have.
    const bool sums_down_rows =
        kind.sums_over_tokens() ||
        (kind.op == product_op::gemm && kind.factors[0].is_transposed && !kind.factors[1].is_transposed);
    if (!sums_down_rows) continue;
    check_refused(kind, {4, 16, 16, {4}}, {"2147482624"}, [](product_problem& made) {
      for (const factor& each : made.factors) {
        each.plain->view.rows = (index_t{1} << 31) - 1024;
        each.plain->view.stride = 0;
      }
    });
  }
}

TEST_CASE("an activated output cannot be accumulated into") {
  product_spec spec{4, 16, 16, {4}};
  spec.accumulate = true;
  for (const product_kind& kind : kinds_under_test::all()) {
    if (kind.activation) check_refused(kind, spec, {"accumulate"});
  }
}

TEST_CASE("a block of scales must not span two matrices of b") {
  for (const product_kind& kind : kinds_under_test::all()) {
    if (kind.op != product_op::grouped_gemm) continue;
    const fo::extents block = kind.factors[1].block();
    product_spec spec{4, 144, 144, {1, 3}};
    if (block.cols > 1) check_refused(kind, spec, {"128"});
    spec.side_by_side = true;
    if (block.rows > 1) check_refused(kind, spec, {"128"});
  }
}

TEST_CASE("scales that are too few, or null, are refused") {
  for (const product_kind& kind : kinds_under_test::representatives()) {
    if (!kind.is_fp8() || kind.factors[0].quantize != nullptr) continue;
    for (const int spoiled : {0, 1}) {
      check_refused(kind, {4, 16, 16, {4}}, {"scales"},
                    [&](product_problem& made) { --made.factors[spoiled].codes->scales.view.cols; });
      check_refused(kind, {4, 16, 16, {4}}, {"scales", "null"},
                    [&](product_problem& made) { made.factors[spoiled].codes->scales.view.data = nullptr; });
    }
  }
}

}  // namespace fusedops_test
