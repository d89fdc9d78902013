// What every communicator must do. The including file defines `communicator_under_test()` first.
#pragma once

#include <fusedops/dist/detail/wire.hpp>

#include "support/statuses.hpp"
#include "support/tensor.hpp"

namespace fusedops_test {

/// Small whole numbers of both signs, whose sums are exact in every type.
inline double term_of(int rank, index_t place) {
  return static_cast<double>((place * 7 + index_t{rank} * 11) % 23 - 9);
}

template <class Value>
numbers tabulated(index_t count, Value value_at) {
  numbers all(count);
  for (index_t i = 0; i < count; ++i) all[i] = value_at(i);
  return all;
}

inline numbers combined_terms(fo::reduce_op how, index_t first, index_t count) {
  return tabulated(count, [&](index_t i) {
    double total = term_of(0, first + i);
    for (int rank = 1; rank < communicator_under_test().size(); ++rank) {
      const double term = term_of(rank, first + i);
      total = how == fo::reduce_op::sum ? total + term : std::max(total, term);
    }
    return total;
  });
}

TEST_CASE_TEMPLATE("reductions and gathers of every type, apart and in place", T, float, fo::f16, fo::bf16,
                   std::int32_t, std::int64_t) {
  const auto& ranks = communicator_under_test();
  constexpr fo::wire_type type = fo::detail::wire_type_of<T>();
  for (const index_t count : {1, 5, 40001}) {
    const index_t first = count * ranks.rank();
    const numbers terms = tabulated(count * ranks.size(), [&](index_t i) { return term_of(ranks.rank(), i); });
    const buffer<T> all({1, count * ranks.size()}, terms, {1});
    const buffer<T> own({1, count}, {}, {3});
    const numbers sums = combined_terms(fo::reduce_op::sum, 0, all.size());

    require_ok(ranks.reduce_scatter({}, all.pointer(), own.pointer(), count, type));
    own.expect_near(combined_terms(fo::reduce_op::sum, first, count), 0);
    all.expect_unchanged();
    require_ok(ranks.all_gather({}, own.pointer(), all.pointer(), all.bytes(count)));
    all.expect_near(sums, 0);

    all.restore();
    require_ok(ranks.reduce_scatter({}, all.pointer(), all.pointer() + first, count, type));
    require_ok(ranks.all_gather({}, all.pointer() + first, all.pointer(), all.bytes(count)));
    all.expect_near(sums, 0);

    for (const fo::reduce_op how : {fo::reduce_op::sum, fo::reduce_op::max}) {
      if (how == fo::reduce_op::max && !std::is_integral_v<T>) continue;
      all.restore();
      require_ok(ranks.all_reduce({}, all.pointer(), all.size(), type, how));
      all.expect_near(combined_terms(how, 0, all.size()), 0);
    }
  }
}

TEST_CASE("every pair of ranks exchanges its own number of bytes, and some none") {
  const auto& ranks = communicator_under_test();
  constexpr index_t room = 70000;
  const auto length = [](int from, int to) { return index_t{(from + 2 * to + 2) % 3} * 30011; };
  const auto sent_by = [](int from, index_t place) { return term_of(from, place) + 9; };
  const fo::extents shape{1, room * ranks.size()};
  const buffer<std::uint8_t> sent(shape, tabulated(shape.cols, [&](index_t i) { return sent_by(ranks.rank(), i); }));
  const buffer<std::uint8_t> received(shape, {99});
  require_ok(ranks.exchange({}, ranks.size(), [&](int peer) {
    return fo::transfer{peer, sent.pointer() + room * peer, length(ranks.rank(), peer),
                        received.pointer() + room * peer, length(peer, ranks.rank())};
  }));
  const numbers expected = tabulated(shape.cols, [&](index_t i) {
    const auto peer = static_cast<int>(i / room);
    return i % room < length(peer, ranks.rank()) ? sent_by(peer, room * ranks.rank() + i % room) : 99;
  });
  received.expect_near(expected, 0);
}

TEST_CASE("collectives of nothing succeed") {
  const auto& ranks = communicator_under_test();
  require_ok(ranks.all_reduce({}, nullptr, 0, fo::wire_type::f32, fo::reduce_op::sum));
  require_ok(ranks.reduce_scatter({}, nullptr, nullptr, 0, fo::wire_type::f32));
  require_ok(ranks.all_gather({}, nullptr, nullptr, 0));
  require_ok(ranks.exchange({}, 1, [](int /*only*/) { return fo::transfer{}; }));
}

TEST_CASE("a communicator refuses bad arguments") {
  const auto& ranks = communicator_under_test();
  const buffer<float> values({1, 8}, {1});
  float* data = values.pointer();
  check_invalid(ranks.all_reduce({}, data, 8, fo::wire_type::f32, fo::reduce_op::max), "all_reduce", {"integers"});
  check_invalid(ranks.all_reduce({}, data, -1, fo::wire_type::f32, fo::reduce_op::sum), "all_reduce", {"values", "-1"});
  check_invalid(ranks.reduce_scatter({}, nullptr, data, 1, fo::wire_type::f32), "reduce_scatter", {"all is null"});
  check_invalid(ranks.all_gather({}, nullptr, data, 4), "all_gather", {"own is null"});
  const auto beyond = [&](int i) { return fo::transfer{i == 0 ? ranks.rank() : ranks.size(), data, 4, data + 1, 4}; };
  check_invalid(ranks.exchange({}, 2, beyond), "exchange", {"transfer 1", "peer"});
  values.expect_unchanged();
}

}  // namespace fusedops_test
