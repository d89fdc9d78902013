// flatten and unflatten.
#pragma once

#include <fusedops/ops/multi_tensor/flatten.hpp>

#include "problem.hpp"

namespace fusedops_test {

class flatten_problem : public multi_tensor_problem {
 public:
  void draw_inputs() override {
    draw_list(tensors);
    draw_if_read(flat, -3, 3);
    draw_if_read(factor, -4, 4);
  }

 protected:
  const float fixed_factor;
  operand &tensors, &flat, &factor;

  flatten_problem(const problem_spec& spec, dtype type, dtype flat_type, bool to_flat)
      : multi_tensor_problem(spec, 1),
        fixed_factor(takes_switch() ? 0.3F : 1),
        tensors(list("tensors", type, to_flat, !to_flat)),
        flat(to_flat ? output("flat", role::free_vector, flat_type, flat_shape())
                     : input("flat", role::free_vector, flat_type, flat_shape())),
        factor(input("factor", role::scalar, dtype::f32, !takes_switch())) {}

  void compare_outputs() const override {
    const double times = value_of(factor, fixed_factor);
    if (flat.is_written) {
      expectation expected;
      for_each_element([&](index_t i) { expected.push_back(scaled(times, tensors[i])); });
      flat.expect(expected);
    } else {
      index_t next = 0;
      expect_list(tensors, [&](index_t /*i*/) { return scaled(times, flat[next++]); });
    }
    expect_tables_in_bounds();
  }

 private:
  [[nodiscard]] fo::extents flat_shape() const {
    index_t size = 0;
    for (const span& each : spans) size += each.size;
    return {1, size};
  }
};

template <class T, class Flat, bool ToFlat>
struct flatten_form : flatten_problem {
  explicit flatten_form(const problem_spec& spec) : flatten_problem(spec, element_of<T>, element_of<Flat>, ToFlat) {}

  template <class Context>
  fo::status call(Context& ctx, environment& /*env*/) const {
    fo::status result;
    const fo::tensor_list<T> built = build<T>(ctx, tensors, 0, result);
    const fo::flatten_options options{scalar_of(factor, fixed_factor)};
    if (!result.ok()) return result;
    if constexpr (ToFlat) {
      return fo::flatten(ctx, built, flat.as_vector<Flat>(), options);
    } else {
      return fo::unflatten(ctx, flat.as_vector<Flat>(), built, options);
    }
  }
};

TEST_CASE("flatten at every pair of alignments, with sizes around the first whole pack") {
  // Each tensor's end is the end of its allocation, where a sanitizer sees a read that goes too far.
  std::vector<std::unique_ptr<device_memory>> blocks;
  std::vector<fo::vector_view<bf16>> views;
  numbers expected;
  for (index_t size = 1; size <= 104; size += is_small_run() ? 5 : 1) {
    for (index_t offset = 0; offset < 8; ++offset) {
      std::vector<bf16> values(offset + size);
      for (index_t i = 0; i < size; ++i) {
        expected.push_back(static_cast<double>(expected.size() % 251));
        encode(dtype::bf16, expected.back(), reinterpret_cast<char*>(&values[offset + i]));
      }
      blocks.push_back(std::make_unique<device_memory>(2 * (offset + size)));
      copy_bytes(blocks.back()->data(), values.data(), blocks.back()->bytes());
      views.emplace_back(reinterpret_cast<bf16*>(blocks.back()->data()) + offset, size);
    }
  }
  const device_memory table(static_cast<index_t>(fo::tensor_list_bytes(views.size())));
  fo::tensor_list<bf16> tensors;
  require_ok(fo::make_tensor_list(plain_context(), views.data(), views.size(), table.data(), table.bytes(), tensors));
  const buffer<bf16> flat({1, tensors.elements()}, {}, {3});
  require_ok(fo::flatten(plain_context(), tensors, flat.vector()));
  flat.expect(exactly(expected));
}

TEST_CASE("a plain flatten keeps subnormals, infinities and the sign of zero") {
  const buffer<bf16> values({1, 200}, {0x1p-133, -0.0, HUGE_VAL, -0x1.FEp127, -0x1p-130});
  const buffer<bf16> flat({1, 200}, {}, {1});
  require_ok(fo::flatten(plain_context(), single_list(values.vector()).list, flat.vector()));
  flat.expect(exactly(values.values()));
  const numbers copied = flat.read();
  for (std::size_t i = 1; i < copied.size(); i += 5) CHECK(std::signbit(copied[i]));
}

TEST_CASE("flatten and unflatten refuse bad arguments") {
  const buffer<bf16> values({1, 16}, {1});
  const single_list tensors(fo::vector(values.pointer(), 8));
  const fo::vector_view<bf16> apart{values.pointer() + 8, 8};
  const auto check_both = [&](const fo::tensor_list<bf16>& list, fo::vector_view<bf16> flat, fo::scalar factor,
                              const std::vector<std::string>& mentions) {
    check_invalid(fo::flatten(plain_context(), list, flat, {factor}), "flatten", mentions);
    check_invalid(fo::unflatten(plain_context(), flat, list, {factor}), "unflatten", mentions);
  };
  check_both({}, apart, 2, {"tensors", "make_tensor_list"});
  check_both(tensors.list, {apart.data, 7}, 2, {"flat has 7 elements, the list has 8"});
  check_both(tensors.list, {nullptr, 8}, 2, {"flat is null"});
  check_both(tensors.list, {values.pointer() + 7, 8}, 2, {"flat", "overlaps", "tensors"});
  check_both(tensors.list, apart, fo::on_device(nullptr), {"factor is null"});
  values.expect_unchanged();
}

TEST_SUITE("huge") {
  TEST_CASE("tensors that start beyond element 2^31 of the flat vector") {
    if_memory_allows([] {
      // A list that is only read may name one tensor many times.
      constexpr index_t size = 3 * ((index_t{1} << 22) + 1);
      const repeating_buffer<bf16> values(size, {1, 2, 3});
      const std::vector<fo::vector_view<const bf16>> views(huge_size / size + 2, values.vector());
      const device_memory table(static_cast<index_t>(fo::tensor_list_bytes(views.size())));
      fo::tensor_list<const bf16> list;
      require_ok(fo::make_tensor_list(plain_context(), views.data(), views.size(), table.data(), table.bytes(), list));
      const repeating_buffer<bf16> flat(list.elements());
      require_ok(fo::flatten(plain_context(), list, flat.vector()));
      flat.expect({1, 2, 3}, 0);
    });
  }
}

}  // namespace fusedops_test
