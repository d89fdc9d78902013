// The rules of attention and RoPE.
//
// The axes are b for the batch, s for queries or tokens, t for keys, h for heads, and d and e for the sizes of a key
// and a value. In attention h counts the heads of the keys, and g the query heads that share one. There are l packed
// sequences, with n starts.
#pragma once

#include "detail/windows.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace sharding {

/// What the call uses, as far as it changes the rule.
struct attention_form {
  key_window window{};
  bool dropout = false;  ///< and the ranks must draw the very mask of the unsharded call
  bool alibi = false;    ///< adds "slopes"
  bool sinks = false;    ///< adds "sinks", and "dsinks" in backward
  bool lengths = false;  ///< adds "query_lengths" and "key_lengths"
  bool packed = false;   ///< adds "query_starts" and "key_starts"
};

enum class rope_positions : std::uint8_t {
  by_index,
  given,  ///< adds "positions"
};

}  // namespace sharding

namespace FUSEDOPS_DETAIL {

/// Comes after the call's own inputs.
constexpr void add_attention_options(rule_editor& edit, const sharding::attention_form& form) {
  edit.whole("d e", "a product sums over a head's channels, in one pass or the other");
  edit.whole("t", "a softmax sums over all keys; merge_attention joins the results of parts");
  apply_window(edit, "s", form.window);
  if (form.dropout) {
    edit.whole("s h g", "dropout's bits follow from the query, the head and the number of heads within the call");
    edit.with_offset("b", "add the shard's first sample, times the query heads, times 0x9E3779B97F4A7C15, to the seed");
  }
  if (form.alibi) edit.input("slopes", "(h g)").whole("s", "ALiBi counts queries from the start of the call");
  if (form.sinks) edit.input("sinks", "(h g)");
  if (form.lengths) {
    const char* sequences = form.packed ? "l" : "b";
    edit.input("query_lengths", sequences).input("key_lengths", sequences);
    edit.whole("s", "lengths count from the start of a sample");
  }
  if (form.packed) {
    edit.input("query_starts", "n").input("key_starts", "n");
    edit.whole(form.lengths ? "b s n l" : "b s n", "only the device knows where packed sequences begin");
  }
}

constexpr sharding::rule rope_rule(const char* op, std::string_view from, std::string_view to,
                                   sharding::rope_positions positions) {
  rule_editor edit(op);
  edit.input(from, "b s h d").input("table", "p f").output(to, "b s h d");
  edit.whole("d f", "a rotation pairs channels across a head").whole("p", "any token may have any position");
  if (positions == sharding::rope_positions::given) return edit.input("positions", "b s").rule;
  return edit.with_offset("s", "pass the index of the shard's first token in first_positions").rule;
}

}  // namespace detail

namespace sharding {

constexpr rule attention(const attention_form& form = {}) {
  detail::rule_editor edit("attention");
  edit.input("q", "b s (h g) d").input("k", "b t h d").input("v", "b t h e");
  detail::add_attention_options(edit, form);
  return edit.output("out", "b s (h g) e").output("lse", "b (h g) s").rule;
}

constexpr rule attention_backward(const attention_form& form = {}) {
  detail::rule_editor edit("attention_backward");
  edit.input("dout", "b s (h g) e").input("q", "b s (h g) d").input("k", "b t h d").input("v", "b t h e");
  edit.input("out", "b s (h g) e").input("lse", "b (h g) s");
  detail::add_attention_options(edit, form);
  edit.output("dq", "b s (h g) d").output("dk", "b t h d").output("dv", "b t h e");
  edit.summed("dk", "s g").summed("dv", "s g");
  if (form.sinks) edit.output("dsinks", "(h g)").summed("dsinks", "b s");
  return edit.rule;
}

/// The table has p positions and f pairs.
constexpr rule rope(rope_positions positions = rope_positions::by_index) {
  return detail::rope_rule("rope", "x", "y", positions);
}

constexpr rule rope_backward(rope_positions positions = rope_positions::by_index) {
  return detail::rope_rule("rope_backward", "dy", "dx", positions);
}

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
