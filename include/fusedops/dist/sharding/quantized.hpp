// Makes any tensor of a rule a quantized one, in either direction.
#pragma once

#include "../../scaling/modes.hpp"
#include "detail/rule_editor.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

/// Lays blocks along the rows or columns that the dimensions from `first` up to `last` make together.
constexpr void lay_blocks(rule_editor& edit, const sharding::tensor& data, int first, int last, int block) {
  if (block == 1) return;
  if (!edit.require(first < last && data.dimensions[last - 1].inner == 0, "scale blocks must run along one axis")) {
    return;
  }
  const int place = edit.rule.find_axis(data.dimensions[last - 1].axis);
  if (place < 0) return;  // the rule already has an error
  sharding::axis& innermost = edit.rule.axes[place];
  innermost.block = larger(innermost.block, block);
  if (last - first > 1) innermost.needs_whole_blocks = true;
}

/// The scales in the plain layout, lines by blocks.
template <class Facts>
constexpr sharding::tensor scales_of(const sharding::tensor& data) {
  const int rows = data.row_dimensions;
  const int all = data.dimensions.size();
  sharding::tensor scales;
  scales.is_output = data.is_output;
  const auto append = [&](int first, int last, int per) {
    scales.row_dimensions = scales.dimensions.size();
    copy_dimensions(scales, data, first, last);
    if (first < last) scales.dimensions[scales.dimensions.size() - 1].per = per;
  };
  if (Facts::runs_down) {
    append(rows, all, 1);
    append(0, rows, Facts::rows);
  } else if (Facts::has_blocks) {
    append(0, rows, Facts::line_rows);
    append(rows, all, Facts::cols);
  } else if (Facts::kind == mode_kind::row) {
    append(0, rows, 1);
  }
  return scales;
}

}  // namespace detail

namespace sharding {

/// The tensor is stored with its rows and columns exchanged. It comes before `quantized`, whose blocks are those of the
/// stored tensor.
constexpr rule transposed(const rule& base, std::string_view name) {
  detail::rule_editor edit(base);
  if (!edit.has(name)) return edit.rule;
  detail::bounded_text scales;
  scales.add(name);
  scales.add("_scales");
  edit.require(base.find_tensor(scales) < 0, "a tensor must be transposed before it is quantized");
  const tensor before = edit.tensor(name);
  tensor& after = edit.tensor(name);
  after.dimensions = {};
  detail::copy_dimensions(after, before, before.row_dimensions, before.dimensions.size());
  after.row_dimensions = after.dimensions.size();
  detail::copy_dimensions(after, before, 0, before.row_dimensions);
  return edit.rule;
}

/// Adds "<name>_scales", and "<name>_multiplier" and "<name>_amax" where the mode has them.
template <class Mode>
constexpr rule quantized(const rule& base, std::string_view name) {
  using facts = detail::facts_of_mode<Mode>;
  using detail::mode_kind;
  static_assert(facts::kind != mode_kind::invalid, "fusedops: this scaling mode does not exist");
  detail::rule_editor edit(base);
  if (!edit.has(name)) return edit.rule;
  const tensor data = edit.needs_final_values(name).tensor(name);
  const int rows = data.row_dimensions;
  const int all = data.dimensions.size();
  edit.add(name, detail::scales_of<facts>(data), "_scales");
  if (facts::has_blocks) {
    detail::lay_blocks(edit, data, 0, rows, facts::rows);
    detail::lay_blocks(edit, data, rows, all, facts::cols);
  }

  if (!data.is_output) return facts::kind == mode_kind::nvfp4 ? edit.add(name, {}, "_amax").rule : edit.rule;
  if (facts::kind == mode_kind::row) edit.whole(detail::axes_of(data, rows, all), "a row's scale comes from all of it");
  if (facts::kind == mode_kind::delayed) edit.add(name, {}, "_multiplier");
  if (facts::kind == mode_kind::delayed || facts::has_tensor_amax) {
    const combine combines = facts::has_tensor_amax ? combine::max_before_cast : combine::max;
    edit.add(name, {{}, true, {}, 0, combines, detail::axes_of(data)}, "_amax");
  }
  return edit.rule;
}

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
