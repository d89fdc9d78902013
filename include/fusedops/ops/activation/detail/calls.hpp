// The checks and launches of every activation, forward and backward.
#pragma once

#include "../../../scaling/quantized.hpp"
#include "forms.hpp"
#include "joined.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Op, class Width, class Arch, class Form, class Y>
status run_activation(const basic_context<Arch>& ctx, const char* name, const Form& form, const Y& y) {
  using source = activation_value<typename Form::terms_type, output_t<Y>>;
  static_assert(!has_sums<Y>, "fusedops: a bias gradient cannot be fused into a forward pass; wrap the backward's dx");
  if constexpr (!has_sums<Y> && require_activation_support<Op, Arch, typename Form::terms_type, written_t<Y>>() &&
                require_one_read<Y>()) {
    const auto output = as_output(y);
    call op(ctx, name, map_pack_size<source, output_t<Y>>());
    declare_form(op, form, true);
    declare_output(op, "y", output, Form::model, form.terms.shape());
    launch_map<Width>(op, source{form.terms}, output);
    return op.result();
  } else {
    return {};
  }
}

// The forms of a backward's outputs. `output()` is what the kernel gets.

template <class Output, bool IsJoined>
struct one_gradient {
  using written_types = typename written<Output>::type;
  static constexpr bool is_joined = IsJoined;
  Output dx;

  [[nodiscard]] Output output() const { return dx; }

  void declare(call_checks& op, extents shape) const {
    declare_output(op, "dx", dx, "x", {shape.rows, shape.cols * (IsJoined ? 2 : 1)});
  }
};

/// A packed `dx` whose halves one thread writes together, which reads the inputs once and works in place.
template <class Output>
struct split_gradient : one_gradient<Output, true> {
  static constexpr bool is_joined = false;

  [[nodiscard]] output_pair<Output, Output> output() const { return {half(this->dx, 0), half(this->dx, 1)}; }

 private:
  template <class T>
  static matrix_output<T> half(const matrix_output<T>& whole, int index) {
    return {half_of(whole.view, index)};
  }
  template <class Inner, class T>
  static summed_output<Inner, T> half(const summed_output<Inner, T>& whole, int index) {
    return {half(whole.inner, index), half_of(whole.sums, index), whole.accumulate};
  }
};

template <class Output>
inline constexpr bool splits_in_halves = false;
template <class T>
inline constexpr bool splits_in_halves<matrix_output<T>> = true;
template <class Inner, class T>
inline constexpr bool splits_in_halves<summed_output<Inner, T>> = splits_in_halves<Inner>;

template <class DX>
using packed_gradient =
    std::conditional_t<splits_in_halves<output_t<DX>>, split_gradient<output_t<DX>>, one_gradient<output_t<DX>, true>>;

template <class DGate, class DUp>
struct two_gradients {
  using written_types = std::conditional_t<are_floating<written_t<DGate>>, written_t<DUp>, written_t<DGate>>;
  static constexpr bool is_joined = false;
  output_pair<output_t<DGate>, output_t<DUp>> pair;

  [[nodiscard]] auto output() const { return pair; }

  void declare(call_checks& op, extents shape) const {
    declare_output(op, "dgate", pair.first, "gate", shape);
    declare_output(op, "dup", pair.second, "gate", shape);
  }
};

template <class Form, class Gradient, class Outputs>
struct activation_backward_call {
  using terms_type = typename Form::terms_type;
  Form form;
  Gradient dy;
  Outputs outputs;

  [[nodiscard]] std::size_t workspace_bytes() const {
    workspace_claims claims;
    auto output = outputs.output();
    plan(claims, output);
    return claims.needed();
  }

  template <class Op, class Width, class Arch>
  status run(const basic_context<Arch>& ctx, const char* name) const {
    using output_type = decltype(outputs.output());
    if constexpr (require_activation_support<Op, Arch, terms_type, element_t<Gradient>,
                                             typename Outputs::written_types>() &&
                  require_fusable<output_type>()) {
      using halves_type = activation_gradient<terms_type, Gradient>;
      call op(ctx, name, map_pack_size<halves_type, output_type>());
      declare(op);
      if (!op.ok()) return op.result();
      workspace_claims claims = op.claims();
      auto output = outputs.output();
      const halves_type halves{form.terms, dy, plan(claims, output)};
      op.uses_workspace(claims.needed());
      if constexpr (Outputs::is_joined) {
        launch_joined<Width>(op, halves, output);
      } else {
        launch_map<Width>(op, halves, output);
      }
      if constexpr (Gradient::has_row_sums) add_partials(op, halves.row_sums, dy.drow_scale, false);
      return op.result();
    } else {
      return {};
    }
  }

 private:
  template <class Output>
  static constexpr bool require_fusable() {
    constexpr bool is_pair = terms_type::is_gated && !Outputs::is_joined;
    constexpr bool fits_registers =
        !is_pair || !needs_of<Output>().any(output_needs::whole_row | output_needs::whole_tile);
    static_assert(fits_registers,
                  "fusedops: row_scaled, a transposed output or a block of several rows cannot be fused into separate "
                  "dgate and dup. Use one packed dx, or write plain matrices and call fusedops::quantize");
    static_assert(!Outputs::is_joined || is_plain_input<decltype(Gradient::input)>,
                  "fusedops: beside a packed dx that is not a plain matrix, dy must be a matrix");
    if constexpr (fits_registers) return require_one_read<Output>();
    return false;
  }

  /// Returns the partial sums of the row scale's gradient.
  template <class Output>
  partial_sums plan(workspace_claims& claims, Output& output) const {
    claim_for(output, claims);
    if (!Gradient::has_row_sums) return {};
    return claim_partials(claims, ceil_div(form.terms.shape().cols, tile_cols), form.terms.shape().rows);
  }

  void declare(call_checks& op) const {
    const extents shape = form.terms.shape();
    declare_form(op, form, !Outputs::is_joined);
    op.same_shape("dy", dy.input.shape(), Form::model, shape);
    dy.input.declare(op, "dy");
    if constexpr (Gradient::has_row_sums) {
      op.same_length("drow_scale", dy.drow_scale.size, "dy", shape.rows, "rows");
      op.writes_elements("drow_scale", dy.drow_scale);
    }
    outputs.declare(op, shape);
  }
};

template <class Form, class DY, class Outputs>
auto bind_backward(const Form& form, const DY& dy, const Outputs& outputs) {
  return activation_backward_call<Form, decltype(as_incoming(dy)), Outputs>{form, as_incoming(dy), outputs};
}

template <class F, class DY, class X, class DX>
auto bind_plain_backward(const F& f, const DY& dy, const X& x, const DX& dx, const activation_options& options) {
  return bind_backward(one_input(f, x, options), dy, one_gradient<output_t<DX>, false>{as_output(dx)});
}

template <class F, class DY, class X, class DX>
auto bind_gated_backward(const F& f, const DY& dy, const X& x, const DX& dx, const activation_options& options) {
  packed_gradient<DX> outputs{one_gradient<output_t<DX>, true>{as_output(dx)}};
  return bind_backward(packed_input(f, x, options), dy, outputs);
}

template <class F, class DY, class Gate, class Up, class DGate, class DUp>
auto bind_gated_backward(const F& f, const DY& dy, const Gate& gate, const Up& up, const DGate& dgate, const DUp& dup,
                         const activation_options& options) {
  return bind_backward(two_inputs(f, gate, up, options), dy,
                       two_gradients<DGate, DUp>{{as_output(dgate), as_output(dup)}});
}

/// Keeps the form with two inputs from taking the packed form's options for its output.
template <class Y>
using unless_options = std::enable_if_t<!std::is_same_v<Y, activation_options>>;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
