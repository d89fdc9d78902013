// Bad arguments, failed collectives, and peers that send nonsense.
#pragma once

#include "small_layer.hpp"

namespace fusedops_test {

/// The call must fail before any collective, and leave every byte as it was.
inline void check_refused(const std::string& op, const std::string& mention,
                          const std::function<void(small_layer&)>& spoil,
                          fo::status_code code = fo::status_code::invalid_argument) {
  INFO(op, " must mention ", mention);
  const any_ranks ranks = any_ranks::mirror(2);
  small_layer layer(ranks, 0);
  if (op != "make_plan") {
    environment env;  // so that the layer's own workspace stays poisoned
    auto ctx = env.context<target_32>();
    require_ok(WITH_WORKSPACE(moe_make_plan, ranks, layer.experts.matrix(), layer.own.plan));
  }
  const std::size_t collectives = ranks.log().size();
  const numbers tables = layer.own.storage.read();
  spoil(layer);
  check_error(layer.call(op, ranks), code, "moe_" + op, {mention});
  CHECK(ranks.log().size() == collectives);
  CHECK(layer.own.storage.read() == tables);
  layer.env.expect_unchanged();
  for (const tensor* output : std::initializer_list<const tensor*>{&layer.dropped, &layer.xr, &layer.experts_r,
                                                                   &layer.weights_r, &layer.y, &layer.dweights}) {
    output->expect_unchanged();
  }
}

inline void check_plan_refused(const std::string& mention, const fo::moe_plan_shape& shape, index_t missing_bytes = 0,
                               index_t host_counts = 4) {
  check_refused("make_plan", mention, [&](small_layer& l) {
    l.own.plan = fo::moe_plan(shape, l.own.storage.pointer(), l.own.storage.size() - missing_bytes,
                              fo::vector(l.own.host_counts.data(), host_counts));
  });
}

TEST_CASE("a bad plan is refused") {
  check_plan_refused("-1 tokens", {-1, 2, 2});
  check_plan_refused("k = 0", {3, 0, 2});
  check_plan_refused("capacity -4", {3, 2, 2, -4});
  check_plan_refused("limit", {INT64_MAX, 2, 2});
  check_plan_refused("limit", {3, 2, 2, index_t{1} << 29});
  check_plan_refused("3 experts", {3, 2, 3});
  check_plan_refused("0 experts", {3, 2, 0});
  check_plan_refused("storage has", {3, 2, 2}, 1);
  check_plan_refused("host_counts has 3", {3, 2, 2}, 0, 3);
  check_refused("make_plan", "experts is 3 x 1", [](small_layer& l) { l.experts.view.cols = 1; });
  check_refused("make_plan", "experts is null", [](small_layer& l) { l.experts.view.data = nullptr; });
  check_refused("make_plan", "dropped has 1", [](small_layer& l) { l.dropped.view.cols = 1; });
  check_refused("make_plan", "overlaps", [](small_layer& l) { l.dropped.view.data = l.experts.view.data; });
  check_refused(
      "make_plan", "workspace", [](small_layer& l) { l.env.workspace_shortfall = 1; },
      fo::status_code::workspace_too_small);
}

TEST_CASE("a fixed capacity needs somewhere to report overflow") {
  const any_ranks ranks = any_ranks::mirror(2);
  small_layer layer(ranks, 2);
  check_invalid(fo::moe_make_plan(fo::basic_context<target_32>(), ranks, layer.experts.matrix(), layer.own.plan),
                "moe_make_plan", {"dropped", "fault word"});
  layer.own.storage.expect_unchanged();
}

TEST_CASE("bad arguments of the calls that follow a plan are refused") {
  for (const std::string& op : ops_after_planning) {
    check_refused(op, "not been made", [](small_layer& l) { l.own.plan = fo::moe_plan({3, 2, 2}, nullptr, 0); });
    check_refused(op, "rank 1 of 3", [](small_layer& l) {
      const any_ranks others = any_ranks::mirror(3);
      small_layer other(others, 1);
      require_ok(other.call("make_plan", others));
      l.own.plan = other.own.plan;
    });
    check_refused(op, "overwritten", [](small_layer& l) { l.own.host_counts[2] = 7; });
    check_refused(op, "must be 3 tokens", [](small_layer& l) { l.x.view.rows = l.y.view.rows = 2; });
    check_refused(op, "must be 6 received rows", [](small_layer& l) { l.xr.view.rows = l.yr.view.rows = 5; });
    check_refused(op, "x 7", [](small_layer& l) { l.xr.view.cols = l.yr.view.cols = 7; });
    check_refused(op, "r is null", [](small_layer& l) { l.xr.view.data = l.yr.view.data = nullptr; });
    check_refused(op, "overlaps", [](small_layer& l) {
      l.x.view.data = l.xr.view.data;
      l.yr.view.data = l.y.view.data;
    });
    check_refused(
        op, "workspace", [](small_layer& l) { l.env.workspace_shortfall = 1; }, fo::status_code::workspace_too_small);
  }
  check_refused("dispatch", "weights is 3 x 1", [](small_layer& l) { l.weights.view.cols = 1; });
  check_refused("dispatch", "experts_r is 5 x 2", [](small_layer& l) { l.experts_r.view.rows = 5; });
  check_refused("dispatch", "weights_r is 6 x 1", [](small_layer& l) { l.weights_r.view.cols = 1; });
  check_refused("dispatch_backward", "dweights_r is 5 x 2", [](small_layer& l) { l.dweights_r.view.rows = 5; });
  check_refused("dispatch_backward", "dweights is null", [](small_layer& l) { l.dweights.view.data = nullptr; });
}

TEST_CASE("a width that the policy rules out is refused before the collective") {
  const any_ranks ranks = any_ranks::mirror(2);
  small_layer l(ranks, 2);
  require_ok(l.call("make_plan", ranks));
  auto ctx = l.env.context<target_32>();
  l.env.lend_workspace(ctx, 1 << 16);
  using policy = fo::fixed_width<16>;
  check_invalid(fo::moe_combine<policy>(ctx, ranks, l.yr.matrix(), l.own.plan, l.y.matrix()), "moe_combine",
                {"fixed_width<16>"});
  check_invalid(fo::moe_combine_backward<policy>(ctx, ranks, l.x.matrix(), l.own.plan, l.xr.matrix()),
                "moe_combine_backward", {"fixed_width<16>"});
  CHECK(ranks.log().empty());
  l.y.expect_unchanged();
  l.xr.expect_unchanged();
}

TEST_CASE("failed collectives come back as a status") {
  const any_ranks ranks(world());
  small_layer layer(ranks, 0);
  const auto check_op = [&](const std::string& op) {
    check_failed_collectives("moe_" + op, [&](const auto& failing) { return layer.call(op, any_ranks(failing)); });
  };
  check_op("make_plan");
  check_invalid(layer.call("dispatch", ranks), "moe_dispatch", {"not been made"});
  require_ok(layer.call("make_plan", ranks));
  for (const std::string& op : ops_after_planning) check_op(op);
}

TEST_CASE("an impossible count from a peer leaves no plan to follow") {
  for (const std::int32_t count : {-1, INT32_MAX}) {
    any_ranks ranks = any_ranks::mirror(2);
    small_layer layer(ranks, 0);
    ranks.garble(count);
    check_error(layer.call("make_plan", ranks), fo::status_code::communication_failed, "moe_make_plan",
                {"from rank 1", std::to_string(count)});
    CHECK(layer.own.plan.received_rows() == 0);
    check_invalid(layer.call("dispatch", ranks), "moe_dispatch", {"not been made"});
  }
}

TEST_CASE("an expert from a peer that is not one of this rank's is dropped, and reported") {
  any_ranks ranks = any_ranks::mirror(2);
  small_layer layer(ranks, 1);
  require_ok(layer.call("make_plan", ranks));
  ranks.garble(1);
  require_ok(layer.call("dispatch", ranks));
  layer.experts_r.expect_near({-1, -1, -1, 0}, 0);
  layer.weights_r.expect_near({0, 0, 0, 0.5}, 0);
  layer.env.expect_faults(fo::fault::index_out_of_range);
}

}  // namespace fusedops_test
