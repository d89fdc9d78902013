// Test cases for every op whose variants write `fused_output`s. The including file defines `variants_under_test`.
#pragma once

#include "../width_checks.hpp"
#include "execution.hpp"

namespace fusedops_test {

TEST_CASE("widths around packs and blocks, up to what registers hold") {
  const std::vector<index_t> few = {3, 24, 256, 264, 1001};
  const std::vector<index_t> many = {1,   2,   3,   8,   15,  16,  17,  24,   33,   40,  64,
                                     100, 128, 129, 136, 256, 264, 520, 1024, 2056, 4099};
  check_widths(variants_under_test(), is_small_run() ? few : many);
}

TEST_CASE("widths that need shared memory, clusters or a second read") {
  std::vector<index_t> widths = {12296, 16392, 40008, 50257};
  if (on_gpu && !is_small_run()) widths.insert(widths.end(), {5128, 20001, 32768, 65544, 131073, 262144, 1200008});
  std::uint64_t seed = 0;
  for (const variant& each : variants_under_test()) {
    for (const index_t cols : widths) {
      const arrangement layout = cols % 2 == 0 ? arrangement::padded : arrangement::scattered;
      each.check({on_gpu || cols < 20000 ? 2 : 1, cols, usage::mixed, layout, ++seed});
    }
  }
}

TEST_CASE("heights around blocks and scale tiles, on few multiprocessors so that resident blocks loop") {
  const std::vector<fo::extents> few = {{131, 40}, {35, 261}};
  const std::vector<fo::extents> many = {{1, 136}, {128, 128}, {131, 40}, {35, 261}, {264, 136}, {1100, 17}, {67, 520}};
  std::uint64_t seed = 0;
  for (const variant& each : variants_under_test()) {
    for (const fo::extents shape : is_small_run() ? few : many) {
      ++seed;
      each.with({shape.rows, shape.cols, usage::mixed, static_cast<arrangement>(seed % 3), seed}, [](problem& made) {
        environment env;
        env.multiprocessor_cap = 1;
        made.run_and_verify(env);
      });
    }
  }
}

TEST_CASE("no rows") {
  for (const variant& each : variants_under_test()) {
    for (const index_t cols : {7, 256}) each.check({0, cols});
  }
}

TEST_CASE("a quantized tensor that is null, short or over an input is refused") {
  for (const variant& each : variants_under_test()) {
    each.with({6, 40}, [&](problem& made) {
      const auto check_refused = [&](operand& victim, const raw_view& bad, const std::vector<std::string>& mentions) {
        INFO("spoiled: ", victim.name);
        const raw_view good = std::exchange(victim.view, bad);
        environment env;
        check_invalid(made.run(env), each.op, mentions);
        victim.view = good;
        made.expect_nothing_written(env);
      };
      if (each.op.rfind("device::", 0) == 0) return;  // such calls check nothing
      char* const input = made.operands().front()->view.data;
      for (operand* part : made.operands()) {
        if (part->kind != role::table && part->kind != role::free_vector) continue;
        const raw_view good = part->view;
        check_refused(*part, {nullptr, good.rows, good.cols, good.stride}, {"null"});
        check_refused(*part, {input, good.rows, good.cols, good.stride}, {"overlaps"});
        check_refused(*part, {good.data, good.rows - 1, good.cols, good.stride}, {});
      }
    });
  }
}

}  // namespace fusedops_test
