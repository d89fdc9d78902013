// Building a list of tensors, and joining its pieces' partials. The suites of the ops on lists test what the table then
// holds.
#include <fusedops/device/tensor_list/tensor_totals.hpp>

#include "support/random.hpp"
#include "support/statuses.hpp"
#include "support/targets.hpp"
#include "support/tensor.hpp"

#if !defined(FUSEDOPS_HOST)
#include "support/gpu_stream.hpp"
#endif

namespace fusedops_test {
namespace {

constexpr const char* op = "make_tensor_list";

struct list_fixture {
  buffer<float> memory{{1, 64}, {1}};
  buffer<std::uint8_t> storage{{1, static_cast<index_t>(fo::tensor_list_bytes(3))}, {}, {3}};
  float* data = memory.pointer();

  template <class T>
  fo::status build(const std::vector<fo::vector_view<T>>& tensors, fo::tensor_list<T>& list) const {
    return fo::make_tensor_list(fo::context(), tensors.data(), tensors.size(), storage.pointer(), storage.size(), list);
  }

  void check_refused(const std::vector<fo::vector_view<float>>& tensors, const std::string& mention,
                     fo::status_code code = fo::status_code::invalid_argument) const {
    fo::tensor_list<float> list;
    check_error(build(tensors, list), code, op, {mention});
    CHECK(list.count() == 0);
    storage.expect_unchanged();
  }
};

struct write_totals {
  float* to;

  FUSEDOPS_DEVICE void operator()(int tensor, const fo::floats<2>& totals) const {
    for (int i = 0; i < 2; ++i) to[2 * index_t{tensor} + i] = totals[i];
  }
};

constexpr int short_piece = 64;

struct totals_problem {
  device_memory memory{index_t{9000} * short_piece};
  std::vector<fo::vector_view<const char>> tensors;
  numbers partials;
  numbers totals;

  /// The partials are small integers, so their sums are exact in any order. Those that no piece writes are NaN.
  totals_problem(int count, bool takes_largest) {
    random_source random(count);
    // Around one round of a wave's loads, at both wave sizes, and one round of a block's.
    const index_t long_ones[] = {9000, 512, 513, 1024, 1025, 4096, 4097};
    for (int i = 0; i < count; ++i) {
      const index_t pieces = i < 7 ? long_ones[i] : random.one_in(200) ? 1500 : random.below(4);
      tensors.emplace_back(memory.data(), pieces == 0 ? 0 : pieces * short_piece - random.below(short_piece));
      const numbers own = random.many_between(2 * pieces, 0, 1000);
      double joined[2] = {};
      for (std::size_t j = 0; j < own.size(); ++j) {
        const double value = i == 2 && j + 1 == own.size() ? NAN : std::floor(own[j]);
        double& total = joined[j % 2];
        total = !takes_largest ? total + value : std::isnan(value) ? value : std::fmax(total, value);
        partials.push_back(value);
      }
      partials.resize(fo::detail::round_up(partials.size(), 2 * fo::detail::list_chunk / short_piece), NAN);
      totals.insert(totals.end(), joined, joined + 2);
    }
  }
};

template <class Join, class Arch>
void check_totals(int count) {
  using partials = fo::detail::piece_partials<short_piece, 2, Join>;
  const totals_problem made(count, std::is_same_v<Join, fo::detail::keep_largest_magnitude>);
  const fo::basic_context<Arch> ctx;
  const device_memory storage(static_cast<index_t>(fo::tensor_list_bytes(count)));
  fo::tensor_list<const char> list;
  require_ok(fo::make_tensor_list(ctx, made.tensors.data(), count, storage.data(), storage.bytes(), list));
  const buffer<float> of_piece({partials::count_for(fo::detail::table_of(list)), 2}, made.partials);
  const buffer<float> totals({count, 2});
  fo::detail::call call(ctx, "totals", 1);
  fo::detail::launch_tensor_totals(call, fo::detail::table_of(list),
                                   partials{reinterpret_cast<fo::floats<2>*>(of_piece.pointer())},
                                   write_totals{totals.pointer()});
  require_ok(call.result());
  totals.expect(exactly(made.totals));
}

}  // namespace

TEST_CASE("each tensor's partials are joined, by a wave or by a block, and NaN is kept") {
  for (const int count : {1, 9, is_small_run() ? 601 : 4501}) {
    INFO(count, " tensors");
    check_totals<fo::detail::add_up, target_32>(count);
    check_totals<fo::detail::keep_largest_magnitude, target_64>(count);
  }
}

TEST_CASE_FIXTURE(list_fixture, "tensors may touch, come in any order, and be empty") {
  fo::tensor_list<float> list;
  require_ok(build<float>({{data + 5, 7}, {nullptr, 0}, {data, 5}}, list));
  CHECK(list.count() == 3);
  CHECK(list.elements() == 12);
  storage.expect_guards_intact();
  memory.expect_unchanged();
}

TEST_CASE_FIXTURE(list_fixture, "only tensors that are never written may overlap") {
  check_refused({{data, 8}, {data + 32, 8}, {data + 7, 2}}, "tensor 2 overlaps tensor 0");
  check_refused({{data + 8, 1}, {data, 64}}, "tensor 1 overlaps tensor 0");
  fo::tensor_list<const float> list;
  require_ok(build<const float>({{data, 8}, {data, 8}}, list));
  CHECK(list.elements() == 16);
}

TEST_CASE_FIXTURE(list_fixture, "a bad tensor is refused by its number") {
  check_refused({{data, 8}, {nullptr, 4}}, "tensor 1 is null");
  check_refused({{data, -1}}, "tensor 0 has the size -1");
  check_refused({{reinterpret_cast<float*>(memory.view.data + 2), 1}}, "not aligned");
  check_refused({{reinterpret_cast<float*>(storage.pointer() + 1), 1}}, "tensor 0 overlaps storage");
#if !defined(FUSEDOPS_HOST)
  float on_host = 0;
  if (!device_reads_pageable_memory()) check_refused({{&on_host, 1}}, "tensor 0", fo::status_code::wrong_device);
#endif
}

TEST_CASE_FIXTURE(list_fixture, "storage that is short or null is refused, and the list keeps what it was") {
  const fo::vector_view<float> tensors[] = {{data, 1}, {data + 1, 1}, {data + 2, 1}};
  const fo::context ctx;
  fo::tensor_list<float> list;
  require_ok(fo::make_tensor_list(ctx, tensors, 1, storage.pointer(), storage.size(), list));
  storage.restore();
  check_invalid(fo::make_tensor_list(ctx, tensors, 3, storage.pointer(), storage.size() - 1, list), op,
                {std::to_string(storage.size() - 1), std::to_string(storage.size())});
  check_invalid(fo::make_tensor_list(ctx, tensors, 3, nullptr, storage.size(), list), op, {"storage is null"});
  const fo::vector_view<float>* no_tensors = nullptr;
  check_invalid(fo::make_tensor_list(ctx, no_tensors, 3, storage.pointer(), storage.size(), list), op,
                {"tensors is null"});
  CHECK(list.count() == 1);
  storage.expect_unchanged();
}

}  // namespace fusedops_test
