// l2_norm, infinity_norm and check_finite.
#pragma once

#include <fusedops/ops/multi_tensor/check_finite.hpp>
#include <fusedops/ops/multi_tensor/infinity_norm.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>

#include "problem.hpp"

namespace fusedops_test {

class norm_problem : public multi_tensor_problem {
 public:
  void draw_inputs() override {
    draw_list(tensors);
    draw_if_read(norm, 0, 6);
  }

 protected:
  const bool accumulate, squared;
  operand &tensors, &per_tensor, &norm;

  norm_problem(const problem_spec& spec, dtype type, bool has_options)
      : multi_tensor_problem(spec, 1),
        accumulate(has_options && takes_switch()),
        squared(has_options && takes_switch()),
        tensors(list("tensors", type, true, false)),
        per_tensor(output("per_tensor", role::per_row, dtype::f32, has_options && takes_optional())),
        norm(result("norm", dtype::f32, !per_tensor.exists() || takes_optional(), accumulate)) {}

  void expect_l2_norms() const {
    expectation norms;
    for (const span& each : spans) {
      bounded_sum squares;
      for (index_t i = each.first; i < each.first + each.size; ++i) squares += bounded(tensors[i]) * tensors[i];
      norms.push_back(squared ? squares.total() : square_root(squares.total()));
    }
    expect_if_exists(per_tensor, norms);
    expect_l2_norm(norm, tensors, squared);
    expect_tables_in_bounds();
  }

  void expect_infinity_norms() const {
    const auto join = [](double amax, double x) { return std::isnan(x) || std::fabs(x) > amax ? std::fabs(x) : amax; };
    expectation norms;
    double whole = norm.is_read ? norm[0] : 0;
    for (const span& each : spans) {
      double own = 0;
      for (index_t i = each.first; i < each.first + each.size; ++i) own = join(own, tensors[i]);
      norms.emplace_back(own);
      whole = join(whole, own);
    }
    expect_if_exists(per_tensor, norms);
    expect_if_exists(norm, {whole});
  }
};

template <class T, bool HasOptions>
struct l2_norm_form : norm_problem {
  explicit l2_norm_form(const problem_spec& spec) : norm_problem(spec, element_of<T>, HasOptions) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    fo::status result;
    const fo::tensor_list<T> built = build<T>(ctx, tensors, 0, result);
    const fo::l2_norm_options options{per_tensor.as_vector<float>(), accumulate, squared};
    env.lend_workspace(ctx, fo::l2_norm_workspace_bytes(ctx, built, norm.data<float>(), options));
    if (!result.ok()) return result;
    if constexpr (HasOptions) {
      return fo::l2_norm(ctx, built, norm.data<float>(), options);
    } else {
      return fo::l2_norm(ctx, built, norm.data<float>());
    }
  }

 protected:
  void compare_outputs() const override { expect_l2_norms(); }
};

template <class T>
struct infinity_norm_form : norm_problem {
  explicit infinity_norm_form(const problem_spec& spec) : norm_problem(spec, element_of<T>, true) {}

  template <class Context>
  fo::status call(Context& ctx, environment& /*env*/) const {
    fo::status result;
    const fo::tensor_list<T> built = build<T>(ctx, tensors, 0, result);
    const fo::infinity_norm_options options{per_tensor.as_vector<float>(), accumulate};
    return result.ok() ? fo::infinity_norm(ctx, built, norm.data<float>(), options) : result;
  }

 protected:
  void compare_outputs() const override { expect_infinity_norms(); }
};

class check_finite_problem : public multi_tensor_problem {
 public:
  void draw_inputs() override {
    draw_list(tensors);
    draw_flag(flag);
  }

 protected:
  operand &tensors, &flag;

  check_finite_problem(const problem_spec& spec, dtype type)
      : multi_tensor_problem(spec, 1),
        tensors(list("tensors", type, true, false)),
        flag(result("nonfinite", dtype::i32, true, takes_switch())) {}

  void compare_outputs() const override { expect_flag(flag, has_nonfinite(tensors)); }
};

template <class T>
struct check_finite_form : check_finite_problem {
  explicit check_finite_form(const problem_spec& spec) : check_finite_problem(spec, element_of<T>) {}

  template <class Context>
  fo::status call(Context& ctx, environment& /*env*/) const {
    fo::status result;
    const fo::tensor_list<T> built = build<T>(ctx, tensors, 0, result);
    const fo::check_finite_options options{flag.is_read};
    return result.ok() ? fo::check_finite(ctx, built, flag.data<std::int32_t>(), options) : result;
  }
};

template <class T, class... Options>
fo::status run_l2_norm(const fo::tensor_list<T>& tensors, float* norm, const Options&... options) {
  return with_workspace([&](const auto& ctx) { return fo::l2_norm(ctx, tensors, norm, options...); },
                        fo::l2_norm_workspace_bytes(plain_context(), tensors, norm, options...));
}

TEST_CASE("options do not change the bits of the L2 norm") {
  const buffer<bf16> values({1, 30001}, random_source(1).many_between(30001, -3, 3));
  const buffer<float> plain({1, 1});
  const buffer<float> norm({1, 1});
  const buffer<float> own({1, 1});
  const single_list tensors(values.vector());
  require_ok(run_l2_norm(tensors.list, plain.pointer()));
  require_ok(run_l2_norm(tensors.list, norm.pointer(), fo::l2_norm_options{own.vector()}));
  norm.expect(exactly(plain.read()));
}

TEST_CASE("lists of several dtypes share a norm and a flag") {
  const buffer<float> wide({1, 1}, {3});
  const buffer<bf16> narrow({1, 4}, {-2});
  const buffer<float> norm({1, 1});
  const single_list first(wide.vector());
  const single_list second(narrow.vector());
  require_ok(run_l2_norm(first.list, norm.pointer()));
  require_ok(run_l2_norm(second.list, norm.pointer(), fo::l2_norm_options{{}, true}));
  norm.expect({square_root(25)});

  const buffer<std::int32_t> flag({1, 1});
  const buffer<bf16> spoiled({1, 4}, {1, NAN});
  require_ok(fo::check_finite(plain_context(), single_list(spoiled.vector()).list, flag.pointer()));
  require_ok(fo::check_finite(plain_context(), second.list, flag.pointer(), {true}));
  flag.expect({1});
  require_ok(fo::check_finite(plain_context(), second.list, flag.pointer()));
  flag.expect({0});
}

TEST_CASE("the largest finite values raise no flag, and one NaN does at any position") {
  constexpr index_t size = 45;
  const buffer<std::int32_t> flag({1, 1});
  buffer<bf16> values({1, size}, {0x1.FEp127, -0x1.FEp127}, {3});
  const numbers clean = values.values();
  const single_list tensors(values.vector());
  for (index_t place = -1; place < size; place += is_small_run() ? 9 : 1) {
    INFO("NaN at ", place);
    numbers spoiled = clean;
    if (place >= 0) spoiled[place] = NAN;
    values.assign(spoiled);
    require_ok(fo::check_finite(plain_context(), tensors.list, flag.pointer()));
    flag.expect({place >= 0 ? 1.0 : 0.0});
  }
}

TEST_CASE("per-tensor norms, infinity_norm and check_finite refuse bad arguments") {
  const buffer<bf16> values({1, 4}, {1});
  const buffer<float> norms({1, 2});
  const buffer<std::int32_t> flag({1, 1});
  const single_list tensors(values.vector());
  const auto check_both = [&](const fo::tensor_list<bf16>& list, float* norm, fo::vector_view<float> per_tensor,
                              const std::vector<std::string>& mentions) {
    check_invalid(run_l2_norm(list, norm, fo::l2_norm_options{per_tensor}), "l2_norm", mentions);
    check_invalid(fo::infinity_norm(plain_context(), list, norm, {per_tensor}), "infinity_norm", mentions);
  };
  check_both({}, norms.pointer(), {}, {"tensors", "make_tensor_list"});
  check_both(tensors.list, nullptr, {}, {"norm is null"});
  check_both(tensors.list, nullptr, norms.vector(), {"per_tensor has 2 elements, the list has 1 tensors"});
  check_both(tensors.list, norms.pointer(), {nullptr, 1}, {"per_tensor is null"});
  check_both(tensors.list, norms.pointer(), {norms.pointer(), 1}, {"per_tensor", "overlaps", "norm"});

  const auto check_flag = [&](const fo::tensor_list<bf16>& list, std::int32_t* word, const std::string& mention) {
    check_invalid(fo::check_finite(plain_context(), list, word), "check_finite", {mention});
  };
  check_flag({}, flag.pointer(), "make_tensor_list");
  check_flag(tensors.list, nullptr, "nonfinite is null");
  check_flag(tensors.list, reinterpret_cast<std::int32_t*>(values.pointer()), "overlaps tensors");
  values.expect_unchanged();
  norms.expect_unchanged();
  flag.expect_unchanged();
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

TEST_CASE("l2_norm refuses bad arguments") {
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
  TEST_CASE("the norms and the check of a tensor of 2^31 + 8 elements") {
    if_memory_allows([] {
      const repeating_buffer<bf16> values(huge_size, {1});
      // The last element weighs as much as half of the others together.
      const buffer<bf16> last({1, 1}, {0x1p15});
      copy_bytes(values.data() + huge_size - 1, last.pointer(), sizeof(bf16));
      const buffer<float> norm({1, 1});
      const buffer<float> own({1, 1});
      const single_list tensors(values.vector());
      require_ok(run_l2_norm(tensors.list, norm.pointer(), fo::l2_norm_options{own.vector()}));
      for (const auto* each : {&norm, &own}) each->expect({square_root(bounded(0x1p31 + 7) + 0x1p30)});
      require_ok(fo::infinity_norm(plain_context(), tensors.list, norm.pointer()));
      norm.expect({0x1p15});

      const buffer<std::int32_t> flag({1, 1}, {7});
      for (const bool is_nonfinite : {false, true}) {
        const buffer<bf16> end({1, 1}, {is_nonfinite ? HUGE_VAL : 1});
        copy_bytes(values.data() + huge_size - 1, end.pointer(), sizeof(bf16));
        require_ok(fo::check_finite(plain_context(), tensors.list, flag.pointer()));
        flag.expect({is_nonfinite ? 1.0 : 0.0});
      }
    });
  }
}

}  // namespace fusedops_test
