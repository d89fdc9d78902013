// A whole layer across the ranks, against the formula of a layer on one. Its values are small whole numbers, which
// FP8 and every sum hold exactly.
#pragma once

#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/sort.hpp>
#include <fusedops/ops/moe/unpermute.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>

#include "any_ranks.hpp"
#include "own_plan.hpp"
#include "routing.hpp"
#include "support/quantized/reference.hpp"
#include "support/targets.hpp"

namespace fusedops_test {

/// y[t] = the sum over j of weights[t, j] * x[t] w[expert(t, j)], for one rank's tokens.
struct layer_problem {
  static constexpr index_t cols = 16;
  static constexpr index_t k = 3;
  static constexpr index_t local_experts = 2;

  routing routes;
  index_t tokens = 0;
  numbers w, x, weights, dy;  ///< w is [experts * cols, cols]
  numbers y, dx, dweights;

  layer_problem(int rank, int ranks, traffic kind, index_t capacity) : routes{ranks, k, local_experts, capacity} {
    random_source shared(capacity + static_cast<int>(kind));
    routes.draw(shared, kind, 12, false);
    w = drawn(shared, routes.all_experts() * cols * cols, 1);
    random_source own(rank);
    tokens = routes.tokens(rank);
    x = drawn(own, tokens * cols, 2);
    dy = drawn(own, tokens * cols, 2);
    weights = drawn(own, tokens * k, 2);
    y = dx = numbers(tokens * cols);
    dweights = numbers(tokens * k);
    for (index_t choice = 0; choice < tokens * k; ++choice) {
      const origin token{rank, choice / k};
      if (routes.row_of(token, choice % k) >= 0) add(choice, routes.expert(token, choice % k));
    }
  }

  /// [local_experts * cols, cols]
  [[nodiscard]] numbers experts_of(int rank, bool is_transposed) const {
    numbers own;
    for (index_t expert = rank * local_experts; expert < (rank + 1) * local_experts; ++expert) {
      numbers square(w.begin() + expert * cols * cols, w.begin() + (expert + 1) * cols * cols);
      if (is_transposed) square = transpose_of(square, {cols, cols});
      own.insert(own.end(), square.begin(), square.end());
    }
    return own;
  }

 private:
  static numbers drawn(random_source& random, index_t count, index_t largest) {
    numbers values(count);
    for (double& value : values) value = static_cast<double>(random.below(2 * largest + 1) - largest);
    return values;
  }

  void add(index_t choice, index_t expert) {
    const index_t first = choice / k * cols;
    for (index_t i = 0; i < cols * cols; ++i) {
      const double factor = w[expert * cols * cols + i];
      y[first + i % cols] += weights[choice] * x[first + i / cols] * factor;
      dx[first + i / cols] += weights[choice] * dy[first + i % cols] * factor;
      dweights[choice] += x[first + i / cols] * factor * dy[first + i % cols];
    }
  }
};

inline void check_layer(traffic kind, index_t capacity, bool is_fp8) {
  INFO(text("traffic %d, capacity %ld, FP8 %d", static_cast<int>(kind), capacity, static_cast<int>(is_fp8)));
  constexpr index_t cols = layer_problem::cols;
  constexpr index_t k = layer_problem::k;
  const any_ranks ranks(world());
  const layer_problem p(ranks.rank(), ranks.size(), kind, capacity);
  environment env;
  auto ctx = env.context<target_32>();

  const buffer<std::int32_t> experts({p.tokens, k}, p.routes.experts[ranks.rank()]);
  const buffer<std::int32_t> dropped({1, ranks.size()});
  own_plan own(ranks, {p.tokens, k, p.routes.all_experts(), capacity});
  const fo::moe_plan& plan = own.plan;
  require_ok(WITH_WORKSPACE(moe_make_plan, ranks, experts.matrix(), own.plan, {dropped.vector()}));
  const index_t rows = plan.received_rows();

  using rows_of = const buffer<bf16>;
  using weights_of = const buffer<float>;
  const fo::extents of_experts{layer_problem::local_experts * cols, cols};
  rows_of w(of_experts, p.experts_of(ranks.rank(), false)), wt(of_experts, p.experts_of(ranks.rank(), true));
  rows_of x({p.tokens, cols}, p.x), dy({p.tokens, cols}, p.dy), y({p.tokens, cols}), dx({p.tokens, cols});
  rows_of xr({rows, cols}), yr({rows, cols}), dyr({rows, cols}), dxr({rows, cols});
  rows_of xp({rows * k, cols}), yp({rows * k, cols}), dyp({rows * k, cols}), dxp({rows * k, cols});
  weights_of weights({p.tokens, k}, p.weights), dweights({p.tokens, k});
  weights_of weights_r({rows, k}), dweights_r({rows, k}), scales({1, rows});
  const buffer<std::int32_t> experts_r({rows, k}), map_rows({rows, k}), map_choices({rows, k});
  const buffer<std::int32_t> group_sizes({1, layer_problem::local_experts});
  const buffer<std::uint8_t> codes({rows, cols});
  const fo::moe_row_map map{map_rows.matrix(), map_choices.vector()};
  const auto q = fo::quantized<fo::block_scaled<1, 128>>(
      fo::matrix(reinterpret_cast<fo::e4m3*>(codes.pointer()), rows, cols), scales.vector());

  if (is_fp8) {
    require_ok(WITH_WORKSPACE(moe_dispatch, ranks, x.matrix(), plan, weights.matrix(), q, experts_r.matrix(),
                              weights_r.matrix()));
    require_ok(fo::dequantize<fo::fixed_width<cols>>(ctx, q, xr.matrix()));
  } else {
    require_ok(WITH_WORKSPACE(moe_dispatch, ranks, x.matrix(), plan, weights.matrix(), xr.matrix(), experts_r.matrix(),
                              weights_r.matrix()));
  }
  require_ok(WITH_WORKSPACE(moe_sort, experts_r.matrix(), map, group_sizes.vector()));
  require_ok(fo::moe_permute(ctx, xr.matrix(), map, xp.matrix()));
  require_ok(WITH_WORKSPACE(grouped_gemm, xp.matrix(), w.matrix(), group_sizes.vector(), yp.matrix()));
  require_ok(fo::moe_unpermute(ctx, yp.matrix(), map, weights_r.matrix(), yr.matrix()));
  require_ok(WITH_WORKSPACE(moe_combine, ranks, yr.matrix(), plan, y.matrix()));
  y.expect(exactly(p.y));

  if (is_fp8) {
    require_ok(WITH_WORKSPACE(moe_combine_backward, ranks, dy.matrix(), plan, q));
    require_ok(fo::dequantize<fo::fixed_width<cols>>(ctx, q, dyr.matrix()));
  } else {
    require_ok(WITH_WORKSPACE(moe_combine_backward, ranks, dy.matrix(), plan, dyr.matrix()));
  }
  require_ok(fo::moe_unpermute_backward<fo::fixed_width<cols>>(ctx, dyr.matrix(), yp.matrix(), map, weights_r.matrix(),
                                                               dyp.matrix(), dweights_r.matrix()));
  require_ok(WITH_WORKSPACE(grouped_gemm, dyp.matrix(), wt.matrix(), group_sizes.vector(), dxp.matrix()));
  require_ok(fo::moe_permute_backward(ctx, dxp.matrix(), map, dxr.matrix()));
  require_ok(WITH_WORKSPACE(moe_dispatch_backward, ranks, dxr.matrix(), plan, dweights_r.matrix(), dx.matrix(),
                            dweights.matrix()));
  dx.expect(exactly(p.dx));
  dweights.expect(exactly(p.dweights));
  env.expect_faults(p.routes.has_bad_id(ranks.rank()) ? fo::fault::index_out_of_range : 0);
}

TEST_CASE("a layer across the ranks gives what it gives on one, in both passes") {
  check_layer(traffic::first_has_no_tokens, 0, false);
  check_layer(traffic::even, 4, true);
  if (is_small_run()) return;
  check_layer(traffic::last_gets_none, 0, true);
  check_layer(traffic::all_to_last, 5, false);
  check_layer(traffic::bad_ids, 12, false);
}

}  // namespace fusedops_test
