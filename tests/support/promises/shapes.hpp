// Test cases for every op on matrices: any width, stride and number of rows.
#pragma once

#include "../width_checks.hpp"

namespace fusedops_test {

TEST_CASE("widths up to what registers hold") {
  const std::vector<index_t> few = {1, 9, 64, 1000, 2056, 4099};
  const std::vector<index_t> many = {1,   2,   3,   7,    8,    9,    16,   24,   33,   64,   65,   100,  128,  255,
                                     264, 512, 768, 1000, 1024, 1600, 2048, 2056, 4096, 4099, 5120, 8192, 12288};
  check_widths(variants_under_test(), is_small_run() ? few : many);
}

/// A variant takes one layout for each width, and the layouts take turns.
inline void check_wide_rows(const variant_list& variants, const std::vector<index_t>& widths) {
  std::uint64_t seed = 0;
  for (std::size_t v = 0; v < variants.size(); ++v) {
    std::size_t turn = v;
    for (const index_t cols : widths) {
      const index_t rows = on_gpu || cols < 30000 ? 2 : 1;
      variants[v].check({rows, cols, usage::mixed, static_cast<arrangement>(turn++ % 3), ++seed});
    }
  }
}

TEST_CASE("widths that need shared memory, clusters or a second read") {
  const variant_list variants = variants_under_test();
  check_wide_rows(variants.all_unless_small_run(), {16384, 20000, 40000, 50257});
  if (on_gpu) check_wide_rows(variants.all_unless_small_run(), {20001, 32768, 65536, 131072, 262144});
}

inline void check_in_place(index_t cols) {
  const index_t rows = on_gpu && !is_small_run() ? 2 : 1;
  std::uint64_t seed = 0;
  for (const variant& each : variants_under_test().representatives()) {
    each.check({rows, cols, usage::in_place, arrangement::padded, ++seed});
    each.check({rows, cols + 1, usage::in_place, arrangement::scattered, ++seed});
  }
}

// The host back end has no clusters, so there a much shorter row takes the same paths.
TEST_CASE("rows beyond all the shared memory that they can get, in place") {
  check_in_place(on_gpu ? 1200000 : 131072);
}

TEST_CASE("many rows on few multiprocessors, so that resident blocks loop") {
  const std::vector<index_t> few = {40, 1001, 20000};
  const std::vector<index_t> many = {5, 40, 1001, 1024, 4099, 8192, 20000};
  std::uint64_t seed = 0;
  const auto run_on_few = [&](problem& made) {
    environment env;
    env.multiprocessor_cap = seed % 5 == 0 ? 2 : 1;
    made.run_and_verify(env);
  };
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    for (const index_t cols : is_small_run() ? few : many) {
      // A multiprocessor takes some 16384 elements at a time, and a ring has up to three stages.
      const index_t rows = std::clamp<index_t>(5 * 16384 / cols, 6, 5000) + 1;
      ++seed;
      each.with({rows, cols, usage::mixed, static_cast<arrangement>(seed % 3), seed}, run_on_few);
    }
  }
  if (!on_gpu) return;
  // Clusters that loop, aligned and not.
  for (const variant& each : variants_under_test().representatives()) {
    for (const index_t cols : {32768, 40003, 131072}) each.with({9, cols, usage::mixed, {}, ++seed}, run_on_few);
  }
}

TEST_CASE("random shapes") {
  random_source random(7);
  for (const variant& each : variants_under_test()) {
    for (int i = 0; i < (is_small_run() ? 2 : 16); ++i) {
      const auto packs = static_cast<index_t>(std::exp2(random.between(0, 10)));
      const index_t cols = 8 * packs - (random.one_in(2) ? 0 : random.below(8));
      each.check({1 + random.below(2 + 1024 / packs), cols, usage::mixed, static_cast<arrangement>(random.below(3)),
                  static_cast<std::uint64_t>(random.below(1000000))});
    }
  }
}

TEST_CASE("no rows, or no columns") {
  for (const variant& each : variants_under_test()) {
    for (const index_t cols : {0, 7, 64, 40000}) each.check({0, cols, usage::plain, {}, std::uint64_t(cols)});
    each.with({3, 0}, [&](problem& made) {
      if (made.accepts_zero_columns()) return made.run_and_verify();
      environment env;
      check_invalid(made.run(env), each.op, {"columns"});
      made.expect_nothing_written(env);
    });
  }
}

inline void check_each_matrix(const variant& tested, problem_spec spec, oddity odd) {
  const problem_pointer model = tested.make(spec);
  spec.odd = odd;
  for (const operand* each : model->operands()) {
    if (!each->has_stride() || (odd == oddity::zero_stride && each->is_written)) continue;
    spec.odd_operand = each->name;
    if_memory_allows([&] { tested.check(spec); });
  }
}

TEST_CASE("each matrix in turn has a row stride of its own") {
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    for (const oddity odd : {oddity::wider_stride, oddity::odd_stride, oddity::zero_stride}) {
      check_each_matrix(each, {5, 520}, odd);
    }
    check_each_matrix(each, {5, 523}, oddity::zero_stride);
  }
}

TEST_CASE("offsets beyond 32 bits: each matrix in turn has three rows 2^30 elements apart") {
  for (const variant& each : variants_under_test().representatives()) {
    for (const index_t cols : {512, 515, 20000}) check_each_matrix(each, {3, cols}, oddity::huge_stride);
  }
}

inline void check_rows_alone(problem& made, index_t first, index_t count) {
  environment env;
  require_ok(made.run(env));
  std::vector<numbers> in_batch;
  for (operand* each : made.operands()) {
    in_batch.push_back(each->read());
    if (!each->follows_rows()) continue;
    each->view.data += each->bytes(first * each->view.stride);
    each->view.rows = count;
  }
  made.restore();
  require_ok(made.run(env));
  for (std::size_t i = 0; i < in_batch.size(); ++i) {
    const operand& each = *made.operands()[i];
    if (!each.is_written || !each.follows_rows()) continue;
    expectation expected(each.size(), NAN);
    std::copy_n(in_batch[i].begin() + first * each.cols, count * each.cols, expected.begin() + first * each.cols);
    each.expect(expected);
  }
}

TEST_CASE("a row's result does not depend on the batch around it") {
  for (const variant& each : variants_under_test().representatives()) {
    for (const index_t cols : {24, 1000, 1001, 8192, 40000}) {
      const index_t rows = (on_gpu && !is_small_run() ? 2000000 : 20000) / cols + 3;
      each.with({rows, cols, usage::separate_rows}, [&](problem& made) { check_rows_alone(made, rows - 2, 1); });
    }
  }
}

/// The last three rows have a reference. All before them have the same inputs, and so must have the same results.
inline void check_tall(index_t rows, index_t cols) {
  problem_spec spec{3, cols, usage::separate_rows};
  spec.leading_rows = rows - spec.rows;
  const auto test = [](problem& made) {
    made.run_and_verify();
    for (const operand* each : made.operands()) {
      if (!each->is_written || !each->follows_rows()) continue;
      INFO("the leading rows of ", each->name);
      const numbers first_row = read_values(each->type, each->view.data, each->cols);
      CHECK(std::all_of(first_row.begin(), first_row.end(), [](double value) { return std::isfinite(value); }));
      CHECK(repeats(each->view.data, each->storage().leading_bytes(), each->bytes(each->cols)));
    }
  };
  for (const variant& each : variants_under_test().representatives()) {
    if_memory_allows([&] { each.with(spec, test); });
  }
}

TEST_CASE("grid limits: 65536 rows" * doctest::skip(is_small_run())) { check_tall(65536, 2); }

TEST_SUITE("huge") {
  TEST_CASE("grid limits: 2^23 + 1 rows") { check_tall((index_t{1} << 23) + 1, 2); }

#if defined(FUSEDOPS_HOST)
  TEST_CASE("the widths that a GPU takes in every run") {
    check_wide_rows(variants_under_test(), {20001, 32768, 65536, 131072, 262144});
    check_in_place(1200000);
  }
#else
  TEST_CASE("more than 2^31 elements") {
    check_tall(524289, 4096);
    check_tall(524289, 4099);
  }
#endif
}

}  // namespace fusedops_test
