// The property: shards that a rule allows, combined as it says, give the unsharded result.
//
// Nothing here knows an op. Shapes, cuts, copies and reductions all come from the rule.
#pragma once

#include <algorithm>

#include "rank_call.hpp"
#include "support/random.hpp"

namespace fusedops_test {

struct value_range {
  double low = -2;
  double high = 2;
  bool is_integer = false;
};

struct sharded_op {
  sh::rule rule;
  std::map<char, index_t> extents;
  fo::status (*run)(rank_call&);
  std::map<std::string, value_range> drawn{};
  named_values fixed{};
  /// Relative to a result's largest magnitude, where ranks add. All else must have the same bits.
  double sum_error = 0x1p-18;
  /// Along this axis the op does not promise the same bits, so all results get the error of a sum.
  char reorders_sums = 0;
};

/// The parts of each axis. There is a rank for each combination.
using mesh = std::map<char, std::vector<sh::range>>;

inline std::vector<shard> shards_of(const mesh& parts) {
  std::vector<shard> shards(1);
  for (const auto& [axis, ranges] : parts) {
    std::vector<shard> more;
    for (const sh::range& part : ranges) {
      for (shard next : shards) {
        next[axis] = part;
        more.push_back(next);
      }
    }
    shards = std::move(more);
  }
  return shards;
}

inline std::string text_of(const mesh& parts) {
  std::string result;
  for (const auto& [axis, ranges] : parts) {
    if (ranges.size() == 1) continue;
    for (const sh::range& part : ranges) result += text(" %c[%ld, %ld)", axis, part.begin, part.end);
  }
  return result;
}

class sharding_property {
 public:
  explicit sharding_property(const sharded_op& op) : op_(op), rule_(op.rule) {
    for (const sh::axis& axis : rule_.axes) whole_[axis.name] = {axis.name, op.extents.at(axis.name)};
    for (const sh::tensor& described : rule_.tensors) {
      if (!described.is_output) inputs_[described.name.c_str()] = draw_input(described);
    }
  }

  /// Empty if all splits agree with the unsharded call.
  std::string first_complaint() {
    std::string complaint = run_rank(whole_, false, {}, expected_);
    if (!complaint.empty()) return "unsharded: " + complaint;
    std::string cuttable;
    for (const sh::axis& axis : rule_.axes) {
      if (axis.splits != sh::split::never && whole_.at(axis.name).extent > axis.block) cuttable += axis.name;
    }
    if (cuttable.empty()) return "no axis can be split";
    for (const mesh& parts : draw_meshes(cuttable)) {
      complaint = compare(parts);
      if (!complaint.empty()) return complaint + ", under the split" + text_of(parts);
    }
    return "";
  }

 private:
  numbers draw_input(const sh::tensor& described) {
    const std::string name = described.name.c_str();
    if (op_.fixed.count(name) != 0) return op_.fixed.at(name);
    const value_range range = op_.drawn.count(name) != 0 ? op_.drawn.at(name) : value_range{};
    const auto size = static_cast<index_t>(places_of(described, whole_).size());
    numbers values = random_.many_between(size, range.low, range.high + (range.is_integer ? 1 : 0));
    for (double& value : values) {
      // Heavy tails, or all blocks would have one scale, and a misplaced one would go unnoticed.
      if (op_.drawn.count(name) == 0 && random_.one_in(16)) value /= random_.between(0.1, 1);
      if (range.is_integer) value = std::floor(value);
    }
    return values;
  }

  /// Each axis cut alone, then each with an empty rank, then two at once.
  std::vector<mesh> draw_meshes(const std::string& cuttable) {
    mesh uncut;
    for (const auto& [axis, all] : whole_) uncut[axis] = {all};
    std::vector<mesh> meshes;
    for (const char axis : cuttable) meshes.emplace_back(uncut)[axis] = draw_parts(axis);
    for (const char axis : cuttable) {
      const index_t extent = whole_.at(axis).extent;
      const index_t edge = random_.one_in(2) ? 0 : extent;
      meshes.emplace_back(uncut)[axis].push_back({axis, extent, edge, edge});
    }
    const auto count = static_cast<index_t>(cuttable.size());
    for (int trial = is_small_run() ? 1 : 0; trial < 2 && count > 1; ++trial) {
      mesh& parts = meshes.emplace_back(uncut);
      const index_t first = random_.below(count);
      for (const index_t i : {first, (first + 1 + random_.below(count - 1)) % count}) {
        parts[cuttable[i]] = draw_parts(cuttable[i]);
      }
    }
    return meshes;
  }

  /// Two or three uneven parts.
  std::vector<sh::range> draw_parts(char name) {
    const int block = rule_.axes[rule_.find_axis(name)].block;
    const index_t extent = whole_.at(name).extent;
    const index_t blocks = entries_for(extent, block);
    std::vector<index_t> edges{0, (1 + random_.below(blocks - 1)) * block, extent};
    const index_t more = std::min(random_.below(blocks + 1) * block, extent);
    if (std::count(edges.begin(), edges.end(), more) == 0) edges.push_back(more);
    std::sort(edges.begin(), edges.end());
    std::vector<sh::range> parts;
    for (std::size_t i = 1; i < edges.size(); ++i) parts.push_back({name, extent, edges[i - 1], edges[i]});
    return parts;
  }

  /// Of the ranks that an input is summed across, the first with elements gets it.
  static bool gets_input(const sh::tensor& described, const shard& ranges) {
    return std::all_of(ranges.begin(), ranges.end(), [&](const auto& entry) {
      return !described.across.contains(entry.first) || (entry.second.begin == 0 && entry.second.end > 0);
    });
  }

  std::string run_rank(const shard& ranges, bool only_measures, const named_values& amaxes, named_values& outputs) {
    std::vector<sh::range> listed;
    for (const auto& entry : ranges) listed.push_back(entry.second);
    const fo::status allowed = sh::check(rule_, listed);
    if (!allowed.ok()) return allowed.message();

    rank_call call(rule_, ranges);
    call.only_measures = only_measures;
    call.inputs = amaxes;
    for (const sh::tensor& described : rule_.tensors) {
      if (described.is_output) continue;
      const numbers& all = inputs_.at(described.name.c_str());
      numbers& own = call.inputs[described.name.c_str()];
      const bool is_passed = gets_input(described, ranges);
      for (const index_t place : places_of(described, ranges)) own.push_back(is_passed ? all[place] : 0);
    }
    const fo::status result = op_.run(call);
    if (!result.ok()) return result.message();
    for (const sh::tensor& described : rule_.tensors) {
      if (described.is_output) outputs[described.name.c_str()] = call.read(described.name.c_str());
    }
    return "";
  }

  std::string compare(const mesh& parts) {
    const std::vector<shard> shards = shards_of(parts);
    std::vector<named_values> results(shards.size());
    const auto run_all = [&](bool only_measures, const named_values& amaxes) {
      std::string complaint;
      for (std::size_t i = 0; i < shards.size() && complaint.empty(); ++i) {
        complaint = run_rank(shards[i], only_measures, amaxes, results[i]);
      }
      return complaint;
    };

    named_values amaxes;
    for (const sh::tensor& described : rule_.tensors) {
      if (described.combines != sh::combine::max_before_cast) continue;
      std::string complaint = amaxes.empty() ? run_all(true, {}) : "";
      if (!complaint.empty()) return complaint;
      amaxes[described.name.c_str()] = copies_of(described, shards, results).begin()->second;
    }
    std::string complaint = run_all(false, amaxes);
    for (const sh::tensor& described : rule_.tensors) {
      if (!described.is_output || !complaint.empty()) continue;
      const auto copies = copies_of(described, shards, results);
      if (copies.empty()) complaint = std::string("no rank has ") + described.name.c_str();
      for (const auto& copy : copies) {
        if (complaint.empty()) complaint = difference(described, copy.second, error_of(described, parts));
      }
    }
    return complaint;
  }

  /// Ranks that differ along an axis that the tensor neither has nor combines across each make a whole copy of it.
  [[nodiscard]] std::map<std::string, numbers> copies_of(const sh::tensor& described, const std::vector<shard>& shards,
                                                         const std::vector<named_values>& results) const {
    std::string own_axes;
    for (const sh::dimension& dimension : described.dimensions) own_axes += {dimension.axis, dimension.inner};
    const std::size_t size = places_of(described, whole_).size();
    std::map<std::string, numbers> copies;
    for (std::size_t rank = 0; rank < shards.size(); ++rank) {
      std::string copy;
      bool is_empty = false;
      for (const auto& [axis, part] : shards[rank]) {
        if (own_axes.find(axis) != std::string::npos || described.across.contains(axis)) continue;
        copy += text("%ld ", part.begin);
        is_empty = is_empty || length_of(part) == 0;
      }
      // A rank without elements need not hold a copy: it writes no per-tensor scale.
      if (is_empty) continue;
      numbers& all = copies.try_emplace(copy, size).first->second;
      const numbers& own = results[rank].at(described.name.c_str());
      const std::vector<index_t> places = places_of(described, shards[rank]);
      for (std::size_t i = 0; i < places.size(); ++i) {
        double& value = all.at(places[i]);
        if (described.combines == sh::combine::sum) {
          value += own.at(i);
        } else if (described.combines == sh::combine::none || !(own.at(i) <= value)) {
          value = own.at(i);
        }
      }
    }
    return copies;
  }

  [[nodiscard]] double error_of(const sh::tensor& described, const mesh& parts) const {
    for (const auto& [axis, ranges] : parts) {
      const bool is_summed = described.combines == sh::combine::sum && described.across.contains(axis);
      if (ranges.size() > 1 && (is_summed || axis == op_.reorders_sums)) return op_.sum_error;
    }
    return 0;
  }

  /// NaN always differs, so that poison is noticed.
  [[nodiscard]] std::string difference(const sh::tensor& described, const numbers& actual, double error) const {
    const numbers& expected = expected_.at(described.name.c_str());
    double largest = 0;
    for (const double value : expected) largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] == expected.at(i) || std::fabs(actual[i] - expected[i]) <= error * largest) continue;
      return text("%s differs at %zu: %.9g, not %.9g", described.name.c_str(), i, actual[i], expected[i]);
    }
    return "";
  }

  const sharded_op& op_;
  const sh::rule& rule_;
  random_source random_{1};
  shard whole_;
  named_values inputs_;
  named_values expected_;
};

inline void check_rule_holds(const sharded_op& op) {
  INFO(std::string(op.rule.op));
  REQUIRE_MESSAGE(op.rule.ok(), std::string(op.rule.error));
  check_no_complaint(sharding_property(op).first_complaint());
}

/// For a rule that was spoiled. The complaint must be about the values of `name`.
inline void check_rule_fails(const sharded_op& op, const std::string& name) {
  const std::string complaint = sharding_property(op).first_complaint();
  CHECK_MESSAGE(complaint.rfind(name + " differs", 0) == 0, std::string(op.rule.op), ": ", complaint);
}

inline sharded_op uncombined(sharded_op op, const std::string& name) {
  sh::tensor& spoiled = op.rule.tensors[op.rule.find_tensor(name)];
  spoiled.combines = sh::combine::none;
  spoiled.across = {};
  return op;
}

inline sharded_op split_freely(sharded_op op, char axis) {
  op.rule.axes[op.rule.find_axis(axis)].splits = sh::split::freely;
  return op;
}

inline sharded_op with_block(sharded_op op, char axis, int block) {
  op.rule.axes[op.rule.find_axis(axis)].block = block;
  return op;
}

}  // namespace fusedops_test
