// A problem with a row map, and the sort that makes one. The rows are the tokens, and the seed decides k, the
// capacity, and which choices have no expert.
#pragma once

#include <fusedops/ops/moe/sort.hpp>

#include "support/problem.hpp"

namespace fusedops_test {

/// What `moe_sort` must write: each expert in turn collects its choices.
struct sorted_choices {
  numbers rows, choices, group_sizes;

  sorted_choices(const numbers& experts, index_t expert_count, index_t capacity)
      : rows(experts.size(), -1), choices(capacity, -1), group_sizes(expert_count) {
    std::vector<std::vector<std::size_t>> of_expert(expert_count);
    for (std::size_t i = 0; i < experts.size(); ++i) {
      if (experts[i] >= 0 && experts[i] < static_cast<double>(expert_count)) {
        of_expert[static_cast<std::size_t>(experts[i])].push_back(i);
      }
    }
    index_t row = 0;
    for (index_t expert = 0; expert < expert_count; ++expert) {
      for (const std::size_t choice : of_expert[expert]) {
        if (row == capacity) return;
        rows[choice] = static_cast<double>(row);
        choices[row++] = static_cast<double>(choice);
        ++group_sizes[expert];
      }
    }
  }
};

class map_problem : public problem {
 protected:
  const index_t k;
  const index_t capacity;
  operand &map_rows, &map_choices;

  map_problem(const problem_spec& spec, bool writes_map)
      : problem(spec),
        k(use() == usage::mixed ? 1 + random.below(random.one_in(3) ? 11 : 3) : 3),
        capacity(drawn_capacity()),
        map_rows(writes_map ? output("map.rows", role::matrix, dtype::i32, {rows, k})
                            : input("map.rows", role::matrix, dtype::i32, {rows, k})),
        map_choices(writes_map ? output("map.choices", role::free_vector, dtype::i32, {1, capacity})
                               : input("map.choices", role::free_vector, dtype::i32, {1, capacity})) {}

  [[nodiscard]] fo::moe_row_map map() const {
    return {map_rows.as_matrix<std::int32_t>(), map_choices.as_vector<std::int32_t>()};
  }

  /// Uniform or skewed, so that some experts get nothing.
  numbers drawn_experts(index_t count) {
    const double skew = random.one_in(2) ? 1 : 6;
    const bool has_gaps = use() == usage::mixed && random.one_in(2);
    numbers drawn = random.many_between(rows * k, 0, 1);
    for (double& each : drawn) {
      each = has_gaps && random.one_in(4) ? -1 : std::floor(std::pow(each, skew) * static_cast<double>(count));
    }
    return drawn;
  }

  static bool has_bad_index(const numbers& indices, index_t count) {
    const auto is_bad = [&](double index) { return index < -1 || index >= static_cast<double>(count); };
    return std::any_of(indices.begin(), indices.end(), is_bad);
  }

 private:
  /// A multiple of 8 gives a transposed output its aligned kernel.
  index_t drawn_capacity() {
    if (use() != usage::mixed || random.one_in(3)) return rows * k;
    return random.one_in(2) ? (rows * k + 7) / 8 * 8 : random.below(rows * k * 3 / 2 + 20);
  }
};

/// The columns are the experts.
class sort_problem : public map_problem {
 public:
  sort_problem(const problem_spec& spec, dtype index, dtype size)
      : map_problem(spec, true),
        experts(input("experts", role::matrix, index, {rows, k})),
        group_sizes(output("group_sizes", role::per_column, size)) {}

  void draw_inputs() override {
    experts.assign(drawn_experts(cols));
    // Poison reads as -1, which is a result here.
    for (operand* part : {&map_rows, &map_choices}) part->assign({-77});
  }

 protected:
  operand &experts, &group_sizes;

  [[nodiscard]] std::uint32_t expected_faults() const override {
    return has_bad_index(experts.values(), cols) ? fo::fault::index_out_of_range : 0;
  }

  void compare_outputs() const override {
    const sorted_choices expected(experts.values(), cols, capacity);
    map_rows.expect(exactly(expected.rows));
    map_choices.expect(exactly(expected.choices));
    group_sizes.expect(exactly(expected.group_sizes));
  }
};

template <class Index, class Size>
struct sort : sort_problem {
  explicit sort(const problem_spec& spec) : sort_problem(spec, dtype_of<Index>, dtype_of<Size>) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    const auto chosen = experts.as_matrix<Index>();
    env.lend_workspace(ctx, fo::moe_sort_workspace_bytes(ctx, chosen, map(), group_sizes.as_vector<Size>()));
    return fo::moe_sort(ctx, chosen, map(), group_sizes.as_vector<Size>());
  }
};

}  // namespace fusedops_test
