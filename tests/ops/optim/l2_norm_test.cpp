// l2_norm.
#include <fusedops/ops/optim/l2_norm.hpp>

#include "list_promises.hpp"

namespace fusedops_test {
namespace {

class l2_norm_problem : public list_problem {
 public:
  l2_norm_problem(const problem_spec& spec, dtype type)
      : list_problem(spec, 1),
        tensors(list("tensors", type, true, false)),
        norm(output("norm", role::scalar, dtype::f32)) {}

  void draw_inputs() override {
    numbers values(tensors.size(), NAN);
    for_each_element([&](index_t i) { values[i] = random.between(-3, 3); });
    tensors.assign(values);
  }

 protected:
  operand &tensors, &norm;

  void compare_outputs() const override {
    bounded_sum squares;
    for_each_element([&](index_t i) { squares += bounded(tensors[i]) * tensors[i]; });
    norm.expect({square_root(squares.total())});
    expect_tables_in_bounds();
  }
};

template <class T>
struct l2_norm_form : l2_norm_problem {
  explicit l2_norm_form(const problem_spec& spec) : l2_norm_problem(spec, dtype_of<std::remove_const_t<T>>) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    fo::status result;
    const fo::tensor_list<T> built = build<T>(ctx, tensors, 0, result);
    env.lend_workspace(ctx, fo::l2_norm_workspace_bytes(ctx, built, norm.data<float>()));
    return result.ok() ? fo::l2_norm(ctx, built, norm.data<float>()) : result;
  }
};

template <class T>
fo::status run_l2_norm(const fo::tensor_list<T>& tensors, float* norm) {
  environment env;
  fo::context ctx = env.context();
  env.lend_workspace(ctx, fo::l2_norm_workspace_bytes(ctx, tensors, norm));
  const fo::status result = fo::l2_norm(ctx, tensors, norm);
  env.expect_faults(0);
  return result;
}

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<l2_norm_form<bf16>>("l2_norm", "bf16")
      .add<l2_norm_form<const f16>>("l2_norm", "const f16")
      .add<l2_norm_form<float>>("l2_norm", "float");
}

TEST_CASE("more chunks than one block adds up" * doctest::skip(is_small_run())) {
  variants_under_test().front().check({33000, 2});
}

TEST_CASE("an element that is not finite, or a sum that overflows, shows in the norm") {
  const buffer<float> norm({1, 1});
  for (const double special : {HUGE_VAL, -HUGE_VAL, 1e30}) {
    const buffer<float> values({1, 3}, {1, special, 1});
    require_ok(run_l2_norm(single_list(values.vector()).list, norm.pointer()));
    norm.expect_near({HUGE_VAL}, 0);
  }
}

TEST_CASE("f16 is squared in float") {
  const buffer<f16> values({1, 4}, {60000});
  const buffer<float> norm({1, 1});
  require_ok(run_l2_norm(single_list<const f16>(values.vector()).list, norm.pointer()));
  norm.expect({square_root(4 * 60000.0 * 60000.0)});
}

TEST_CASE("bad arguments are refused") {
  const buffer<float> values({1, 4}, {1});
  const buffer<float> norm({1, 1});
  const single_list tensors(values.vector());
  check_invalid(run_l2_norm(fo::tensor_list<float>(), norm.pointer()), "l2_norm", {"tensors", "make_tensor_list"});
  check_invalid(run_l2_norm(tensors.list, nullptr), "l2_norm", {"norm is null"});
  check_invalid(run_l2_norm(tensors.list, values.pointer() + 1), "l2_norm", {"norm", "overlaps", "tensors"});
#if !defined(FUSEDOPS_HOST)
  float on_host = 0;
  if (!device_reads_pageable_memory()) {
    check_error(run_l2_norm(tensors.list, &on_host), fo::status_code::wrong_device, "l2_norm", {"norm"});
  }
#endif
  values.expect_unchanged();
  norm.expect_unchanged();
}

TEST_SUITE("huge") {
  TEST_CASE("a tensor of 2^31 + 8 elements") {
    if_memory_allows([] {
      const index_t size = (index_t{1} << 31) + 8;
      const repeating_buffer<bf16> values(size, {1});
      // The last element weighs as much as half of the others together.
      const buffer<bf16> last({1, 1}, {0x1p15});
      copy_bytes(values.data() + size - 1, last.pointer(), sizeof(bf16));
      const buffer<float> norm({1, 1});
      require_ok(run_l2_norm(single_list(values.vector()).list, norm.pointer()));
      norm.expect({square_root(bounded(0x1p31 + 7) + 0x1p30)});
    });
  }
}

}  // namespace fusedops_test
