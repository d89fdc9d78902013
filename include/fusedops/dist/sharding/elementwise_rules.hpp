// The rules of quantizing and of the activations. Only what is fused into them restricts their splits.
//
// `leading` names the axes that make the rows, a letter each. The columns are c.
#pragma once

#include "quantized.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {
constexpr sharding::rule finish_packed_rule(rule_editor& edit) {
  return edit.whole("p", "a gate and the value that it gates must be on one rank").rule;
}
}  // namespace detail

namespace sharding {

/// A plain copy, until "y" is made `transposed` or `quantized`.
constexpr rule quantize(std::string_view leading = "m") {
  return detail::rule_editor("quantize", leading).input("x", "... c").output("y", "... c").rule;
}

template <class Mode>
constexpr rule dequantize(std::string_view leading = "m") {
  return quantized<Mode>(detail::rule_editor("dequantize", leading).input("x", "... c").output("y", "... c").rule, "x");
}

constexpr rule amax(std::string_view leading = "m") {
  return detail::rule_editor("amax", leading).input("x", "... c").output("amax", "", combine::max).rule;
}

constexpr rule activate(std::string_view leading = "m") {
  return detail::rule_editor("activate", leading).input("x", "... c").output("y", "... c").rule;
}

constexpr rule activate_backward(std::string_view leading = "m") {
  detail::rule_editor edit("activate_backward", leading);
  return edit.input("dy", "... c").input("x", "... c").output("dx", "... c").rule;
}

constexpr rule gated(std::string_view leading = "m") {
  return detail::rule_editor("gated", leading).input("gate", "... c").input("up", "... c").output("y", "... c").rule;
}

constexpr rule gated_backward(std::string_view leading = "m") {
  detail::rule_editor edit("gated_backward", leading);
  edit.input("dy", "... c").input("gate", "... c").input("up", "... c");
  return edit.output("dgate", "... c").output("dup", "... c").rule;
}

/// For one matrix with both halves. Its columns are two dimensions, of which p has the extent 2, so that a shard has
/// the same range of each half.
constexpr rule packed_gated(std::string_view leading = "m") {
  detail::rule_editor edit("gated", leading);
  return detail::finish_packed_rule(edit.input("x", "... | p c").output("y", "... c"));
}

constexpr rule packed_gated_backward(std::string_view leading = "m") {
  detail::rule_editor edit("gated_backward", leading);
  return detail::finish_packed_rule(edit.input("dy", "... c").input("x", "... | p c").output("dx", "... | p c"));
}

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
