// Changes to any op's rule. Most are named after the argument types that fuse the same work into the call.
//
// Each returns a new rule, with new tensors after the old ones.
#pragma once

#include "detail/rule_editor.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace sharding {

/// `dimensions` is as in "b (h g) q" or "... | c". A broadcast dimension is left out.
constexpr rule with_input(const rule& base, std::string_view name, std::string_view dimensions) {
  return detail::rule_editor(base).input(name, dimensions).rule;
}

/// The output is combined across all axes that it lacks.
constexpr rule with_output(const rule& base, std::string_view name, std::string_view dimensions,
                           combine combines = combine::none) {
  return detail::rule_editor(base).output(name, dimensions, combines).rule;
}

/// For an optional argument that the call leaves out.
constexpr rule without(const rule& base, std::string_view name) {
  detail::rule_editor edit(base);
  if (edit.has(name)) edit.rule.tensors.remove(base.find_tensor(name));
  return edit.rule;
}

/// The rule keeps the pointer `why`.
constexpr rule keep_whole(const rule& base, std::string_view axes, const char* why) {
  return detail::rule_editor(base).whole(axes, why).rule;
}

/// Adds `copy`, which is split and combined as `name` is.
constexpr rule both(const rule& base, std::string_view name, std::string_view copy) {
  detail::rule_editor edit(base);
  return edit.has(name) ? edit.add(copy, edit.tensor(name)).rule : edit.rule;
}

/// Adds the input "residual" and the output "sum" to a norm.
constexpr rule add_residual(const rule& norm) {
  detail::rule_editor edit(both(both(norm, "x", "residual"), "x", "sum"));
  if (edit.has("sum")) edit.tensor("sum").is_output = true;
  return edit.rule;
}

/// Adds the input `bias`, with the columns of the input `name`.
constexpr rule add_bias(const rule& base, std::string_view name, std::string_view bias = "bias") {
  detail::rule_editor edit(base);
  if (!edit.has(name)) return edit.rule;
  const tensor biased = edit.tensor(name);
  edit.require(!biased.is_output, "add_bias takes an input");
  tensor vector;
  detail::copy_dimensions(vector, biased, biased.row_dimensions, biased.dimensions.size());
  return edit.add(bias, vector).rule;
}

/// Adds the output `dbias`: the sums down the columns of the output `name`.
constexpr rule with_bias_grad(const rule& base, std::string_view name, std::string_view dbias = "dbias") {
  detail::rule_editor edit(base);
  if (!edit.has(name)) return edit.rule;
  const tensor gradient = edit.needs_final_values(name).tensor(name);
  edit.require(gradient.is_output, "with_bias_grad takes an output");
  tensor sums;
  sums.is_output = true;
  detail::copy_dimensions(sums, gradient, gradient.row_dimensions, gradient.dimensions.size());
  return edit.add(dbias, sums).summed(dbias, detail::axes_of(gradient, 0, gradient.row_dimensions)).rule;
}

/// Adds the output `amax`, of the output `name`.
constexpr rule with_amax(const rule& base, std::string_view name, std::string_view amax = "amax") {
  detail::rule_editor edit(base);
  if (!edit.has(name)) return edit.rule;
  const tensor measured = edit.needs_final_values(name).tensor(name);
  edit.require(measured.is_output, "with_amax takes an output");
  return edit.add(amax, {{}, true, {}, 0, combine::max, detail::axes_of(measured)}).rule;
}

/// For `dropped` and `stochastic`, if the ranks must draw the very numbers of the unsharded call. With a key for each
/// rank the draws differ but are as good, and the rule needs no change.
constexpr rule with_random_bits(const rule& base, std::string_view name) {
  detail::rule_editor edit(base);
  if (!edit.has(name)) return edit.rule;
  const detail::bounded_text axes = detail::axes_of(edit.tensor(name));
  return edit.needs_final_values(name).whole(axes, "random bits follow from the row and column within the call").rule;
}

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
