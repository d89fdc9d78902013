// The rules of the matrix products. Forward sums over k and has n columns; the grouped calls have m rows in g groups.
#pragma once

#include "detail/rule_editor.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {
constexpr rule_editor& add_group_sizes(rule_editor& edit) {
  edit.input("group_sizes", "g").whole("g", "only the device knows which rows belong to a group");
  return edit.with_offset("m", "group_sizes must count only the rows that the shard has of each group");
}
}  // namespace detail

namespace sharding {

constexpr rule gemm(std::string_view leading = "m") {
  detail::rule_editor edit("gemm", leading);
  return edit.input("a", "... k").input("b", "k n").output("c", "... n", combine::sum).rule;
}

constexpr rule linear(std::string_view leading = "m") {
  detail::rule_editor edit("linear", leading);
  edit.input("x", "... k").input("weight", "n k").input("bias", "n").output("y", "... n", combine::sum);
  // Or each rank along k would add it once more.
  return edit.summed("bias", "k").rule;
}

constexpr rule linear_backward(std::string_view leading = "m") {
  detail::rule_editor edit("linear_backward", leading);
  edit.input("dy", "... n").input("x", "... k").input("weight", "n k");
  edit.output("dx", "... k", combine::sum).output("dweight", "n k", combine::sum);
  return edit.output("dbias", "n").summed("dbias", "...").rule;
}

/// How each group's matrix lies in memory.
enum class group_matrices : std::uint8_t {
  k_by_n,
  n_by_k,  ///< the call takes `transposed(b)`
};

constexpr rule grouped_gemm(group_matrices stored = group_matrices::k_by_n) {
  detail::rule_editor edit("grouped_gemm");
  edit.input("a", "m k").input("b", stored == group_matrices::k_by_n ? "g k | n" : "g n | k");
  return detail::add_group_sizes(edit).output("c", "m n").summed("c", "k").rule;
}

constexpr rule grouped_gemm_weight_grad() {
  detail::rule_editor edit("grouped_gemm_weight_grad");
  edit.input("dy", "m n").input("x", "m k");
  return detail::add_group_sizes(edit).output("dweight", "g n | k", combine::sum).rule;
}

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
