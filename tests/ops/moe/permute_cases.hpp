// The test cases of permuting and unpermuting.
#pragma once

#include "permute_problem.hpp"
#include "support/width_checks.hpp"

namespace fusedops_test {

inline variant_list plain_moves() {
  constexpr targets<target_32> on_32;
  constexpr targets<target_64> on_64;
  return variant_list()
      .add<permute<bf16, into_matrix<bf16>>>("moe_permute", "bf16", on_64)
      .add<permute_backward<float, float, as_user_types>>("moe_permute_backward", "to a user's type", on_32)
      .add<unpermute<bf16, f16>>("moe_unpermute", "bf16 to f16", on_64)
      .add<unpermute_backward<f16, float, into_matrix<float>>>("moe_unpermute_backward", "f16 to float", on_32);
}

/// One for each skeleton that an output can ask for.
inline variant_list quantizing_moves() {
  using blocks = fo::block_scaled<1, 128>;
  using both_ways = into<void, codes<fo::e4m3, blocks>, codes<fo::e4m3, blocks, flipped>>;
  using per_tensor = into<void, codes<fo::e5m2, fo::tensor_scaled>>;
  using per_row = into<void, codes<fo::e4m3_fnuz, fo::row_scaled>>;
  return variant_list()
      .add<unpermute_backward<bf16, bf16, both_ways>>("moe_unpermute_backward", "1x128 both ways", targets<target_64>{})
      .add<permute<bf16, per_tensor>>("moe_permute", "per tensor", targets<target_32>{})
      .add<unpermute_backward<bf16, bf16, per_row>>("moe_unpermute_backward", "per row", targets<target_64>{});
}

TEST_CASE("moves of any width, with any k and capacity") {
  const std::vector<index_t> few = {1, 24, 131, 2056};
  check_widths(plain_moves(), is_small_run() ? few : std::vector<index_t>{1, 7, 8, 24, 65, 256, 1000, 2056, 4099});
}

TEST_CASE("moves into quantized outputs, whose rows after the last group are zeros") {
  std::uint64_t seed = 0;
  for (const variant& each : quantizing_moves()) {
    for (const index_t cols : {5, 128, 264, 300}) {
      for (int i = 0; i < (is_small_run() ? 1 : 3); ++i) {
        ++seed;
        each.check({seed % 2 == 0 ? 50 : 7, cols, usage::mixed, static_cast<arrangement>(seed % 3), seed});
      }
    }
    each.check({48, 136, usage::plain, arrangement::padded});
    // Bands are as wide as the cache allows, so on a GPU it takes many tokens to get several.
    if (on_gpu && !is_small_run()) each.check({6000, 1160, usage::plain});
  }
}

TEST_CASE("the gradients of both moves match finite differences") {
  plain_moves()[1].with({4, 5}, [](problem& made) {
    made.run_and_verify();
    static_cast<combine_problem&>(made).compare_with_finite_differences();
  });
  plain_moves()[3].with({4, 5}, [](problem& made) {
    made.run_and_verify();
    static_cast<spread_problem&>(made).compare_with_finite_differences();
  });
}

TEST_CASE("the rows' gradient may replace the rows") {
  for (const index_t cols : {2056, 2057}) plain_moves()[3].check({5, cols, usage::in_place});
}

TEST_CASE("a NaN in any input of a move reaches exactly the results that depend on it") {
  random_source random(1);
  for (const variant_list& list : {plain_moves(), quantizing_moves()}) {
    for (const variant& each : list) {
      for (const index_t cols : {72, 131}) {
        each.with({3, cols}, [&](problem& made) {
          for (operand* input : made.operands()) {
            if (!input->is_read || !is_floating(input->type)) continue;
            INFO("NaN in ", input->name);
            numbers spoiled = input->values();
            spoiled[random.below(input->size())] = NAN;
            made.restore();
            input->assign(spoiled);
            made.run_and_verify();
          }
        });
      }
    }
  }
}

TEST_CASE("a dropped choice adds nothing, whatever its weight, and an entry out of range is dropped and reported") {
  for (const bool is_plain : {true, false}) {
    for (const variant& each : is_plain ? plain_moves() : quantizing_moves()) {
      for (const double bad : {-1.0, -2.0, 12.0, 0x1p31 - 1, -0x1p31}) {
        each.with({4, bad == 12 ? 13 : 16}, [&](problem& made) {
          INFO("entry ", bad);
          const auto replace = [&](const char* name, std::size_t place, double value) {
            numbers values = made[name].values();
            values[place] = value;
            made[name].assign(values);
          };
          const auto last = static_cast<std::size_t>(made["map.choices"][11]);
          replace("map.rows", last, bad);
          // A plain output is written from `rows`, and looks at `choices` only for the rows to clear.
          replace("map.choices", 11, is_plain ? -1 : bad);
          if (each.op.rfind("moe_unpermute", 0) == 0) replace("weights", last, NAN);
          made.run_and_verify();
        });
      }
    }
  }
}

TEST_CASE("a fixed width refuses other calls before the weights' gradient is written") {
  using form = unpermute_backward<f16, float, into_matrix<float>, fo::fixed_width<64>>;
  check_fixed_width(variant_list().add<form>("moe_unpermute_backward", "f16 to float", targets<target_32>{}), 64);
}

TEST_SUITE("huge") {
  TEST_CASE("permuted rows of more than 2^31 elements") {
    if_memory_allows([] {
      const index_t capacity = 524289;
      const repeating_buffer<bf16> permuted(capacity * 4096);
      const buffer<std::int32_t> rows({1, 1}, {capacity - 1});
      numbers choice_of_row(capacity, -1);
      choice_of_row.back() = 0;
      const buffer<std::int32_t> choices({1, capacity}, choice_of_row);
      const fo::moe_row_map map{rows.matrix(), choices.vector()};
      const buffer<bf16> x({1, 4096}, {3});
      const buffer<f16> y({1, 4096});
      const fo::basic_context<target_64> ctx;
      require_ok(fo::moe_permute(ctx, x.matrix(), map, permuted.matrix(4096)));
      permuted.expect({3}, 0, (capacity - 1) * 4096);
      CHECK(read_values(dtype::bf16, reinterpret_cast<const char*>(permuted.data()), 1)[0] == 0);
      CHECK(repeats(reinterpret_cast<const char*>(permuted.data()), (capacity - 1) * 8192, 2));
      require_ok(fo::moe_unpermute(ctx, permuted.matrix(4096), map, fo::none, y.matrix()));
      y.expect_near({3}, 0);
    });
  }
}

}  // namespace fusedops_test
