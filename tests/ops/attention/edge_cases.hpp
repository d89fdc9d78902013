// Test cases with known answers, empty tensors, NaN and bad sequences, on every back end.
#pragma once

#include "cases.hpp"

namespace fusedops_test {

/// For one head: two values, of ones and of threes.
inline void assign_ones_and_threes(heads_tensor& v) {
  numbers values(2 * v.shape.size, 3);
  std::fill_n(values.begin(), v.shape.size, 1);
  v.assign(values);
}

TEST_CASE("equal scores average the values, at head sizes that fill no tile") {
  for_each_plain_kind([](const attention_kind& kind) {
    for (const index_t size : {8, 72, 80, 96}) {
      if (size > std::min(kind.most_size, kind.most_value_size)) continue;
      attention_spec spec = simple_spec(kind, 1, 3, 2);
      spec.size = spec.value_size = size;
      attention_problem made(kind, spec);
      made.q.assign({0});
      assign_ones_and_threes(made.v);
      made.solve_and_check();
      made.out.expect_near({2}, 0);
      made.lse.expect_near({std::log(2.0)}, 1e-6);
    }
  });
}

TEST_CASE("very low scores are not taken for hidden ones") {
  for_each_plain_kind([](const attention_kind& kind) {
    attention_problem made(kind, simple_spec(kind, 1, 1, 2));
    made.q.assign({64});
    made.k.assign({-64});
    assign_ones_and_threes(made.v);
    made.solve_and_check();
    made.out.expect_near({2}, 0);
  });
}

TEST_CASE("queries without keys, and keys without queries, get zeros") {
  for_each_kind([](const attention_kind& kind) {
    attention_spec spec = simple_spec(kind, 3, 2, 3);
    spec.queries.lengths = {0, 2, 1};
    spec.keys.lengths = {3, 2, 0};
    check_problem(kind, spec);
    if (kind.has(rule::bias)) return;
    spec.queries = token_side::packed(spec.queries.lengths);
    spec.keys = token_side::packed(spec.keys.lengths);
    attention_problem made(kind, spec);
    made.solve_and_check();
    CHECK(made.out.read().back() == 0);
    CHECK(made.lse.read().back() == -HUGE_VAL);
    CHECK(made.dq.read().back() == 0);
    CHECK(made.dk.read().front() == 0);
    CHECK(made.dv.read().front() == 0);
  });
}

TEST_CASE("any extent but the head size may be zero") {
  for_each_kind([](const attention_kind& kind) {
    std::vector<attention_spec> specs{simple_spec(kind, 0, 3, 3), simple_spec(kind, 2, 0, 3),
                                      simple_spec(kind, 2, 3, 0), simple_spec(kind, 2, 3, 3, 0, 0),
                                      simple_spec(kind, 2, 3, 3, 0, 1)};
    if (!kind.has(rule::bias)) {
      // No sequence, but tokens, which are all padding.
      specs.push_back(specs[0]);
      specs.back().queries = specs.back().keys = token_side::packed({}, 3);
    }
    for (attention_spec& spec : specs) spec.has_sinks = spec.has_dsinks = spec.has_dlse = true;
    check_problems(kind, specs);
  });
}

TEST_CASE("a NaN in any input reaches exactly the results that depend on it") {
  for_each_kind([](const attention_kind& kind) {
    // Whether a NaN behind a hidden or dropped score shows is left open.
    if (kind.has(rule::user_mask)) return;
    attention_spec spec = simple_spec(kind, 1, on_gpu ? 150 : 20, on_gpu ? 200 : 24, 2, 2);
    spec.has_sinks = spec.has_dsinks = spec.has_dlse = true;
    spec.dropout = 0;
    attention_problem made(kind, spec);
    random_source random(1);
    for (heads_tensor* input : {&made.q, &made.k, &made.v, &made.dout, &made.dlse, &made.sinks, &made.bias}) {
      if (!attention_problem::exists(*input) || (!on_gpu && !random.one_in(2) && !kind.rules.empty())) continue;
      INFO("NaN in ", input->name);
      const numbers clean = input->values();
      numbers spoiled = clean;
      spoiled[random.below(input->size())] = NAN;
      input->assign(spoiled);
      made.solve_and_check();
      input->assign(clean);
      for (const pass which : both_passes) made.restore_outputs(which);
    }
  });
}

TEST_CASE("bad starts or lengths set the fault word, and make every sequence empty") {
  constexpr int huge = INT32_MAX;
  const token_side bad_sides[] = {
      {9, {1, 4, 9}},         {9, {0, 6, 4}},          {9, {0, 4, 10}},  {9, {0, -huge, 9}}, {9, {0, huge, huge}},
      {9, {0, 4, 9}, {5, 1}}, {9, {0, 4, 9}, {2, -1}}, {9, {}, {3, 10}}, {9, {}, {-1, 3}},   {9, {}, {huge, -huge}}};
  for_each_kind([&](const attention_kind& kind) {
    std::vector<attention_spec> specs;
    for (const token_side& bad : bad_sides) {
      if (bad.is_packed() && kind.has(rule::bias)) continue;
      // One kernel checks the sequences of every kind, so the others only meet its verdict.
      if (&kind != attention_kinds().data() && specs.size() >= 4) break;
      for (const auto side : {&attention_spec::queries, &attention_spec::keys}) {
        attention_spec& spec = specs.emplace_back(simple_spec(kind, 2, 9, 9));
        spec.*side = bad;
        spec.has_bad_sequences = true;
        // Queries without a layout of their own stay rows that see no key, whose `lse` would be the sink.
        if (side == &attention_spec::keys && specs.size() % 4 == 0) continue;
        if (side == &attention_spec::keys) spec.queries.lengths = {9, 4};
        spec.has_sinks = spec.has_dsinks = true;
      }
    }
    check_problems(kind, specs);
  });
}

}  // namespace fusedops_test
