// The rules of the ops that reduce along each row: norms, softmax and cross entropy.
//
// `leading` names the axes that make the rows, a letter each. The columns are c.
#pragma once

#include "../../ops/loss/options.hpp"
#include "detail/windows.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

constexpr sharding::rule finish_norm_rule(rule_editor& edit) {
  return edit.whole("c", "a norm's statistics come from the whole row").rule;
}

constexpr sharding::rule finish_softmax_rule(rule_editor& edit, const key_window& window) {
  const bounded_text leading = edit.rule.leading;
  const std::string_view rows = leading;
  if (!rows.empty()) apply_window(edit, rows.substr(rows.size() - 1), window);
  return edit.whole("c", "a softmax sums over the whole row").rule;
}

constexpr const char* loss_dimensions(reduction reduces) { return reduces == reduction::none ? "..." : ""; }

constexpr rule_editor& add_loss(rule_editor& edit, reduction reduces) {
  edit.input("logits", "... c").input("labels", "...").output("loss", loss_dimensions(reduces));
  return reduces == reduction::sum ? edit.summed("loss", "...") : edit;
}

constexpr sharding::rule finish_loss_rule(rule_editor& edit, reduction reduces) {
  if (reduces == reduction::mean) {
    edit.whole("...", "a mean needs the count of all ranks; take reduction::sum, and divide by that count");
  }
  return edit.whole("c", "this call needs all classes of a row").rule;
}

}  // namespace detail

namespace sharding {

constexpr rule rms_norm(std::string_view leading = "m") {
  detail::rule_editor edit("rms_norm", leading);
  edit.input("x", "... c").input("weight", "c").output("y", "... c").output("rstd", "...");
  return detail::finish_norm_rule(edit);
}

constexpr rule layer_norm(std::string_view leading = "m") {
  detail::rule_editor edit("layer_norm", leading);
  edit.input("x", "... c").input("weight", "c").input("bias", "c");
  edit.output("y", "... c").output("mean", "...").output("rstd", "...");
  return detail::finish_norm_rule(edit);
}

constexpr rule rms_norm_backward(std::string_view leading = "m") {
  detail::rule_editor edit("rms_norm_backward", leading);
  edit.input("dy", "... c").input("x", "... c").input("weight", "c").input("rstd", "...");
  edit.output("dx", "... c").output("dweight", "c", combine::sum);
  return detail::finish_norm_rule(edit);
}

constexpr rule layer_norm_backward(std::string_view leading = "m") {
  detail::rule_editor edit("layer_norm_backward", leading);
  edit.input("dy", "... c").input("x", "... c").input("weight", "c").input("mean", "...").input("rstd", "...");
  edit.output("dx", "... c").output("dweight", "c", combine::sum).output("dbias", "c", combine::sum);
  return detail::finish_norm_rule(edit);
}

/// Also for `log_softmax`. With a window, the last leading axis is that of the queries.
constexpr rule softmax(std::string_view leading = "m", const key_window& window = {}) {
  detail::rule_editor edit("softmax", leading);
  return detail::finish_softmax_rule(edit.input("x", "... c").output("y", "... c"), window);
}

constexpr rule softmax_backward(std::string_view leading = "m", const key_window& window = {}) {
  detail::rule_editor edit("softmax_backward", leading);
  return detail::finish_softmax_rule(edit.input("dy", "... c").input("y", "... c").output("dx", "... c"), window);
}

constexpr rule cross_entropy(std::string_view leading = "m", reduction reduces = reduction::mean) {
  detail::rule_editor edit("cross_entropy", leading);
  return detail::finish_loss_rule(detail::add_loss(edit, reduces).output("logsumexp", "..."), reduces);
}

constexpr rule cross_entropy_with_grad(std::string_view leading = "m", reduction reduces = reduction::mean) {
  detail::rule_editor edit("cross_entropy_with_grad", leading);
  return detail::finish_loss_rule(detail::add_loss(edit, reduces).output("dlogits", "... c"), reduces);
}

constexpr rule cross_entropy_backward(std::string_view leading = "m", reduction reduces = reduction::mean) {
  detail::rule_editor edit("cross_entropy_backward", leading);
  edit.input("dloss", detail::loss_dimensions(reduces)).input("logits", "... c").input("labels", "...");
  return detail::finish_loss_rule(edit.input("logsumexp", "...").output("dlogits", "... c"), reduces);
}

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
