// The promises that every mixture-of-experts call keeps. The headers add each op's own cases.
#include "permute_cases.hpp"
#include "router_cases.hpp"
#include "sort_cases.hpp"
#include "support/promises/runs.hpp"
#include "support/promises/spoiler.hpp"

namespace fusedops_test {
namespace {

variant_list all_of(std::initializer_list<variant_list> lists) {
  variant_list all;
  for (const variant_list& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

variant_list unquantized_calls() { return all_of({routers(), router_gradients(), sorts(), plain_moves()}); }
variant_list all_calls() { return all_of({unquantized_calls(), quantizing_moves()}); }

/// With this seed the router has every optional operand.
constexpr std::uint64_t sigmoid_seed = 2;

void for_each_call(void (*test)(problem&)) {
  for (const variant& each : all_calls()) {
    each.with({on_gpu && !is_small_run() ? 1000 : 10, 64, usage::plain, {}, sigmoid_seed}, test);
    each.with({5, 35, usage::plain, arrangement::scattered, 1}, test);
  }
}

template <class Test>
void spoil_each_operand(Test test) {
  for (const variant& each : unquantized_calls()) {
    each.with({6, 40, usage::plain, {}, sigmoid_seed}, [&](problem& made) {
      for (operand* victim : made.operands()) test(spoiler{each.op, made, *victim}, *victim);
    });
  }
}

}  // namespace

TEST_CASE("every run gives the same bits, whatever the workspace holds") { for_each_call(check_same_bits); }
TEST_CASE("a workspace one byte short is refused") { for_each_call(check_short_workspace); }

#if !defined(FUSEDOPS_HOST)
TEST_CASE("a captured call replays with the routing that the device then holds") { for_each_call(check_graph_replays); }
TEST_CASE("a call waits for earlier work on its stream") { for_each_call(check_stream_order); }
#endif

TEST_CASE("no tokens, or no columns") {
  for (const variant& each : all_calls()) {
    each.check({0, 8});
    for (std::uint64_t seed = 0; seed < 4; ++seed) each.check({0, 7, usage::mixed, {}, seed});
  }
  for (const variant& each : all_of({plain_moves(), quantizing_moves()})) each.check({3, 0});
}

TEST_CASE("grid limits: 65537 tokens" * doctest::skip(!on_gpu || is_small_run())) {
  for (const variant& each : all_calls()) each.check({65537, 2});
}

TEST_CASE("each operand in turn is moved by one element, or has rows 2^30 elements apart") {
  for (const variant& each : unquantized_calls()) {
    problem_spec spec{3, 24, usage::plain, {}, sigmoid_seed};
    const problem_pointer model = each.make(spec);
    for (const operand* odd : model->operands()) {
      spec.odd_operand = odd->name;
      spec.odd = oddity::shifted;
      each.check(spec);
      spec.odd = oddity::huge_stride;
      if (odd->has_stride()) if_memory_allows([&] { each.check(spec); });
    }
  }
}

TEST_CASE("a null pointer is refused, and so is one inside an element") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    spoil.check_refused_at(nullptr, {"null"});
    spoil.check_refused_at(victim.view.data + 1, {"aligned"});
  });
}

TEST_CASE("extents that do not match are refused, and so are negative ones") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    if (!victim.has_stride()) return;
    const raw_view good = victim.view;
    spoil.check_refused({good.data, good.rows - 1, good.cols, good.stride}, {std::to_string(good.rows - 1)});
    spoil.check_refused({good.data, -6, good.cols, good.stride}, {"-6"});
    spoil.check_refused({good.data, good.rows, good.cols, -40}, {"-40"});
    // These alone say how many experts and choices there are.
    const bool is_free = (victim.name == "logits" && spoil.op == "moe_router") ||
                         (victim.name == "map.rows" && spoil.op.rfind("moe_permute", 0) == 0);
    if (!is_free) spoil.check_refused({good.data, good.rows, good.cols - 1, good.stride}, {});
  });
}

TEST_CASE("an output that overlaps any other operand is refused") {
  spoil_each_operand([](const spoiler& spoil, const operand& victim) {
    for (const operand* other : spoil.made.operands()) {
      if (!victim.is_written || other == &victim) continue;
      const bool may_coincide = victim.name == "d" + other->name && victim.name != "dweights";
      spoil.check_refused_at(other->view.data + (may_coincide ? 16 : 0), {"overlaps"});
    }
  });
}

}  // namespace fusedops_test
