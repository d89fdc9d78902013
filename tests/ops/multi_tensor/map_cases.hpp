// scale_tensors and axpby.
#pragma once

#include <fusedops/ops/multi_tensor/axpby.hpp>
#include <fusedops/ops/multi_tensor/scale_tensors.hpp>

#include "problem.hpp"

namespace fusedops_test {

class scale_problem : public multi_tensor_problem {
 public:
  void draw_inputs() override {
    draw_list(in);
    if (&out != &in) draw_list(out);
    draw_if_read(factor, -4, 4);
    draw_if_read(norm, 0, 6);
    draw_flag(flag);
  }

 protected:
  static constexpr float fixed_factor = 0.3F;
  const bool accumulate;
  operand &in, &factor, &out, &flag, &norm;

  scale_problem(const problem_spec& spec, dtype in_type, dtype out_type)
      : multi_tensor_problem(spec, 2),
        accumulate(takes_switch()),
        in(list("in", in_type, true, false)),
        factor(input("factor", role::scalar, dtype::f32, takes_optional())),
        out(list_or("out", out_type, {&in})),
        flag(result("nonfinite", dtype::i32, takes_optional(), accumulate)),
        norm(result("norm", dtype::f32, !takes_switch(), accumulate)) {}

  void compare_outputs() const override {
    expect_list(out, [&](index_t i) { return scaled(value_of(factor, fixed_factor), in[i]); });
    expect_flag(flag, has_nonfinite(in));
    expect_l2_norm(norm, in, false);
    expect_tables_in_bounds();
  }
};

template <class In, class Out>
struct scale_form : scale_problem {
  explicit scale_form(const problem_spec& spec) : scale_problem(spec, element_of<In>, element_of<Out>) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    fo::status result;
    const fo::tensor_list<In> from = build<In>(ctx, in, 0, result);
    const fo::tensor_list<Out> to = build<Out>(ctx, out, 1, result);
    const fo::scalar times = scalar_of(factor, fixed_factor);
    const fo::scale_tensors_options options{flag.data<std::int32_t>(), accumulate, norm.data<float>()};
    if (norm.exists()) env.lend_workspace(ctx, fo::scale_tensors_workspace_bytes(ctx, from, times, to, options));
    return result.ok() ? fo::scale_tensors(ctx, from, times, to, options) : result;
  }
};

class axpby_problem : public multi_tensor_problem {
 public:
  void draw_inputs() override {
    draw_list(x);
    draw_list(y);
    if (!out.is_read) draw_list(out);
    draw_if_read(a, -4, 4);
    draw_if_read(b, -4, 4);
    draw_flag(flag);
  }

 protected:
  static constexpr float fixed_a = 0.3F;
  static constexpr float fixed_b = -1.7F;
  const bool checks_x, checks_y;
  operand &a, &x, &b, &y, &out, &flag;

  axpby_problem(const problem_spec& spec, dtype x_type, dtype y_type, dtype out_type)
      : multi_tensor_problem(spec, 3),
        checks_x(takes_optional()),
        checks_y(takes_optional()),
        a(input("a", role::scalar, dtype::f32, takes_optional())),
        x(list("x", x_type, true, false)),
        b(input("b", role::scalar, dtype::f32, takes_optional())),
        y(list("y", y_type, true, false)),
        out(list_or("out", out_type, {&y, &x})),
        flag(result("nonfinite", dtype::i32, takes_optional(), takes_switch())) {}

  void compare_outputs() const override {
    const bounded x_times = value_of(a, fixed_a);
    const bounded y_times = value_of(b, fixed_b);
    expect_list(out, [&](index_t i) { return x_times * x[i] + y_times * y[i]; });
    expect_flag(flag, (checks_x && has_nonfinite(x)) || (checks_y && has_nonfinite(y)));
  }
};

template <class X, class Y, class Out>
struct axpby_form : axpby_problem {
  explicit axpby_form(const problem_spec& spec) : axpby_problem(spec, element_of<X>, element_of<Y>, element_of<Out>) {}

  template <class Context>
  fo::status call(Context& ctx, environment& /*env*/) const {
    fo::status result;
    const fo::tensor_list<X> xs = build<X>(ctx, x, 0, result);
    const fo::tensor_list<Y> ys = build<Y>(ctx, y, 1, result);
    const fo::tensor_list<Out> to = build<Out>(ctx, out, 2, result);
    const fo::axpby_options options{flag.data<std::int32_t>(), flag.is_read, checks_x, checks_y};
    return result.ok() ? fo::axpby(ctx, scalar_of(a, fixed_a), xs, scalar_of(b, fixed_b), ys, to, options) : result;
  }
};

TEST_CASE("the flag is about the inputs, and axpby checks those that it is asked to") {
  const buffer<bf16> large({1, 3}, {0x1p127});
  const buffer<bf16> spoiled({1, 3}, {1, -HUGE_VAL, 1});
  const buffer<bf16> out({1, 3});
  const buffer<std::int32_t> flag({1, 1});
  const single_list good(large.vector());
  const single_list bad(spoiled.vector());
  const single_list to(out.vector());
  require_ok(fo::scale_tensors(plain_context(), good.list, 2, to.list, {flag.pointer()}));
  out.expect_near({HUGE_VAL}, 0);
  flag.expect({0});
  for (const bool check_x : {false, true}) {
    for (const bool check_y : {false, true}) {
      const fo::axpby_options options{flag.pointer(), false, check_x, check_y};
      require_ok(fo::axpby(plain_context(), 1, good.list, 0, bad.list, to.list, options));
      flag.expect({check_y ? 1.0 : 0.0});
      out.expect({0x1p127, NAN, 0x1p127});
      require_ok(fo::axpby(plain_context(), 1, bad.list, 0, good.list, to.list, options));
      flag.expect({check_x ? 1.0 : 0.0});
    }
  }
}

TEST_CASE("a list's storage is not also another list's, an output or the workspace") {
  const buffer<bf16> values({1, 16}, {1});
  const buffer<float> norm({1, 1});
  const device_memory storage(4096);
  const auto list_in_storage = [&](index_t first) {
    const auto tensor = fo::vector(values.pointer() + first, 8);
    fo::tensor_list<bf16> list;
    require_ok(fo::make_tensor_list(plain_context(), &tensor, 1, storage.data(), storage.bytes(), list));
    return list;
  };
  const auto replaced = list_in_storage(0);
  const auto list = list_in_storage(8);
  check_invalid(fo::scale_tensors(plain_context(), replaced, 2, list), "scale_tensors", {"out shares its storage"});
  auto* in_table =
      static_cast<std::int32_t*>(const_cast<void*>(static_cast<const void*>(fo::detail::table_of(list).entries)));
  check_invalid(fo::scale_tensors(plain_context(), list, 2, list, {in_table}), "scale_tensors",
                {"nonfinite", "a list's storage"});
  auto ctx = plain_context();
  ctx.set_workspace(storage.data(), storage.bytes());
  check_invalid(fo::scale_tensors(ctx, list, 2, list, {nullptr, false, norm.pointer()}), "scale_tensors",
                {"workspace", "a list's storage"});
  values.expect_unchanged();
  norm.expect_unchanged();

  require_ok(fo::scale_tensors(plain_context(), list_in_storage(8), 1, list));
}

TEST_CASE("scale_tensors and axpby refuse bad arguments") {
  const buffer<bf16> values({1, 32}, {1});
  const buffer<std::int32_t> flag({1, 1});
  const single_list x(fo::vector(values.pointer(), 8));
  const single_list y(fo::vector(values.pointer() + 8, 8));
  const single_list shifted(fo::vector(values.pointer() + 1, 8));
  const single_list shorter(fo::vector(values.pointer() + 16, 7));
  const auto check_both = [&](fo::scalar factor, const fo::tensor_list<bf16>& out, std::int32_t* word,
                              const std::vector<std::string>& mentions) {
    check_invalid(fo::scale_tensors(plain_context(), x.list, factor, out, {word}), "scale_tensors", mentions);
    check_invalid(fo::axpby(plain_context(), factor, x.list, 1, y.list, out, {word}), "axpby", mentions);
  };
  check_both(2, {}, flag.pointer(), {"out", "make_tensor_list"});
  check_both(2, shorter.list, flag.pointer(), {"out", "differ", "7 and 8"});
  check_both(2, shifted.list, flag.pointer(), {"out", "overlaps", "in place"});
  check_both(fo::on_device(nullptr), y.list, flag.pointer(), {"is null"});
  check_both(2, y.list, reinterpret_cast<std::int32_t*>(values.pointer()), {"nonfinite", "overlaps"});
  check_invalid(fo::axpby(plain_context(), 1, x.list, 1, shorter.list, x.list), "axpby", {"y and x differ"});

  const single_list wider(fo::vector(reinterpret_cast<float*>(values.pointer()), 8));
  check_invalid(fo::scale_tensors(plain_context(), wider.list, 1, x.list), "scale_tensors", {"element size"});
  const fo::scale_tensors_options clashing{flag.pointer(), false, reinterpret_cast<float*>(flag.pointer())};
  check_invalid(with_workspace([&](const auto& ctx) { return fo::scale_tensors(ctx, x.list, 2, y.list, clashing); }),
                "scale_tensors", {"norm", "overlaps", "nonfinite"});
  values.expect_unchanged();
  flag.expect_unchanged();
}

TEST_SUITE("huge") {
  TEST_CASE("scale_tensors and axpby on a tensor of 2^31 + 8 elements") {
    if_memory_allows([] {
      const repeating_buffer<bf16> values(huge_size, {1, 2, 3});
      const single_list tensors(values.vector());
      require_ok(fo::scale_tensors(plain_context(), tensors.list, 2, tensors.list));
      require_ok(fo::axpby(plain_context(), 1, tensors.list, 2, tensors.list, tensors.list));
      values.expect({6, 12, 18}, 0);
    });
  }
}

}  // namespace fusedops_test
