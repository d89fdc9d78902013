// Prints a rule for JAX's `custom_partitioning`.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "check.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace sharding {

/// The arguments of `def_partition`, by their names there. The sizes are passed as keywords.
struct shardy_rule {
  std::string sharding_rule;
  std::vector<std::pair<std::string, index_t>> factor_sizes;
  std::vector<std::string> reduction_factors;
  std::vector<std::string> need_replication_factors;
};

}  // namespace sharding

namespace FUSEDOPS_DETAIL {

/// Shardy's dimensions are exact products of factors, none of which may be 1, so the text depends on the extents.
class shardy_printer {
 public:
  shardy_printer(const sharding::rule& rule, std::vector<index_t> extents)
      : rule_(rule), extents_(std::move(extents)) {}

  sharding::shardy_rule print() {
    sharding::shardy_rule printed;
    // In two statements, because JAX wants the lists of factors in the order of their first use.
    printed.sharding_rule = tensors(false);
    printed.sharding_rule += " -> " + tensors(true);
    for (const factor& used : used_) {
      if (!used.stands_alone) printed.factor_sizes.emplace_back(used.name, used.size);
      if (used.is_whole) {
        printed.need_replication_factors.push_back(used.name);
      } else if (is_summed_in_all_outputs(used.axis)) {
        printed.reduction_factors.push_back(used.name);
      }
    }
    return printed;
  }

 private:
  struct factor {
    std::string name;
    char axis;
    index_t size;
    bool is_whole;
    bool stands_alone = false;  ///< as some dimension, from which JAX takes its size
  };

  /// The factors of an axis at one entry for each `per` elements: the count of its longest blocks, and the steps down
  /// from each block length to the next. An axis that is not several full blocks has no such form, and stays whole.
  [[nodiscard]] std::vector<factor> factors_of(char name, int per) const {
    const int place = rule_.find_axis(name);
    const sharding::axis& axis = rule_.axes[place];
    const index_t extent = extents_[place];
    const std::string letter(1, name);
    const bool has_even_blocks = axis.block == 1 || (extent % axis.block == 0 && extent > axis.block);
    if (axis.splits == sharding::split::never || !has_even_blocks) {
      return {{per == 1 ? letter : letter + "_per_" + std::to_string(per), name, ceil_div(extent, per), true}};
    }
    std::vector<factor> factors{{letter, name, extent / axis.block, false}};
    for (int block = axis.block; block > per;) {
      const int shorter = next_shorter_block(name, block);
      factors.push_back({letter + "_in_" + std::to_string(block), name, block / shorter, true});
      block = shorter;
    }
    return factors;
  }

  [[nodiscard]] int next_shorter_block(char axis, int block) const {
    int next = 1;
    for (const sharding::tensor& tensor : rule_.tensors) {
      for (const sharding::dimension& dimension : tensor.dimensions) {
        if (dimension.axis == axis && dimension.per < block) next = larger(next, dimension.per);
      }
    }
    return next;
  }

  /// Shardy has no other kind of reduction: none that is a max, and none of a factor that some result has.
  [[nodiscard]] bool is_summed_in_all_outputs(char axis) const {
    for (const sharding::tensor& tensor : rule_.tensors) {
      if (tensor.is_output && (tensor.combines != sharding::combine::sum || !tensor.across.contains(axis)))
        return false;
    }
    return true;
  }

  void note_use(const factor& next, bool stands_alone) {
    std::size_t place = 0;
    while (place < used_.size() && used_[place].name != next.name) ++place;
    if (place == used_.size()) used_.push_back(next);
    if (stands_alone) used_[place].stands_alone = true;
  }

  std::string text_of(const sharding::dimension& dimension) {
    std::vector<factor> all = factors_of(dimension.axis, dimension.per);
    if (dimension.inner != 0) {
      for (const factor& inner : factors_of(dimension.inner, 1)) all.push_back(inner);
    }
    std::vector<factor> shown;
    for (const factor& next : all) {
      if (next.size != 1) shown.push_back(next);
    }
    if (shown.empty()) shown.push_back(all[0]);
    std::string text;
    for (const factor& next : shown) {
      note_use(next, shown.size() == 1);
      text += (text.empty() ? "" : " ") + next.name;
    }
    return shown.size() == 1 ? text : "(" + text + ")";
  }

  std::string tensors(bool outputs) {
    std::string text;
    const char* before_tensor = "";
    for (const sharding::tensor& tensor : rule_.tensors) {
      if (tensor.is_output != outputs) continue;
      text += std::exchange(before_tensor, ", ");
      const char* before_dimension = "";
      for (const sharding::dimension& dimension : tensor.dimensions) {
        text += std::exchange(before_dimension, " ") + text_of(dimension);
      }
    }
    return text;
  }

  const sharding::rule& rule_;
  std::vector<index_t> extents_;  ///< for each axis, or -1 where it is not given
  std::vector<factor> used_;
};

inline bool is_factored(const sharding::rule& rule, const sharding::axis& axis) {
  for (const sharding::tensor& tensor : rule.tensors) {
    for (const sharding::dimension& dimension : tensor.dimensions) {
      if (dimension.inner != 0 && (dimension.axis == axis.name || dimension.inner == axis.name)) return true;
    }
  }
  return axis.block > 1 && axis.splits != sharding::split::never;
}

}  // namespace detail

namespace sharding {

/// `extents` is as the shard of `check`, and must have the axes that are split in blocks or are part of a pair.
/// Operands and results are in the order of the rule's tensors. Unlike the rest of the library, this allocates.
///
/// Fails, and leaves `printed` alone, as `check` does and on a missing extent.
template <class Ranges = std::initializer_list<range>>
status to_shardy(const rule& rule, const Ranges& extents, shardy_rule& printed) {
  const status checked = check(rule, extents);
  if (!checked.ok()) return checked;
  std::vector<index_t> by_axis(static_cast<std::size_t>(rule.axes.size()), -1);
  for (const range& part : extents) by_axis[rule.find_axis(part.axis)] = part.extent;
  for (int i = 0; i < rule.axes.size(); ++i) {
    if (by_axis[i] >= 0 || !detail::is_factored(rule, rule.axes[i])) continue;
    return status::error(status_code::invalid_argument, rule.op, "axis %c is factored, so its extent is needed",
                         rule.axes[i].name);
  }
  printed = detail::shardy_printer(rule, std::move(by_axis)).print();
  return {};
}

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
