// Amaxes across ranks, alone and under the two recipes that scale a whole tensor.
#pragma once

#include <fusedops/dist/reduce_amax.hpp>
#include <fusedops/ops/quantize/amax.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/quantize/update_delayed_scales.hpp>

#include "shares.hpp"

namespace fusedops_test {

TEST_CASE("reduce_amax gives every rank the largest of each amax") {
  for (const index_t count : {0, 1, 700}) {
    const buffer<float> amaxes({1, count}, own_random(count).many_between(count, 0, 100), {1});
    const numbers all = concatenated(amaxes.values(), MPI_COMM_WORLD);
    numbers largest(count);
    for (std::size_t i = 0; i < all.size(); ++i) largest[i % count] = std::fmax(largest[i % count], all[i]);
    require_ok(fo::reduce_amax(fo::context{}, world(), amaxes.vector()));
    amaxes.expect(exactly(largest));
  }
}

TEST_CASE("one rank's NaN, of either sign, or infinity reaches all") {
  for (int odd_one = 0; odd_one < world().size(); ++odd_one) {
    const numbers special{NAN, -NAN, HUGE_VAL, NAN, -5, 0x1p-149};
    const buffer<float> amaxes({1, 6}, world().rank() == odd_one ? special : numbers{1, 1, 1, HUGE_VAL, 1, 0});
    require_ok(fo::reduce_amax(fo::context{}, world(), amaxes.vector()));
    amaxes.expect_near({NAN, NAN, HUGE_VAL, NAN, 5, 0x1p-149}, 0);
  }
}

TEST_CASE("reduce_amax refuses bad arguments, and returns a failed collective") {
  const auto counted = counting_communicator();
  check_invalid(fo::reduce_amax(fo::context{}, counted, {nullptr, 3}), "reduce_amax", {"amaxes is null"});
  CHECK(counted.calls() == 0);
  const buffer<float> amaxes({1, 3}, {1});
  check_failed_collectives("reduce_amax",
                           [&](const auto& ranks) { return fo::reduce_amax(fo::context{}, ranks, amaxes.vector()); });
}

/// Some rows of a tensor, and their FP8 form.
struct scaled_rows {
  static constexpr index_t all_rows = 12;
  using width = fo::fixed_width<32>;

  share own;
  buffer<float> x;
  buffer<std::uint8_t> codes{{own.count, width::cols}};
  buffer<float> scale{{1, 1}};

  scaled_rows(const numbers& whole, const share& rows)
      : own(rows), x({rows.count, width::cols}, part_of(whole, all_rows, rows, width::cols)) {}

  template <class Mode>
  [[nodiscard]] auto quantized(const typename Mode::options& options = {}) const {
    const auto data = fo::matrix(reinterpret_cast<fo::e4m3*>(codes.pointer()), own.count, width::cols);
    return fo::quantized<Mode>(data, scale.vector(), options);
  }

  void expect_part_of(const scaled_rows& whole) const {
    codes.expect(exactly(part_of(whole.codes.read(), all_rows, own, width::cols)));
    if (own.count > 0) scale.expect(exactly(whole.scale.read()));
  }
};

inline numbers draw_rows(random_source& random) {
  const double spread = std::exp2(random.between(-4, 4));
  return random.many_between(scaled_rows::all_rows * scaled_rows::width::cols, -spread, spread);
}

TEST_CASE("under delayed scaling, shards get the codes and the history of the whole tensor") {
  const fo::context ctx;
  struct recipe_state {
    buffer<float> history{{3, 1}, {0}}, multiplier{{1, 1}, {1}};
  };
  const auto step = [&](const scaled_rows& rows, const recipe_state& state, bool is_shard) {
    const auto q = rows.quantized<fo::delayed_scaled>({state.multiplier.pointer(), state.history.pointer()});
    require_ok(fo::quantize<scaled_rows::width>(ctx, rows.x.matrix(), q));
    if (is_shard) require_ok(fo::reduce_amax(ctx, world(), fo::vector(state.history.pointer(), 1)));
    require_ok(fo::update_delayed_scales<fo::e4m3>(ctx, state.history.matrix(), state.multiplier.vector()));
  };
  random_source random(4);
  const recipe_state of_shard;
  const recipe_state of_whole;
  for (int i = 0; i < 5; ++i) {
    const numbers values = draw_rows(random);
    const scaled_rows whole(values, {0, scaled_rows::all_rows});
    const scaled_rows shard(values, draw_share(random, scaled_rows::all_rows, world()));
    step(whole, of_whole, false);
    step(shard, of_shard, true);
    shard.expect_part_of(whole);
    of_shard.history.expect(exactly(of_whole.history.read()));
    of_shard.multiplier.expect(exactly(of_whole.multiplier.read()));
    CHECK(of_shard.multiplier.read()[0] != 1);
  }
}

TEST_CASE("under current scaling, shards get the codes and the scale of the whole tensor") {
  const fo::context ctx;
  const auto quantize = [&](const scaled_rows& rows, bool is_shard) {
    const buffer<float> amax({1, 1});
    require_ok(fo::amax<scaled_rows::width>(ctx, rows.x.matrix(), amax.pointer()));
    if (is_shard) require_ok(fo::reduce_amax(ctx, world(), amax.vector()));
    const auto q = fo::with_known_amax(rows.quantized<fo::tensor_scaled>(), amax.pointer());
    require_ok(fo::quantize<scaled_rows::width>(ctx, rows.x.matrix(), q));
    return amax.read()[0];
  };
  random_source random(5);
  for (int i = 0; i < 5; ++i) {
    const numbers values = draw_rows(random);
    const scaled_rows whole(values, {0, scaled_rows::all_rows});
    const scaled_rows shard(values, draw_share(random, scaled_rows::all_rows, world()));
    CHECK(quantize(shard, true) == quantize(whole, false));
    shard.expect_part_of(whole);
  }
}

}  // namespace fusedops_test
