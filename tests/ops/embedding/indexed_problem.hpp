// What the problems of all ops that look rows up in a table share.
#pragma once

#include "support/problem.hpp"

namespace fusedops_test {

class indexed_problem : public problem {
 protected:
  const index_t tokens;
  operand& indices;

  /// A `token_count` of zero leaves it to the spec: few where the table's stride may be huge.
  indexed_problem(const problem_spec& spec, dtype index, index_t token_count)
      : problem(spec),
        tokens(token_count > 0         ? token_count
               : use() == usage::mixed ? 1 + random.below(2 + 20000 / (cols + 80))
                                       : 3),
        indices(input("indices", role::per_row, index)) {}

  /// Uniform, or as skewed as text. The last token always occurs.
  void draw_indices() {
    const double skew = random.one_in(2) ? 1 : 8;
    numbers drawn = random.many_between(rows, 0, 1);
    for (double& each : drawn) each = std::floor(std::pow(each, skew) * static_cast<double>(tokens));
    if (rows > 0) drawn[0] = static_cast<double>(tokens - 1);
    indices.assign(drawn);
  }

  [[nodiscard]] bool is_token(double index) const { return index >= 0 && index < static_cast<double>(tokens); }

  [[nodiscard]] std::uint32_t expected_faults() const override {
    const numbers& all = indices.values();
    const bool are_good = std::all_of(all.begin(), all.end(), [&](double index) { return is_token(index); });
    return are_good ? 0 : fo::fault::index_out_of_range;
  }

  [[nodiscard]] expectation gathered(const numbers& table) const {
    expectation y(rows * cols, NAN);
    for (index_t row = 0; row < rows; ++row) {
      if (!is_token(indices[row])) continue;
      std::copy_n(table.begin() + static_cast<index_t>(indices[row]) * cols, cols, y.begin() + row * cols);
    }
    return y;
  }
};

}  // namespace fusedops_test
