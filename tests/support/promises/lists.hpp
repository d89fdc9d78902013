// All the test cases that apply to every op on lists. The including file defines `variants_under_test`.
#pragma once

#include "../list_problem.hpp"
#include "execution.hpp"

namespace fusedops_test {

TEST_CASE("lists of any length, with empty, ragged and misaligned tensors") {
  const fo::extents shapes[] = {{0, 8},     {1, 0},    {1, 1},    {3, 7},    {9, 100},  {160, 40}, {161, 40},
                                {500, 300}, {4, 2048}, {4, 2049}, {3, 8192}, {3, 8193}, {6, 50001}};
  std::uint64_t seed = 0;
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    for (const fo::extents shape : shapes) {
      each.check({shape.rows, shape.cols, usage::mixed, arrangement::dense, ++seed});
      each.check({shape.rows, shape.cols, usage::mixed, arrangement::scattered, ++seed});
    }
  }
}

TEST_CASE("200 tensors with an empty one at each position in turn") {
  const auto empty_each_in_turn = [](problem& made) {
    auto& spans = static_cast<list_problem&>(made).spans;
    for (std::size_t empty = 0; empty < spans.size(); empty += is_small_run() ? 40 : 1) {
      INFO("empty: ", empty);
      const index_t size = std::exchange(spans[empty].size, 0);
      made.restore();
      made.run_and_verify();
      spans[empty].size = size;
    }
  };
  // A suite's first three include a plain pass and one with totals for each tensor. All would take long.
  const variant_list variants = variants_under_test();
  for (std::size_t i = 0; i < 3; ++i) variants.at(i).with({200, 4}, empty_each_in_turn);
}

/// A list of one tensor, for tests that spell out a call.
template <class T>
class single_list {
 public:
  fo::tensor_list<T> list;

  explicit single_list(fo::vector_view<T> tensor) : table_(static_cast<index_t>(fo::tensor_list_bytes(1))) {
    require_ok(fo::make_tensor_list(fo::context(), &tensor, 1, table_.data(), table_.bytes(), list));
  }

 private:
  device_memory table_;
};

}  // namespace fusedops_test
