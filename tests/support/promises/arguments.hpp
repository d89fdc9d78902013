// Test cases for every op on matrices: a bad argument gives a status that names it, and nothing is written.
#pragma once

#include "../variant.hpp"
#include "spoiler.hpp"

#if !defined(FUSEDOPS_HOST)
#include "../gpu_stream.hpp"
#endif

namespace fusedops_test {

template <class Test>
void spoil_each_operand(Test test) {
  for (const variant& each : variants_under_test().representatives()) {
    each.with({6, 40}, [&](problem& made) {
      for (operand* victim : made.operands()) test(spoiler{each.op, made, *victim}, *victim);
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
    if (victim.follows_rows()) spoil.check_refused({good.data, 5, good.cols, good.stride}, {"5", "6"});
    const auto& all = spoil.made.operands();
    const auto has_columns = [](const operand* each) { return each->cols == 40; };
    if (has_columns(&victim) && std::count_if(all.begin(), all.end(), has_columns) > 1) {
      spoil.check_refused({good.data, good.rows, 38, good.stride}, {"38", "40"});
    }
  });
}

TEST_CASE("negative extents and strides are refused, and so are outputs whose rows overlap") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    if (!victim.has_stride()) return;
    const raw_view good = victim.view;
    spoil.check_refused({good.data, -6, good.cols, good.stride}, {"-6"});
    spoil.check_refused({good.data, good.rows, good.cols, -40}, {"-40"});
    if (victim.is_written) spoil.check_refused({good.data, good.rows, good.cols, 39}, {"39"});
  });
}

TEST_CASE("an output that overlaps any other operand is refused") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    for (const operand* other : spoil.made.operands()) {
      if (!victim.is_written || other == &victim) continue;
      // Two matrices at the very same address would be an in-place call.
      const bool may_coincide = victim.kind == role::matrix && other->kind == role::matrix && !other->is_written;
      spoil.check_refused_at(other->view.data + (may_coincide ? 16 : 0), {"overlaps"});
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
    std::vector<char> on_host(victim.bytes(victim.size()));
    spoil.check_refused_at(on_host.data(), {}, fo::status_code::wrong_device);
  });
}
#endif

}  // namespace fusedops_test
