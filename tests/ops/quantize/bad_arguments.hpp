// Test cases in which a part of a quantized tensor is wrong: the status names it, and nothing is written.
#pragma once

#include "support/quantized/quantizer.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {

/// A valid call, whose parts a test spoils one at a time.
struct spoiled_call {
  const quantizer& tested;
  tensor x;
  quantized_tensor q;

  spoiled_call(const quantizer& chosen, const recipe& how, const quantized_placement& place = {})
      : tested(chosen), x("x", chosen.input, {6, 300}), q("q", how, {6, 300}, place) {
    x.assign({1, 2, 3});
  }

  void check_refused(tensor& part, const raw_view& bad, const std::vector<std::string>& mentions,
                     fo::status_code code = fo::status_code::invalid_argument) {
    INFO(q.how.description(), ", spoiled: ", part.name);
    const raw_view good = std::exchange(part.view, bad);
    environment env;
    check_error(tested.call(env, x, q), code, "quantize", mentions);
    part.view = good;
    x.expect_unchanged();
    q.expect_unchanged();
    env.expect_unchanged();
  }

  void check_refused_at(tensor& part, char* address, const std::vector<std::string>& mentions,
                        fo::status_code code = fo::status_code::invalid_argument) {
    check_refused(part, {address, part.view.rows, part.view.cols, part.view.stride}, mentions, code);
  }
};

/// What the messages call a part: "q.scales" is the scales.
inline std::string last_word_of(const tensor& part) { return part.name.substr(part.name.rfind('.') + 1); }

template <class Test>
void for_each_spoiled_call(Test test) {
  for (const quantizer& each : quantizers_under_test()) {
    recipe how = each.defaults;
    how.keeps_amax = how.keeps_amax || how.mode == scaling::delayed || how.mode == scaling::tensor;
    spoiled_call call(each, how);
    test(call);
  }
}

TEST_CASE("a null part is refused, and so is one inside an element") {
  for_each_spoiled_call([](spoiled_call& call) {
    call.check_refused_at(call.x, nullptr, {"x", "null"});
    for (operand* part : call.q.operands()) {
      const bool is_optional = part == &call.q.amax && call.q.how.mode != scaling::nvfp4;
      if (!is_optional) call.check_refused_at(*part, nullptr, {last_word_of(*part), "null"});
      if (part->bytes(1) > 1) call.check_refused_at(*part, part->view.data + 1, {last_word_of(*part), "aligned"});
    }
  });
}

TEST_CASE("data of another shape is refused, and so are rows that overlap") {
  for_each_spoiled_call([](spoiled_call& call) {
    const raw_view x = call.x.view;
    call.check_refused(call.x, {x.data, 5, x.cols, x.stride}, {"5 x 300", "6 x 300"});
    call.check_refused(call.x, {x.data, x.rows, 299, x.stride}, {"6 x 299", "6 x 300"});
    const raw_view data = call.q.data.view;
    call.check_refused(call.q.data, {data.data, -6, data.cols, data.stride}, {"q", "-6"});
    call.check_refused(call.q.data, {data.data, data.rows, data.cols, data.cols - 1}, {"q", "stride"});
  });
}

TEST_CASE("a vector of too few or too many scales is refused, with the count that the layout needs") {
  for (const quantizer& each : quantizers_under_test()) {
    recipe how = each.defaults;
    for (int order = 0; order < how.layout_count(); ++order) {
      how.order = static_cast<layout>(order);
      spoiled_call call(each, how);
      const index_t count = call.q.scales.size();
      for (const index_t given : {count - 1, count + 1}) {
        call.check_refused(call.q.scales, {call.q.scales.view.data, 1, given, given},
                           {"scales", std::to_string(given), std::to_string(count)});
      }
    }
  }
}

TEST_CASE("a matrix of scales that is not lines by blocks is refused") {
  for (const quantizer& each : quantizers_under_test()) {
    spoiled_call call(each, each.defaults, {{}, {0, 400}});
    const raw_view good = call.q.scales.view;
    const std::string wanted = text("%ld x %ld", good.rows, good.cols);
    call.check_refused(call.q.scales, {good.data, good.rows, good.cols + 1, good.stride}, {"scales", wanted});
    if (good.rows == good.cols) continue;
    call.check_refused(call.q.scales, {good.data, good.cols, good.rows, good.stride}, {"scales", wanted});
  }
}

TEST_CASE("a part that overlaps x or another part is refused") {
  for_each_spoiled_call([](spoiled_call& call) {
    for (operand* part : call.q.operands()) {
      if (!part->is_written) continue;
      call.check_refused_at(*part, call.x.view.data, {"overlaps"});
      for (const operand* other : call.q.operands()) {
        if (other != part) call.check_refused_at(*part, other->view.data, {"overlaps"});
      }
    }
  });
}

TEST_CASE("a min_amax that is negative or NaN is refused") {
  for_each_spoiled_call([](spoiled_call& call) {
    if (call.q.how.mode == scaling::delayed || call.q.how.has_byte_scales()) return;
    for (const float min_amax : {-1.0F, NAN}) {
      call.q.how.min_amax = min_amax;
      call.check_refused(call.x, call.x.view, {"min_amax"});
    }
  });
}

TEST_CASE("an odd row stride of e2m1 is refused") {
  const buffer<bf16> x({2, 6}, {1});
  const quantized_tensor q("q", recipe_of<fo::e2m1, fo::mx_scaled<>>(), {2, 6}, {{0, 4}});
  auto view = q.view<fo::e2m1, fo::mx_scaled<>>();
  view.data.stride = 7;
  environment env;
  check_invalid(quantize_in<target_32>(env, x.matrix(), view), "quantize", {"q", "stride", "7"});
  q.expect_unchanged();
}

#if !defined(FUSEDOPS_HOST)
TEST_CASE("a part in the host's memory is refused") {
  if (device_reads_pageable_memory()) {
    MESSAGE("skipped: this device can use such pointers");
    return;
  }
  for_each_spoiled_call([](spoiled_call& call) {
    for (operand* part : call.q.operands()) {
      std::vector<char> on_host(part->bytes(part->size()));
      call.check_refused_at(*part, on_host.data(), {last_word_of(*part)}, fo::status_code::wrong_device);
    }
  });
}
#endif

}  // namespace fusedops_test
