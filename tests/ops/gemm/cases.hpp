// Test cases for every product: shapes, values, and the ways to run a call.
#pragma once

#include "kinds.hpp"
#include "support/promises/runs.hpp"

namespace fusedops_test {

/// Several tiles along each side, with more steps than stages, and with groups that end inside tiles.
inline product_spec many_tiles(const product_kind& kind, std::uint64_t seed) {
  product_spec spec{1100, 400, 592, {300, 0, 33, 530, 1, 200}};
  if (!is_full_size()) spec = kind.sums_over_tokens() ? product_spec{40, 144, 16} : product_spec{140, 16, 48};
  if (!is_full_size()) spec.group_sizes = {3, 0, static_cast<double>(spec.tokens - 9)};
  spec = with_drawn_options(spec, seed);
  spec.values = drawn_values::reals;
  spec.misaligned = {};
  spec.multiprocessor_cap = 0;
  return spec;
}

inline void check_any_cap(problem& made) {
  check_same_bits(made);
  const auto uncapped = output_bits(made);
  for (const int cap : {1, 2, 3}) {
    INFO("cap ", cap);
    environment env;
    env.multiprocessor_cap = cap;
    restore_outputs(made);
    require_ok(made.run(env));
    CHECK((output_bits(made) == uncapped));
  }
}

TEST_CASE("random shapes, strides, alignments and options match the reference") {
  const size_limits most = is_full_size()   ? size_limits{550, 700}
                           : is_small_run() ? size_limits{160, 100}
                                            : size_limits{290, 300};
  const int count = is_full_size() ? 14 : on_gpu || !is_small_run() ? 7 : 2;
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::all()) {
    for (int i = 0; i < count; ++i) check_product(kind, draw_spec(most, kind.sums_over_tokens(), seed++));
  }
}

TEST_CASE("a sum of more steps than there are stages is exact, aligned or not") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::all()) {
    const index_t depth = index_t{on_gpu ? 336 : 176} * (kind.is_fp8() ? 2 : 1);
    for (const bool is_misaligned : {false, true}) {
      product_spec spec = kind.sums_over_tokens() ? product_spec{depth, 24, 16} : product_spec{19, 16, depth};
      spec.group_sizes = {static_cast<double>(spec.tokens)};
      spec = with_drawn_options(spec, seed++);
      spec.values = drawn_values::integers;
      spec.misaligned = {is_misaligned, is_misaligned, is_misaligned};
      check_product(kind, spec);
    }
  }
}

TEST_CASE("a tall result of more tiles than the device has blocks is exact") {
  if (is_small_run()) return;
  for (const product_kind& kind : on_gpu ? kinds_under_test::all() : kinds_under_test::firsts()) {
    product_spec spec =
        on_gpu ? product_spec{4700, 1040, 16, {200, 77, 0, 4400}} : product_spec{2400, 130, 3, {70, 2300}};
    if (kind.sums_over_tokens())
      spec = on_gpu ? product_spec{40, 4400, 528, {23, 17}} : product_spec{3, 2200, 130, {3}};
    spec.side_by_side = true;
    check_product(kind, spec);
  }
}

TEST_CASE("a long sum keeps all the bits of fp32") {
  for (const product_kind& kind : kinds_under_test::representatives()) {
    const index_t depth = is_full_size() ? 8192 : is_small_run() ? 160 : 1200;
    product_spec spec = kind.sums_over_tokens() ? product_spec{depth, 16, 16} : product_spec{9, 16, depth};
    spec.group_sizes = {static_cast<double>(spec.tokens)};
    spec.values = drawn_values::positive_integers;
    check_product(kind, spec);
  }
}

TEST_CASE("a small weight gradient of many rows is summed in parts, whatever the cap") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::all()) {
    if (kind.op != product_op::linear_backward) continue;
    for (int i = 0; i < (is_full_size() ? 7 : 2); ++i) {
      const index_t odd = i % 2;
      product_spec spec = is_full_size() ? product_spec{2100 + odd, 304 + odd, 176} : product_spec{1030, 15 + odd, 16};
      spec = with_drawn_options(spec, seed++);
      spec.accumulate = i % 3 == 0;
      check_product(kind, spec);
      if (i != 2 && is_full_size()) continue;
      spec.leaves_out = true;
      with_problem(kind, spec, check_short_workspace);
      if (is_full_size()) with_problem(kind, spec, check_any_cap);
    }
  }
}

TEST_CASE("any extent may be zero or one") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    for (product_spec spec : {product_spec{0, 16, 32}, {5, 0, 32}, {5, 16, 0}, {0, 0, 0}, {1, 1, 1}}) {
      spec.group_sizes = {0, static_cast<double>(spec.tokens)};
      for (const bool accumulate : {false, true}) {
        spec = with_drawn_options(spec, seed++);
        spec.accumulate = accumulate;
        check_product(kind, spec);
      }
    }
  }
}

TEST_CASE("a NaN reaches exactly the results that depend on it, and no other group") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    for (int i = 0; i < (is_full_size() ? 7 : 2); ++i) {
      // An inner extent that fills no step leaves room for a neighbour's NaN to be multiplied by padding.
      product_spec spec = is_full_size() ? product_spec{500, 144, 208, {77, 150, 260}} : product_spec{30, 16, 48};
      if (!is_full_size()) spec.group_sizes = {5, 9, 13};
      spec = with_drawn_options(spec, seed++);
      spec.side_by_side = i % 2 == 0;
      spec.has_nan = true;
      check_product(kind, spec);
    }
  }
}

TEST_CASE("every run gives the same bits, under any cap") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    with_problem(kind, many_tiles(kind, seed++), check_any_cap);
  }
}

TEST_CASE("a workspace one byte short is refused, and a call that asks for none runs without") {
  for (const product_kind& kind : kinds_under_test::representatives()) {
    with_problem(kind, {6, 16, 16, {2, 4}}, check_short_workspace);
  }
}

TEST_CASE("each matrix in turn may have offsets beyond 2^31 elements") {
  if (is_small_run()) return;
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    product_spec spec{5, 16, 16, {2, 3}};
    const auto model = make_problem(kind, fitted(spec, kind));
    for (const operand* each : model->operands()) {
      if (each->kind != role::table || each->name.find('.') != std::string::npos) continue;
      spec = with_drawn_options(spec, seed++);
      spec.far_operand = each->name;
      if_memory_allows([&] { check_product(kind, spec); });
    }
  }
}

TEST_CASE("each factor in turn may have a row stride of 0") {
  for (const product_kind& kind : kinds_under_test::representatives()) {
    if (kind.factors[0].quantize != nullptr) continue;
    product_spec spec{40, 32, 48, {7, 33}};
    const auto model = make_problem(kind, fitted(spec, kind));
    for (const factor& each : model->factors) {
      spec.broadcast_operand = each.parts()[0]->name;
      check_product(kind, spec);
    }
  }
}

TEST_CASE("several threads can call at once") {
  for (const product_kind& kind : kinds_under_test::firsts()) {
    INFO(kind.description());
    std::vector<problem_pointer> problems;
    for (const std::uint64_t seed : {0, 1, 2}) {
      problems.push_back(make_problem(kind, fitted(with_drawn_options({40, 32, 48, {7, 33}}, seed), kind)));
    }
    check_calls_at_once(problems);
  }
}

TEST_CASE("a row of a dense product does not depend on the batch") {
  for (const product_kind& kind : kinds_under_test::representatives()) {
    // A view of some rows needs other scales, or other alignment. The grouped cases cover FP8.
    if (kind.has_groups() || kind.sums_over_tokens() || kind.is_fp8() || kind.factors[0].is_transposed) continue;
    with_problem(kind, many_tiles(kind, 0), [](product_problem& made) {
      environment env;
      require_ok(made.run(env));
      operand& c = *made.results[0];
      const numbers whole = c.read();
      CHECK(std::all_of(whole.begin(), whole.end(), [](double value) { return std::isfinite(value); }));
      for (const index_t count : {index_t{1}, c.rows / 7, c.rows - 3}) {
        const index_t first = c.rows - count;
        for (operand* each : {made.factors[0].plain.get(), &c, made.results[1]}) {
          if (!each->exists()) continue;
          each->view.data = each->storage().begin() + each->bytes(first * each->view.stride);
          each->view.rows = count;
        }
        restore_outputs(made);
        require_ok(made.run(env));
        numbers expected = c.values();
        std::copy(whole.begin() + first * c.cols, whole.end(), expected.begin() + first * c.cols);
        c.expect(exactly(expected));
      }
    });
  }
}

#if !defined(FUSEDOPS_HOST)

TEST_CASE("tiles of every height are exact") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::all()) {
    // Three tiles along the other side leave the second cluster half empty.
    for (index_t height = 32; height <= 544; height += is_small_run() ? 256 : 32) {
      const index_t used = height - static_cast<index_t>(seed % 3) * 13;
      product_spec spec = kind.sums_over_tokens() ? product_spec{208, used, 272} : product_spec{used, 272, 208};
      spec.group_sizes = {static_cast<double>(spec.tokens)};
      spec = with_drawn_options(spec, seed++);
      spec.values = drawn_values::integers;
      spec.misaligned.first_factor = spec.misaligned.other_factors = false;
      check_product(kind, spec);
    }
  }
}

TEST_CASE("calls that follow each other closely may share a workspace, and add to the same output") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    INFO(kind.description());
    product_spec spec = many_tiles(kind, seed++);
    spec.accumulate = true;
    const auto first = make_problem(kind, fitted(spec, kind));
    std::reverse(spec.group_sizes.begin(), spec.group_sizes.end());
    const auto second = make_problem(kind, fitted(spec, kind));
    environment env;
    const auto bits_after_turns = [&](bool waits) {
      restore_outputs(*first);
      restore_outputs(*second);
      for (problem* made : {first.get(), first.get(), second.get(), first.get(), second.get(), second.get()}) {
        require_ok(made->run(env));
        if (waits) require_success(GPU_API(DeviceSynchronize)());
      }
      return std::pair(output_bits(*first), output_bits(*second));
    };
    CHECK((bits_after_turns(true) == bits_after_turns(false)));
  }
}

TEST_CASE("a captured call replays with the values and group sizes that the device then holds") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    product_spec spec = with_drawn_options({is_small_run() ? 60 : 700, 144, 80, {10, 0, 20, 30}}, seed++);
    spec.alpha = alpha_source::device;
    with_problem(kind, spec, check_graph_replays);
  }
}

TEST_CASE("a call waits for earlier work on its stream") {
  std::uint64_t seed = 0;
  for (const product_kind& kind : kinds_under_test::representatives()) {
    product_spec spec = with_drawn_options({60, 144, 80, {10, 0, 20, 30}}, seed++);
    spec.alpha = alpha_source::device;
    with_problem(kind, spec, check_stream_order);
  }
}

#endif

}  // namespace fusedops_test
