// Attention and RoPE.
#pragma once

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
#include <fusedops/ops/rope/rope.hpp>

#include "property.hpp"

namespace fusedops_test {

template <bool Backward>
fo::status run_rope(rank_call& call) {
  fo::rope_options options;
  if (call.has("positions")) {
    options.positions = call.matrix<std::int32_t>("positions");
  } else {
    options.first_positions =
        call.constant<std::int32_t>(numbers(call.length('b'), static_cast<double>(call.offset('s'))));
  }
  const auto table = fo::rope_angles(call.matrix("table"));
  if (Backward) return fo::rope_backward(call.ctx, call.heads("dy"), table, call.heads("dx"), options);
  return fo::rope(call.ctx, call.heads("x"), table, call.heads("y"), options);
}

TEST_CASE("RoPE splits its tokens if each knows its position") {
  const std::map<char, index_t> extents{{'b', 3}, {'s', 9}, {'h', 3}, {'d', 16}, {'p', 9}, {'f', 4}};
  for (const sh::rope_positions positions : {sh::rope_positions::by_index, sh::rope_positions::given}) {
    check_rule_holds({sh::rope(positions), extents, run_rope<false>, {{"positions", {0, 8, true}}}});
    check_rule_holds({sh::rope_backward(positions), extents, run_rope<true>, {{"positions", {0, 8, true}}}});
  }
  check_rule_fails(split_freely({sh::rope(), extents, run_rope<false>}, 's'), "y");
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
inline constexpr int head_size = 16;

template <class Rules>
fo::status run_attention(rank_call& call, const fo::key_window& window, const Rules& rules) {
  const auto q = call.heads<f16>("q");
  const auto k = call.heads<f16>("k");
  const auto v = call.heads<f16>("v");
  const auto out = call.heads<f16>("out");
  const auto lse = call.matrix("lse");

  fo::attention_options options;
  options.window = window;
  options.window.right += call.offset('s');
  options.sinks = call.vector("sinks");
  options.dsinks = call.vector("dsinks");
  options.queries = {call.vector<std::int32_t>("query_starts"), call.vector<std::int32_t>("query_lengths")};
  options.keys = {call.vector<std::int32_t>("key_starts"), call.vector<std::int32_t>("key_lengths")};

  if (!call.has("dq")) {
    call.lend_workspace(fo::attention_workspace_bytes<head_size>(call.ctx, q, k, v, rules, out, lse, options));
    return fo::attention<head_size>(call.ctx, q, k, v, rules, out, lse, options);
  }
  const auto dout = call.heads<f16>("dout");
  const auto dq = call.heads<f16>("dq");
  const auto dk = call.heads<f16>("dk");
  const auto dv = call.heads<f16>("dv");
  call.lend_workspace(
      fo::attention_backward_workspace_bytes<head_size>(call.ctx, dout, q, k, v, rules, out, lse, dq, dk, dv, options));
  return fo::attention_backward<head_size>(call.ctx, dout, q, k, v, rules, out, lse, dq, dk, dv, options);
}

/// One list of score rules serves all forms: those that a form lacks change nothing.
inline fo::status run_attention_form(rank_call& call, const sh::attention_form& form) {
  const index_t heads = call.length('h') * call.length('g');
  fo::attention_dropout dropout{form.dropout ? 0.25F : 0, {}};
  dropout.key.seed = static_cast<std::uint64_t>(call.offset('b') * heads) * 0x9E3779B97F4A7C15U;
  const fo::alibi alibi{form.alibi ? call.vector("slopes") : call.constant<float>(numbers(heads))};
  return run_attention(call, form.window, fo::score_rules(alibi, dropout));
}

template <const sh::attention_form& Form>
sharded_op attention_op(bool is_backward) {
  const value_range unit{-1, 1};
  sharded_op op{
      is_backward ? sh::attention_backward(Form) : sh::attention(Form),
      {{'b', Form.packed ? 1 : 2},
       {'s', 11},
       {'t', 13},
       {'h', 2},
       {'g', 2},
       {'d', head_size},
       {'e', 8},
       {'n', 3},
       {'l', 2}},
      [](rank_call& call) { return run_attention_form(call, Form); },
      {{"q", unit},
       {"k", unit},
       {"v", unit},
       {"out", unit},
       {"dout", unit},
       {"sinks", unit},
       {"lse", {2, 3}},
       {"slopes", {0, 0.5}}},
      {{"query_lengths", {3, 7}}, {"key_lengths", {7, 4}}, {"query_starts", {0, 4, 11}}, {"key_starts", {0, 7, 13}}}};
  // Up to nine ranks each round their part to f16.
  op.sum_error = 10 * 0x1p-11;
  op.reorders_sums = 's';
  return op;
}

inline constexpr sh::attention_form unmasked{};
inline constexpr sh::attention_form causal_with_sinks{fo::causal, false, false, /*sinks=*/true};
inline constexpr sh::attention_form with_dropout{{}, /*dropout=*/true};
inline constexpr sh::attention_form with_alibi{{}, false, /*alibi=*/true};
inline constexpr sh::attention_form padded_samples{{}, false, false, false, /*lengths=*/true};
inline constexpr sh::attention_form packed_sequences{{}, false, false, false, /*lengths=*/true, /*packed=*/true};

TEST_CASE("attention splits samples, queries, heads and the groups of a head") {
  for (const bool is_backward : {false, true}) {
    check_rule_holds(attention_op<causal_with_sinks>(is_backward));
    check_rule_holds(attention_op<with_dropout>(is_backward));
    check_rule_holds(attention_op<with_alibi>(is_backward));
    check_rule_holds(attention_op<padded_samples>(is_backward));
    check_rule_holds(attention_op<packed_sequences>(is_backward));
  }
  check_rule_fails(uncombined(attention_op<causal_with_sinks>(true), "dk"), "dk");
  check_rule_fails(split_freely(attention_op<causal_with_sinks>(false), 's'), "out");
  check_rule_fails(split_freely(attention_op<causal_with_sinks>(false), 't'), "out");
  check_rule_fails(split_freely(attention_op<with_alibi>(false), 's'), "out");
  for (const char axis : {'b', 's', 'h'})
    check_rule_fails(split_freely(attention_op<with_dropout>(false), axis), "out");
}

TEST_CASE("a bias that all samples share gets a gradient that is summed across them") {
  sharded_op op = attention_op<unmasked>(true);
  op.rule = sh::with_output(sh::with_input(op.rule, "bias", "s (h g) t"), "dbias", "s (h g) t", sh::combine::sum);
  op.run = [](rank_call& call) {
    const fo::head_extents shape{1, call.length('s'), call.length('h') * call.length('g'), call.length('t')};
    const auto bias = fo::bias(fo::heads(call.vector("bias").data, shape), fo::heads(call.vector("dbias").data, shape));
    return run_attention(call, {}, fo::score_rules(bias));
  };
  check_rule_holds(op);
}
#endif

}  // namespace fusedops_test
