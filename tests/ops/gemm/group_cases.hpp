// Test cases for the sizes of groups.
#pragma once

#include "cases.hpp"
#include "support/bad_indices.hpp"

namespace fusedops_test {

inline kind_list grouped_representatives() {
  kind_list chosen;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    if (kind.has_groups()) chosen.push_back(kind);
  }
  return chosen;
}

TEST_CASE("there may be no groups, or only empty ones") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : grouped_representatives()) {
    for (const numbers& sizes : {numbers{}, numbers{0}, numbers{0, 0, 0}}) {
      check_product(kind, with_drawn_options({9, 16, 32, sizes}, seed++));
    }
  }
}

TEST_CASE("each group takes its own matrix and scales, stacked or side by side, whether or not it starts aligned") {
  for (const product_kind& kind : kinds_under_test::all()) {
    if (kind.op != product_op::grouped_gemm) continue;
    for (std::uint64_t turn = 0; turn < 4; ++turn) {
      const index_t odd = turn < 2 ? 0 : 3;
      product_spec spec{20, 144 + odd, 48 + odd, {5, 6, 9}};
      spec.seed = turn;
      spec.side_by_side = turn % 2 == 1;
      check_product(kind, spec);
    }
  }
}

TEST_CASE("there may be thousands of groups") {
  random_source random(1);
  std::uint64_t seed = 0;
  for (const product_kind& kind : grouped_representatives()) {
    // Its own blocks of scales make each matrix of b large.
    if (!is_full_size() && kind.is_fp8()) continue;
    for (const index_t groups : {1025, 2500}) {
      if (groups > 1025 && (!is_full_size() || kind.is_fp8())) continue;
      const index_t tokens = is_full_size() ? 9000 : 30;
      product_spec spec{tokens, is_full_size() ? 16 : 2, is_full_size() ? 32 : 3, numbers(groups)};
      if (is_full_size()) {
        spec.group_sizes = draw_group_sizes(tokens, groups, random);
      } else {
        for (const index_t group : {0, 31, 64, 255, 256, 700, 1023, 1024}) spec.group_sizes[group] = 3;
      }
      spec = with_drawn_options(spec, seed++);
      spec.side_by_side = kind.is_fp8() || spec.side_by_side;
      check_product(kind, spec);
    }
  }
}

TEST_CASE("a negative size counts as 0 and a group ends at the last row, and both set the fault word") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : grouped_representatives()) {
    const dtype type = kind.vector_type.value_or(dtype::i32);
    const index_t tokens = is_full_size() ? 400 : 20;
    for (const double bad : bad_indices(type, static_cast<double>(tokens - 6))) {
      // The same size twice makes a plain sum wrap around.
      for (const numbers& sizes : {numbers{7, bad}, numbers{bad, bad, 5}}) {
        check_product(kind, with_drawn_options({tokens, 16, 16, sizes}, seed++));
      }
    }
  }
}

TEST_CASE("a group may start at any row") {
  for (const product_kind& kind : kinds_under_test::all()) {
    if (!kind.has_groups() || !(is_full_size() || (kind.is_fp8() && kind.sums_over_tokens()))) continue;
    // Groups inside a block of 128 scales, across one edge, and across two.
    product_spec spec{300, 16, 16, {3, 14, 110, 2, 135, 29}};
    if (is_full_size()) {
      spec = {0, 144, 48};
      for (index_t group = 0; group < 40; ++group) {
        const index_t size = 1 + 16 * (group * 7 % 19);
        spec.group_sizes.push_back(static_cast<double>(size));
        spec.tokens += size;
      }
    }
    check_product(kind, spec);
  }
}

TEST_CASE("a row's result does not depend on where its group starts and ends") {
  for (const product_kind& kind : grouped_representatives()) {
    if (kind.sums_over_tokens()) continue;
    product_spec spec = many_tiles(kind, 1);
    const index_t tokens = spec.tokens;
    spec.group_sizes = {0, static_cast<double>(tokens), 0};
    with_problem(kind, spec, [&](product_problem& made) {
      environment env;
      require_ok(made.run(env));
      const operand& c = *made.results[0];
      const numbers whole = c.read();
      for (const index_t count : {index_t{1}, tokens / 7, tokens - 20}) {
        made.vector->assign({13, static_cast<double>(count), 5});
        restore_outputs(made);
        require_ok(made.run(env));
        const numbers now = c.read();
        CHECK(std::equal(&whole[13 * c.cols], &whole[(13 + count) * c.cols], &now[13 * c.cols]));
      }
    });
  }
}

// Known answers, for faults that users of other libraries have met.

/// `values[i]` for `counts[i]` rows, and so on.
inline numbers rows_of(const numbers& values, const std::vector<index_t>& counts, index_t cols) {
  numbers all;
  for (std::size_t i = 0; i < counts.size(); ++i) all.insert(all.end(), counts[i] * cols, values[i]);
  return all;
}

inline void with_plain_factors(product_op op, const product_spec& spec,
                               const std::function<void(product_problem&)>& test) {
  for (const product_kind& kind : grouped_representatives()) {
    if (kind.op == op && !kind.is_fp8() && !kind.activation) with_problem(kind, spec, test);
  }
}

inline void run_and_expect(product_problem& made, const numbers& expected) {
  environment env;
  require_ok(made.run(env));
  made.results[0]->expect(exactly(expected));
  env.expect_faults(0);
}

TEST_CASE("an expert with no tokens has a zero gradient, or keeps the one that it has") {
  for (const bool accumulate : {false, true}) {
    product_spec spec{32, 16, 16, {16, 0, 16}};
    spec.accumulate = accumulate;
    with_plain_factors(product_op::grouped_gemm_weight_grad, spec, [&](product_problem& made) {
      made["dy"].assign({1});
      made["x"].assign({1});
      if (accumulate) made["dweight"].assign({3});
      run_and_expect(made, rows_of(accumulate ? numbers{19, 3, 19} : numbers{16, 0, 16}, {16, 16, 16}, 16));
    });
  }
}

TEST_CASE("poisoned rows after the last group are as if they were not there") {
  const product_spec spec{64, 16, 16, {16, 16}};
  const numbers ones_then_nan = rows_of({1, NAN}, {32, 32}, 16);
  with_plain_factors(product_op::grouped_gemm_weight_grad, spec, [&](product_problem& made) {
    made["dy"].assign(ones_then_nan);
    made["x"].assign(ones_then_nan);
    run_and_expect(made, rows_of({16}, {32}, 16));
  });
  with_plain_factors(product_op::grouped_gemm, spec, [&](product_problem& made) {
    made["a"].assign(ones_then_nan);
    made["b"].assign({1});
    made["c"].assign({5});
    run_and_expect(made, rows_of({16, 5}, {32, 32}, 16));
  });
}

// In these tiles one block of a cluster needs no load from the other, so only the barriers keep them together.
TEST_CASE("long runs of empty and short groups pass through a cluster") {
  if (!is_full_size()) return;
  for (const product_kind& kind : grouped_representatives()) {
    product_spec spec{900, kind.sums_over_tokens() ? 16 : 256, kind.sums_over_tokens() ? 256 : 16, numbers(300)};
    for (index_t group = 0; group < spec.groups(); ++group) spec.group_sizes[group] = group % 16 < 8 ? 0 : 5;
    spec.side_by_side = true;
    spec.multiprocessor_cap = 2;
    with_problem(kind, spec, [](problem& made) { check_same_bits(made); });
    check_product(kind, spec);
  }
}

TEST_CASE("any number of rows after the last group can be zeroed") {
  for (const product_kind& kind : grouped_representatives()) {
    if (kind.op != product_op::grouped_gemm) continue;
    for (const numbers& sizes : {numbers{}, numbers{3, 0, 2}, numbers{3, is_full_size() ? 1297.0 : 0}}) {
      product_spec spec{is_full_size() ? 1300 : 140, is_full_size() ? 256 : 16, 32, sizes};
      spec.zero_unused_rows = true;
      check_product(kind, spec);
    }
  }
}

TEST_CASE("rows on both sides of a group's edge inside a tile take their own weights") {
  with_plain_factors(product_op::grouped_gemm, {196, 16, 128, {1, 130, 0, 65}}, [](product_problem& made) {
    random_source unused(0);
    made["a"].assign({1});
    made.factors[1].assign(rows_of({1, 2, 3, 4}, {128, 128, 128, 128}, 16), unused);
    run_and_expect(made, rows_of({128, 256, 512}, {1, 130, 65}, 16));
  });
}

}  // namespace fusedops_test
