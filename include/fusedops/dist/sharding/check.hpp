// Whether a rule allows a shard.
#pragma once

#include <initializer_list>

#include "../../core/status.hpp"
#include "rule.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

inline status check_axis_range(const sharding::rule& rule, const sharding::range& part) {
  constexpr status_code invalid = status_code::invalid_argument;
  const int place = rule.find_axis(part.axis);
  if (place < 0) return status::error(invalid, rule.op, "there is no axis '%c'", part.axis);
  const sharding::axis& axis = rule.axes[place];
  const long long extent = part.extent;
  const long long begin = part.begin;
  const long long end = part.end;
  if (begin < 0 || begin > end || end > extent) {
    return status::error(invalid, rule.op, "[%lld, %lld) is no range of axis %c, which has %lld elements", begin, end,
                         axis.name, extent);
  }
  if (axis.splits == sharding::split::never && end - begin != extent) {
    return status::error(invalid, rule.op, "axis %c must stay whole, but the shard has [%lld, %lld) of %lld: %s",
                         axis.name, begin, end, extent, axis.note);
  }
  if (axis.needs_whole_blocks && extent % axis.block != 0) {
    return status::error(invalid, rule.op,
                         "axis %c has %lld elements, so scale blocks of %d would run on into the next index of the "
                         "axis outside it; pad it, or make the two one axis",
                         axis.name, extent, axis.block);
  }
  for (const long long edge : {begin, end}) {
    if (edge % axis.block == 0 || edge == extent) continue;
    return status::error(invalid, rule.op,
                         "the shard has [%lld, %lld) of %lld along axis %c, which cuts the scale block of %d that "
                         "begins at %lld",
                         begin, end, extent, axis.name, axis.block, edge - edge % axis.block);
  }
  return {};
}

}  // namespace detail

namespace sharding {

/// `shard` is a braced list or any container of `range`s. An axis that it leaves out is whole, but its extent must be
/// given if it `needs_whole_blocks`.
///
/// Fails if the shard splits a whole axis or cuts a scale block, and on a bad range or a rule with an error.
template <class Ranges = std::initializer_list<range>>
status check(const rule& rule, const Ranges& shard) {
  constexpr status_code invalid = status_code::invalid_argument;
  if (!rule.ok()) return status::error(invalid, rule.op, "in its sharding rule, %s", rule.error);
  detail::bounded_text given;
  for (const range& part : shard) {
    if (given.contains(part.axis)) return status::error(invalid, rule.op, "axis %c has two ranges", part.axis);
    const status result = detail::check_axis_range(rule, part);
    if (!result.ok()) return result;
    given.add(part.axis);
  }
  for (const axis& axis : rule.axes) {
    if (!axis.needs_whole_blocks || given.contains(axis.name)) continue;
    return status::error(invalid, rule.op, "axis %c must hold whole scale blocks of %d, so its extent is needed",
                         axis.name, axis.block);
  }
  return {};
}

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
