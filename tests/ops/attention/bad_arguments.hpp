// Test cases for bad arguments: each gives a status that names it, and nothing is written.
#pragma once

#include "kinds.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {

/// A valid problem with every optional operand, of which a test replaces one part at a time.
struct attention_spoiler {
  attention_problem& made;
  pass which;
  environment& env;

  template <class T>
  void check_refused(T& part, const std::common_type_t<T>& bad, const std::vector<std::string>& mentions,
                     fo::status_code code = fo::status_code::invalid_argument) const {
    const T good = std::exchange(part, bad);
    check_error(made.run(which, env), code, op_of(which), mentions);
    part = good;
  }

  [[nodiscard]] std::vector<heads_tensor*> operands() const {
    std::vector<heads_tensor*> all = made.inputs(which);
    for (heads_tensor* each : made.outputs(which)) all.push_back(each);
    return all;
  }

  [[nodiscard]] bool has_heads(const heads_tensor& tensor) const {
    return tensor.type == made.kind.type || &tensor == &made.bias || &tensor == &made.d_bias;
  }
};

inline void spoil_each_call(const std::function<void(const attention_spoiler&, attention_problem&)>& test) {
  for_each_kind([&](const attention_kind& kind) {
    attention_spec spec = simple_spec(kind, 3, 5, 7, 4, 2);
    spec.size = spec.value_size = 16;
    spec.queries.lengths = {5, 1, 0};
    spec.keys.lengths = {2, 3, 1};
    if (!kind.has(rule::bias)) spec.keys.starts = {0, 2, 6, 7};
    spec.has_sinks = spec.has_dsinks = spec.has_dlse = spec.has_key_on_device = true;
    attention_problem made(kind, spec);
    environment env;
    env.reserve_workspace(index_t{1} << 22);
    for (const pass which : both_passes) test({made, which, env}, made);
    made.expect_nothing_written(env);
  });
}

TEST_CASE("a null pointer is refused, and so is one inside an element") {
  spoil_each_call([](const attention_spoiler& spoil, attention_problem& made) {
    for (heads_tensor* victim : spoil.operands()) {
      char*& data = victim->view.data;
      if (victim != &made.device_key) spoil.check_refused(data, nullptr, {victim->name, "null"});
      spoil.check_refused(data, data + 1, {victim->name, "aligned"});
    }
  });
}

TEST_CASE("extents that do not match, or are negative, are refused") {
  spoil_each_call([](const attention_spoiler& spoil, attention_problem& made) {
    for (heads_tensor* victim : spoil.operands()) {
      INFO("spoiled: ", victim->name);
      fo::head_extents& shape = victim->view.shape;
      if (victim == &made.device_key) continue;
      spoil.check_refused(shape.size, shape.size + 8, {});
      spoil.check_refused(shape.size, -8, {victim == &made.key_starts ? "sequences" : "-8"});
      if (!spoil.has_heads(*victim)) continue;
      for (index_t* extent : {&shape.batch, &shape.tokens, &shape.heads}) {
        spoil.check_refused(*extent, 11, {"11"});
        spoil.check_refused(*extent, -3, {"-3"});
        spoil.check_refused(*extent, INT64_MAX, {"9223372036854775807"});
      }
    }
  });
}

TEST_CASE("a head size must be a multiple of 8, up to the instantiation's") {
  for_each_kind([](const attention_kind& kind) {
    for (const auto member : {&attention_spec::size, &attention_spec::value_size}) {
      attention_spec spec = simple_spec(kind, 1, 2, 2);
      for (const index_t size : {spec.*member + 8, index_t{12}, index_t{0}}) {
        spec.*member = size;
        const attention_problem made(kind, spec);
        environment env;
        for (const pass which : both_passes) {
          check_invalid(made.run(which, env), op_of(which), {text("size %ld", size), "multiple of 8"});
        }
        made.expect_nothing_written(env);
      }
    }
  });
}

TEST_CASE("negative strides are refused, and so are outputs that overlap themselves") {
  spoil_each_call([](const attention_spoiler& spoil, attention_problem& made) {
    for (heads_tensor* victim : spoil.operands()) {
      if (victim->shape.heads > 1) spoil.check_refused(victim->view.strides.head, -64, {victim->name, "-64"});
    }
    for (heads_tensor* victim : made.outputs(spoil.which)) {
      fo::head_strides& strides = victim->view.strides;
      if (victim->shape.heads > 1) spoil.check_refused(strides.head, strides.head - 1, {victim->name, "stride"});
      if (victim->shape.tokens > 1) spoil.check_refused(strides.token, 0, {victim->name, "stride"});
    }
  });
}

TEST_CASE("an output that overlaps any other operand is refused, even exactly") {
  spoil_each_call([](const attention_spoiler& spoil, attention_problem& made) {
    for (heads_tensor* victim : made.outputs(spoil.which)) {
      for (const heads_tensor* other : spoil.operands()) {
        if (other != victim) spoil.check_refused(victim->view.data, other->view.data, {victim->name, "overlaps"});
      }
    }
  });
}

TEST_CASE("options and rules out of range are refused") {
  spoil_each_call([](const attention_spoiler& spoil, attention_problem& made) {
    attention_spec& spec = made.spec;
    spoil.check_refused(spec.window.left, -2, {"window", "-2"});
    spoil.check_refused(spec.window.right, -7, {"window", "-7"});
    for (const float bad : {-0.5F, INFINITY, NAN}) {
      spoil.check_refused(spec.scale, bad, {"scale"});
      if (made.kind.has(rule::soft_cap)) spoil.check_refused(spec.soft_cap, bad, {"soft cap"});
      if (made.kind.has(rule::dropout)) spoil.check_refused(spec.dropout, bad, {"probability"});
    }
    spoil.check_refused(spec.scale, 0.0F, {"scale"});
    if (spoil.which == pass::forward) return;
    spoil.check_refused(made.sinks.view, {}, {"dsinks", "sinks is not"});
    spoil.check_refused(made.saved_lse.view, {}, {"lse"});
  });
}

TEST_CASE("a bias cannot have packed sequences, nor a gradient without all queries") {
  for_each_kind([](const attention_kind& kind) {
    if (!kind.has(rule::bias)) return;
    environment env;
    attention_spec spec = simple_spec(kind, 1, 4, 4);
    spec.bias_is_shared[1] = true;
    const attention_problem shared(kind, spec);
    check_invalid(shared.run(pass::backward, env), "attention_backward", {"gradient", "4 queries"});
    shared.expect_nothing_written(env);

    spec.bias_is_shared[1] = false;
    spec.keys.starts = {0, 4};
    const attention_problem packed(kind, spec);
    for (const pass which : both_passes) check_invalid(packed.run(which, env), op_of(which), {"bias", "packed"});
    packed.expect_nothing_written(env);
  });
}

TEST_CASE("a workspace one byte short is refused") {
  spoil_each_call([](const attention_spoiler& spoil, attention_problem& made) {
    environment env;
    env.workspace_shortfall = 1;
    const fo::status result = made.run(spoil.which, env);
    check_error(result, fo::status_code::workspace_too_small, op_of(spoil.which),
                {std::to_string(env.asked_bytes() - 1), std::to_string(env.asked_bytes())});
    env.expect_unchanged();
  });
}

#if !defined(FUSEDOPS_HOST)
TEST_CASE("a pointer to the host's memory is refused") {
  if (device_reads_pageable_memory()) {
    MESSAGE("skipped: this device can use such pointers");
    return;
  }
  spoil_each_call([](const attention_spoiler& spoil, attention_problem& /*made*/) {
    for (heads_tensor* victim : spoil.operands()) {
      std::vector<char> on_host(victim->storage().memory().bytes());
      spoil.check_refused(victim->view.data, on_host.data(), {victim->name}, fo::status_code::wrong_device);
    }
  });
}
#endif

}  // namespace fusedops_test
