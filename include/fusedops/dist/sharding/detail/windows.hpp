// What a causal or sliding window asks of the axis of the queries.
#pragma once

#include "../../../core/key_window.hpp"
#include "rule_editor.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

// A call counts its queries from 0. An offset can only be folded into the window's sides, which cannot be negative.
constexpr void apply_window(rule_editor& edit, std::string_view queries, const key_window& window) {
  if (window.left == key_window::unbounded && window.right == key_window::unbounded) return;
  if (window.left == key_window::unbounded && window.aligned == diagonal::top_left) {
    edit.with_offset(queries, "add the index of the shard's first query to window.right");
  } else {
    edit.whole(queries, "this window cannot be moved to a shard's first query");
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
