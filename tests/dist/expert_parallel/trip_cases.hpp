// Each call alone, on random shapes, strides and traffic, against `routing`. All results are exact.
#pragma once

#include "any_ranks.hpp"
#include "own_plan.hpp"
#include "routing.hpp"
#include "support/quantized/quantized_tensor.hpp"
#include "support/targets.hpp"

namespace fusedops_test {

/// Every rank draws the same problem, and places its own tensors as it likes.
class trip_problem {
 public:
  const any_ranks ranks{world()};
  const int rank = ranks.rank();
  random_source random;
  routing routes;
  index_t cols;

  trip_problem(int seed, bool wide_ids)
      : random(seed),
        routes{ranks.size(), 1 + random.below(5), 1 + random.below(3),
               seed / traffic_kinds % 2 == 0 ? 0 : 1 + random.below(14)},
        cols(random.one_in(2) ? 16 * (1 + random.below(18)) : random.below(280)),
        own_random_(seed * 100 + rank),
        is_tidy_(own_random_.one_in(2)) {
    routes.draw(random, static_cast<traffic>(seed % traffic_kinds), 1 + random.below(20), wide_ids);
  }

  [[nodiscard]] index_t tokens() const { return routes.tokens(rank); }
  [[nodiscard]] index_t rows() const { return static_cast<index_t>(routes.arrivals(rank).size()); }

  placement place(index_t width) {
    const index_t unit = is_tidy_ ? 16 : 1;
    return {unit * own_random_.below(3), width + (own_random_.one_in(2) ? 0 : unit * (1 + own_random_.below(3)))};
  }

  std::vector<numbers> draw_for_tokens(dtype type, index_t width) {
    std::vector<numbers> all(routes.ranks);
    for (int each = 0; each < routes.ranks; ++each) all[each] = draw(type, routes.tokens(each) * width);
    return all;
  }

  /// Unused rows are NaN.
  std::vector<numbers> draw_for_rows(dtype type, index_t width) {
    std::vector<numbers> all(routes.ranks);
    for (int each = 0; each < routes.ranks; ++each) {
      for (const origin row : routes.arrivals(each)) {
        const numbers values = row.token < 0 ? numbers(width, NAN) : draw(type, width);
        all[each].insert(all[each].end(), values.begin(), values.end());
      }
    }
    return all;
  }

  /// How many rows this rank must hand to the transport.
  [[nodiscard]] index_t sent_rows() const {
    index_t count = 0;
    for (int to = 0; to < routes.ranks; ++to) {
      count += routes.capacity != 0 ? routes.capacity : static_cast<index_t>(routes.bound_for(rank, to).size());
    }
    return count;
  }

 private:
  numbers draw(dtype type, index_t count) {
    numbers values = random.many_between(count, -4, 4);
    for (double& value : values) value = round_to(type, value);
    return values;
  }

  random_source own_random_;
  bool is_tidy_;
};

template <class T>
struct plain_rows {
  buffer<T> values;

  plain_rows(trip_problem& p, dtype /*source*/) : values({p.rows(), p.cols}, {}, p.place(p.cols)) {}

  [[nodiscard]] auto view() const { return values.matrix(); }
  [[nodiscard]] index_t row_bytes() const { return values.bytes(values.cols); }
  void expect(const numbers& wanted) const { values.expect(exactly(wanted)); }
};

template <class T, class Mode>
struct quantized_rows {
  quantized_tensor values;

  quantized_rows(trip_problem& p, dtype source) : values(drawn(p, source)) {}

  [[nodiscard]] auto view() const { return values.view<T, Mode>(); }
  [[nodiscard]] index_t row_bytes() const {
    return values.shape.cols + 4 * pieces(values.scales.bytes(values.grid.blocks), 4);
  }
  void expect(const numbers& wanted) const { values.expect(wanted); }

 private:
  static quantized_tensor drawn(trip_problem& p, dtype source) {
    recipe how = with_random_options(recipe_of<T, Mode>(), p.random);
    if (source == dtype::bf16) how.overflow_multiplier = largest_bf16;
    const fo::extents shape{p.rows(), p.cols};
    quantized_placement place{p.place(p.cols), p.place(scale_grid(how, shape).blocks)};
    if (how.order != layout::plain) place.scales.stride = placement::dense;
    return {"xr", how, shape, place};
  }
};

template <class Arch, class Index>
void check_planning(trip_problem& p, own_plan& own) {
  environment env;
  auto ctx = env.context<Arch>();
  const buffer<Index> experts({p.tokens(), p.routes.k}, p.routes.experts[p.rank], p.place(p.routes.k));
  const buffer<std::int32_t> dropped({1, p.routes.ranks});
  const bool counts_dropped = p.random.one_in(2);
  const fo::moe_make_plan_options options{counts_dropped ? dropped.vector() : fo::none};
  require_ok(WITH_WORKSPACE(moe_make_plan, p.ranks, experts.matrix(), own.plan, options));
  REQUIRE(own.plan.received_rows() == p.rows());
  CHECK(p.ranks.log().size() == (p.routes.capacity == 0 ? 1 : 0));

  const numbers excess = p.routes.dropped(p.rank);
  if (counts_dropped) dropped.expect(exactly(excess));
  const bool is_fault = !counts_dropped && *std::max_element(excess.begin(), excess.end()) > 0;
  env.expect_faults((p.routes.has_bad_id(p.rank) ? fo::fault::index_out_of_range : 0) |
                    (is_fault ? fo::fault::group_size_out_of_range : 0));
  own.storage.expect_guards_intact();
}

template <class Arch, class X, class Rows>
void check_trips_out(trip_problem& p, const fo::moe_plan& plan) {
  environment env;
  auto ctx = env.context<Arch>();
  const index_t k = p.routes.k;
  const auto all_x = p.draw_for_tokens(dtype_of<X>, p.cols);
  const auto all_weights = p.draw_for_tokens(dtype::f32, k);
  const numbers wanted = p.routes.dispatched(p.rank, all_x, p.cols);
  const buffer<X> x({p.tokens(), p.cols}, all_x[p.rank], p.place(p.cols));
  const buffer<float> weights({p.tokens(), k}, all_weights[p.rank], p.place(k));
  const Rows xr(p, dtype_of<X>);
  const buffer<std::int32_t> experts_r({p.rows(), k}, {77}, p.place(k));  // poison would pass for -1
  const buffer<float> weights_r({p.rows(), k}, {}, p.place(k));
  require_ok(WITH_WORKSPACE(moe_dispatch, p.ranks, x.matrix(), plan, weights.matrix(), xr.view(), experts_r.matrix(),
                            weights_r.matrix()));
  xr.expect(wanted);
  experts_r.expect(exactly(p.routes.choices_at(p.rank, -1, [&](origin row, index_t j) {
    return static_cast<double>(p.routes.expert(row, j) % p.routes.local_experts);
  })));
  weights_r.expect(exactly(
      p.routes.choices_at(p.rank, 0, [&](origin row, index_t j) { return all_weights[row.rank][row.token * k + j]; })));
  CHECK(p.ranks.bytes_last_sent() == p.sent_rows() * (xr.row_bytes() + 8 * k));
  env.expect_faults(0);

  environment backward_env;
  const Rows dyr(p, dtype_of<X>);
  backward_env.lend_workspace(ctx,
                              fo::moe_combine_backward_workspace_bytes(ctx, p.ranks, x.matrix(), plan, dyr.view()));
  require_ok(fo::moe_combine_backward(ctx, p.ranks, x.matrix(), plan, dyr.view()));
  dyr.expect(wanted);
  CHECK(p.ranks.bytes_last_sent() == p.sent_rows() * dyr.row_bytes());
  x.expect_unchanged();
  env.expect_faults(0);
  backward_env.expect_faults(0);
}

template <class Arch, class T>
void check_trips_home(trip_problem& p, const fo::moe_plan& plan) {
  environment env;
  auto ctx = env.context<Arch>();
  const index_t k = p.routes.k;
  const auto all_yr = p.draw_for_rows(dtype_of<T>, p.cols);
  const auto all_dweights = p.draw_for_rows(dtype::f32, k);
  const expectation wanted = exactly(p.routes.combined(p.rank, all_yr, p.cols));
  const buffer<T> yr({p.rows(), p.cols}, all_yr[p.rank], p.place(p.cols));
  const buffer<T> y({p.tokens(), p.cols}, {}, p.place(p.cols));
  require_ok(WITH_WORKSPACE(moe_combine, p.ranks, yr.matrix(), plan, y.matrix()));
  y.expect(wanted);
  CHECK(p.ranks.bytes_last_sent() == yr.bytes(yr.size()));
  env.expect_faults(0);

  const buffer<float> dweights_r({p.rows(), k}, all_dweights[p.rank], p.place(k));
  const buffer<float> dweights({p.tokens(), k}, {}, p.place(k));
  y.restore();
  require_ok(WITH_WORKSPACE(moe_dispatch_backward, p.ranks, yr.matrix(), plan, dweights_r.matrix(), y.matrix(),
                            dweights.matrix()));
  y.expect(wanted);
  dweights.expect(exactly(p.routes.returned_weights(p.rank, all_dweights)));
  CHECK(p.ranks.bytes_last_sent() == yr.bytes(yr.size()) + 4 * dweights_r.size());
  yr.expect_unchanged();
  env.expect_faults(0);
}

/// Twelve seeds in a row have each kind of traffic in each mode.
template <class Arch, class Index, class X, class Rows>
void check_trips(int first_round) {
  constexpr int round = 2 * traffic_kinds;
  for (int seed = first_round * round; seed < (first_round + (is_small_run() ? 1 : 3)) * round; ++seed) {
    trip_problem p(seed, sizeof(Index) == 8);
    INFO(text("seed %d: %ld tokens, %ld columns, k = %ld, capacity %ld", seed, p.tokens(), p.cols, p.routes.k,
              p.routes.capacity));
    own_plan own(p.ranks, {p.tokens(), p.routes.k, p.routes.all_experts(), p.routes.capacity});
    check_planning<Arch, Index>(p, own);
    check_trips_out<Arch, X, Rows>(p, own.plan);
    check_trips_home<Arch, X>(p, own.plan);
  }
}

TEST_CASE("16-bit rows go out and come home") { check_trips<target_32, std::int32_t, bf16, plain_rows<bf16>>(0); }

TEST_CASE("rows travel as FP8 in blocks of 128") {
  check_trips<target_32, std::int32_t, bf16, quantized_rows<fo::e4m3, fo::block_scaled<1, 128>>>(10);
}

TEST_CASE("float rows travel as MXFP8, and are summed in the documented order") {
  check_trips<target_64, std::int64_t, float, quantized_rows<fo::e5m2, fo::mx_scaled<>>>(20);
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("float rows travel as f16") { check_trips<target_64, std::int64_t, float, plain_rows<f16>>(30); }
#endif

}  // namespace fusedops_test
