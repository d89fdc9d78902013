// The three forms of an activation's arguments: one input, gate and up, or both packed in one matrix.
// Each gives the `terms` that the formulas take, and declares itself under the names that the user knows.
#pragma once

#include "../../support.hpp"
#include "../functions.hpp"
#include "formulas.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class X>
biased_input<input_t<X>, void> as_term(const X& x) {
  return {as_input(x), {}};
}
template <class Input, class Bias>
biased_input<Input, Bias> as_term(const biased_input<Input, Bias>& x) {
  return x;
}
template <class X>
using term_t = decltype(as_term(*static_cast<const X*>(nullptr)));

template <class DY>
incoming_gradient<input_t<DY>, false> as_incoming(const DY& dy) {
  return {as_input(dy), {}};
}
template <class Input>
incoming_gradient<Input, true> as_incoming(const incoming_gradient<Input, true>& dy) {
  return dy;
}

template <class Term>
void declare_bias(call_checks& op, const char* name, const Term& term) {
  if constexpr (Term::has_bias) {
    op.same_length("bias", term.bias.size, name, term.input.shape().cols, "columns");
    op.reads("bias", term.bias);
  }
}

/// Half `index` of [rows, 2 * cols], or of 2 * cols values.
template <class T>
matrix_view<T> half_of(matrix_view<T> packed, int index) {
  const index_t width = packed.cols / 2;
  return {packed.data == nullptr || width < 0 ? packed.data : packed.data + index * width, packed.rows, width,
          packed.stride};
}
template <class T>
vector_view<T> half_of(vector_view<T> packed, int index) {
  const matrix_view<T> half = half_of(as_row(packed), index);
  return {half.data, half.cols};
}

/// `Up` is `none_t` for one input.
template <class F, class Gate, class Up>
struct separate_form {
  using terms_type = activation_terms<F, Gate, Up>;
  static constexpr const char* model = terms_type::is_gated ? "gate" : "x";
  terms_type terms;

  void declare(call_checks& op, bool /*may_be_overwritten*/) const {
    terms.gate.input.declare(op, model);
    declare_bias(op, model, terms.gate);
    if constexpr (terms_type::is_gated) {
      op.same_shape("up", terms.up.input.shape(), model, terms.shape());
      terms.up.input.declare(op, "up");
      declare_bias(op, "up", terms.up);
    }
  }
};

template <class F, class Term>
struct packed_form {
  using terms_type = activation_terms<F, Term, Term>;
  static constexpr const char* model = "each half of x";
  terms_type terms;
  Term x;

  void declare(call_checks& op, bool may_be_overwritten) const {
    const auto view = x.input.view;
    op.require(view.cols % 2 == 0, "x has %lld columns, which do not split into gate and up", view.cols);
    if (may_be_overwritten) {
      op.reads("x", view);
    } else {
      operand_access::gathers(op, "x", view);
    }
    declare_bias(op, "x", x);
    if (terms.shape().cols % op.pack_size() != 0) operand_access::rule_out_aligned(op, "x");
  }
};

template <class F, class X>
separate_form<F, term_t<X>, none_t> one_input(const F& f, const X& x, const activation_options& options) {
  return {{f, as_term(x), none, options.row_scale}};
}

template <class F, class Gate, class Up>
separate_form<F, term_t<Gate>, term_t<Up>> two_inputs(const F& f, const Gate& gate, const Up& up,
                                                      const activation_options& options) {
  return {{f, as_term(gate), as_term(up), options.row_scale}};
}

template <class F, class X>
packed_form<F, term_t<X>> packed_input(const F& f, const X& x, const activation_options& options) {
  static_assert(is_plain_input<decltype(term_t<X>::input)>, "fusedops: a packed x is a matrix, or add_bias of one");
  const term_t<X> whole = as_term(x);
  const auto half = [&](int index) {
    return term_t<X>{{half_of(whole.input.view, index)}, half_of(whole.bias, index)};
  };
  return {{f, half(0), half(1), options.row_scale}, whole};
}

template <class Op, class Arch, class Terms, class... Others>
constexpr bool require_activation_support() {
  using gate = decltype(Terms::gate);
  using up = typename Terms::up_type;
  return require_support<Op, Arch, element_t<gate>, typename gate::bias_type, element_t<up>, typename up::bias_type,
                         Others...>();
}

template <class Form>
void declare_form(call_checks& op, const Form& form, bool may_be_overwritten) {
  form.declare(op, may_be_overwritten);
  if constexpr (std::is_same_v<decltype(form.terms.f), act::clamped_silu>) {
    op.in_range("limit", form.terms.f.limit, 0, HUGE_VAL);
    op.in_range("alpha", form.terms.f.alpha, FLT_MIN, FLT_MAX);
    op.in_range("offset", form.terms.f.offset, -FLT_MAX, FLT_MAX);
  }
  const vector_view<const float> row_scale = form.terms.row_scale;
  if (is_given(row_scale)) op.same_length("row_scale", row_scale.size, Form::model, form.terms.shape().rows, "rows");
  op.reads_elements("row_scale", row_scale);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
