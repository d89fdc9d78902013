// LAMB's two stages on ranks that each hold a part of every tensor. The reference is that of the whole.
#pragma once

#include "rule_problems.hpp"

namespace fusedops_test {

/// `Form` is one of `lamb_problem`. The ranks share the step counter.
template <class Form>
struct sharded_lamb : Form {
  using Form::Form;
  using shards = std::vector<list_problem::span>;
  static constexpr int ranks = 3;

  template <class Context>
  fo::status call(Context& ctx, environment& env) {
    const shards whole = this->spans;
    const std::vector<shards> of_rank = cut(whole);
    const fo::extents shape{this->rows, 2};
    fo::lamb_options options = Form::options();
    std::int64_t* const steps = this->counter();

    numbers sums(2 * this->rows);
    for (const shards& own : of_rank) {
      this->spans = own;
      const buffer<float> squares(shape);
      require_ok(this->with_lists(ctx, [&](const auto&... lists) {
        env.lend_workspace(ctx, fo::lamb_moments_workspace_bytes(ctx, lists..., steps, squares.vector(), options));
        return fo::lamb_moments(ctx, lists..., steps, squares.vector(), options);
      }));
      squares.expect_guards_intact();
      const numbers local = squares.read();
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += local[i];
    }
    const buffer<float> squares(shape, sums);
    for (const shards& own : of_rank) {
      this->spans = own;
      options.control.advance_step = &own == &of_rank.back();
      require_ok(this->with_lists(ctx, [&](const auto& /*grads*/, const auto&... lists) {
        return fo::lamb_apply(ctx, lists..., steps, squares.vector(), options);
      }));
    }
    squares.expect_unchanged();
    this->spans = whole;
    return {};
  }

 private:
  /// Uneven, and a third of them empty.
  std::vector<shards> cut(const shards& whole) {
    std::vector<shards> of_rank(ranks);
    for (list_problem::span rest : whole) {
      for (int rank = 0; rank < ranks; ++rank) {
        const index_t drawn = this->random.one_in(3) ? 0 : this->random.below(rest.size + 1);
        const index_t size = rank == ranks - 1 ? rest.size : drawn;
        of_rank[rank].push_back({rest.first, size});
        rest = {rest.first + size, rest.size - size};
      }
    }
    return of_rank;
  }
};

}  // namespace fusedops_test
