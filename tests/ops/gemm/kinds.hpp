// The typed calls. A test file lists the ones that it wants, and the cases then run on each:
//
//   const kinds_under_test kinds{on<Arch>::gemm<plain<bf16>, transposed<plain<bf16>>, float>(), ...};
#pragma once

#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/gemm/linear.hpp>
#include <fusedops/ops/quantize/quantize.hpp>

#include "product_problem.hpp"
#include "support/targets.hpp"

namespace fusedops_test {

// Forms of a factor.

template <class T>
struct plain {
  static factor_kind kind() { return {dtype_of<T>}; }
  static auto view(const factor& given) { return given.plain->as_matrix<const T>(); }
};

template <class T, class Mode>
struct scaled {
  static factor_kind kind() { return {dtype::u8, recipe_of<T, Mode>()}; }
  static auto view(const factor& given) { return given.codes->view<const T, Mode>(); }
};

/// Both copies, as `quantize` wrote them.
template <class Arch, class T, class Mode>
struct from_quantize {
  static factor_kind kind() { return {dtype::u8, recipe_of<T, Mode>(), false, &quantize}; }
  static auto view(const factor& given) {
    return fo::both(given.codes->view<T, Mode>(), fo::transposed(given.transposed_codes->view<T, Mode>()));
  }

  static fo::status quantize(environment& env, const tensor& source, const factor& target) {
    fo::basic_context<Arch> ctx = env.context<Arch>();
    env.lend_workspace(ctx, fo::quantize_workspace_bytes(ctx, source.as_matrix<bf16>(), view(target)));
    return fo::quantize(ctx, source.as_matrix<bf16>(), view(target));
  }
};

template <class Factor>
struct transposed {
  static factor_kind kind() {
    factor_kind own = Factor::kind();
    own.is_transposed = true;
    return own;
  }
  static auto view(const factor& given) { return fo::transposed(Factor::view(given)); }
};

// Forms of an output: a dtype, or one of these. `void` is an argument that is `none`.

template <class Function, class T, bool KeepsZ>
struct activation_of {};
template <class Function, class T>
using activated = activation_of<Function, T, false>;
template <class Function, class T>
using activated_with_z = activation_of<Function, T, true>;

template <class T>
std::optional<dtype> dtype_unless_none() {
  if constexpr (std::is_void_v<T>) {
    return std::nullopt;
  } else {
    return dtype_of<T>;
  }
}

template <class T>
auto vector_unless_none([[maybe_unused]] const operand& given) {
  if constexpr (std::is_void_v<T>) {
    return fo::none;
  } else {
    return given.as_vector<T>();
  }
}

template <class T>
auto matrix_unless_none([[maybe_unused]] const operand& given) {
  if constexpr (std::is_void_v<T>) {
    return fo::none;
  } else {
    return given.as_matrix<T>();
  }
}

template <class T>
struct output_form {
  static void describe(product_kind& kind) { kind.results = {dtype_of<T>, std::nullopt}; }
  static auto view(const product_problem& made) { return made.results[0]->as_matrix<T>(); }
};

template <class Function, class T, bool KeepsZ>
struct output_form<activation_of<Function, T, KeepsZ>> {
  static void describe(product_kind& kind) {
    kind.results = {dtype_of<T>, dtype_unless_none<std::conditional_t<KeepsZ, T, void>>()};
    kind.activation = reference_of(Function{}).of_x;
  }

  static auto view(const product_problem& made) {
    if constexpr (KeepsZ) {
      return fo::activated(Function{}, output_form<T>::view(made), made.results[1]->as_matrix<T>());
    } else {
      return fo::activated(Function{}, output_form<T>::view(made));
    }
  }
};

inline fo::gemm_options options_of(const product_problem& made) {
  fo::gemm_options options;
  options.accumulate = made.asked.accumulate;
  options.zero_unused_rows = made.asked.zero_unused_rows;
  options.alpha = made.alpha();
  return options;
}

template <class Arch>
struct on {
  template <class A, class B, class C>
  static product_kind gemm() {
    return kind_of<A, B, C, void>(product_op::gemm, [](const product_problem& made, environment& env) {
      return fo::gemm(env.context<Arch>(), A::view(made.factors[0]), B::view(made.factors[1]),
                      output_form<C>::view(made), options_of(made));
    });
  }

  template <class X, class Weight, class Bias, class Y>
  static product_kind linear() {
    return kind_of<X, Weight, Y, Bias>(product_op::linear, [](const product_problem& made, environment& env) {
      return fo::linear(env.context<Arch>(), X::view(made.factors[0]), Weight::view(made.factors[1]),
                        vector_unless_none<const Bias>(*made.vector), output_form<Y>::view(made), options_of(made));
    });
  }

  template <class Dy, class X, class Weight, class Dx, class Dweight, class Dbias>
  static product_kind linear_backward() {
    const auto call = [](const product_problem& made, environment& env) {
      fo::basic_context<Arch> ctx = env.context<Arch>();
      const auto dy = Dy::view(made.factors[0]);
      const auto x = X::view(made.factors[1]);
      const auto weight = Weight::view(made.factors[2]);
      const auto dx = matrix_unless_none<Dx>(*made.results[0]);
      const auto dweight = matrix_unless_none<Dweight>(*made.results[1]);
      const auto dbias = vector_unless_none<Dbias>(*made.results[2]);
      const bool accumulate = made.asked.accumulate;
      env.lend_workspace(ctx,
                         fo::linear_backward_workspace_bytes(ctx, dy, x, weight, dx, dweight, dbias, {accumulate}));
      return fo::linear_backward(ctx, dy, x, weight, dx, dweight, dbias, {accumulate});
    };
    return {product_op::linear_backward,
            Arch::name,
            &device_runs<Arch>,
            call,
            {Dy::kind(), X::kind(), Weight::kind()},
            {dtype_unless_none<Dx>(), dtype_unless_none<Dweight>(), dtype_unless_none<Dbias>()}};
  }

  template <class A, class B, class Size, class C>
  static product_kind grouped_gemm() {
    return kind_of<A, B, C, Size>(product_op::grouped_gemm, [](const product_problem& made, environment& env) {
      fo::basic_context<Arch> ctx = env.context<Arch>();
      const auto a = A::view(made.factors[0]);
      const auto b = B::view(made.factors[1]);
      const auto sizes = made.vector->as_vector<const Size>();
      const auto c = output_form<C>::view(made);
      env.lend_workspace(ctx, fo::grouped_gemm_workspace_bytes(ctx, a, b, sizes, c, options_of(made)));
      return fo::grouped_gemm(ctx, a, b, sizes, c, options_of(made));
    });
  }

  template <class Dy, class X, class Size, class Dw>
  static product_kind weight_grad() {
    const auto call = [](const product_problem& made, environment& env) {
      fo::basic_context<Arch> ctx = env.context<Arch>();
      const auto dy = Dy::view(made.factors[0]);
      const auto x = X::view(made.factors[1]);
      const auto sizes = made.vector->as_vector<const Size>();
      const auto dw = output_form<Dw>::view(made);
      env.lend_workspace(ctx, fo::grouped_gemm_weight_grad_workspace_bytes(ctx, dy, x, sizes, dw, options_of(made)));
      return fo::grouped_gemm_weight_grad(ctx, dy, x, sizes, dw, options_of(made));
    };
    return kind_of<Dy, X, Dw, Size>(product_op::grouped_gemm_weight_grad, call);
  }

 private:
  template <class A, class B, class C, class Vector>
  static product_kind kind_of(product_op op, decltype(product_kind::call) call) {
    product_kind kind{
        op, Arch::name, &device_runs<Arch>, call, {A::kind(), B::kind()}, {}, dtype_unless_none<Vector>()};
    output_form<C>::describe(kind);
    return kind;
  }
};

using kind_list = std::vector<product_kind>;

class kinds_under_test {
 public:
  explicit kinds_under_test(const kind_list& kinds) { listed().insert(listed().end(), kinds.begin(), kinds.end()); }
  kinds_under_test(std::initializer_list<product_kind> kinds) : kinds_under_test(kind_list(kinds)) {}

  static kind_list all() {
    kind_list chosen;
    for (const product_kind& each : listed()) {
      if (each.device_runs()) chosen.push_back(each);
    }
    return chosen;
  }

  /// For checks that hardly depend on the types.
  static kind_list representatives() { return is_small_run() ? firsts() : all(); }

  /// One of each op and element size.
  static kind_list firsts() {
    kind_list chosen;
    for (const product_kind& each : all()) {
      const auto is_alike = [&](const product_kind& other) {
        return other.op == each.op && other.is_fp8() == each.is_fp8();
      };
      if (std::none_of(chosen.begin(), chosen.end(), is_alike)) chosen.push_back(each);
    }
    return chosen;
  }

 private:
  static kind_list& listed() {
    static kind_list kinds;
    return kinds;
  }
};

}  // namespace fusedops_test
