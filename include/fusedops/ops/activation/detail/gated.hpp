// y = f(gate) * up      dgate = dy * up * f'(gate)      dup = dy * f(gate)
//
// An activation has `value(x)` and `value_and_slope(x)`. Each thread owns one pack.
#pragma once

#include "../../../device/elementwise.hpp"
#include "../../../device/math.hpp"
#include "../../support.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct sloped {
  float value, slope;
};

struct silu {
  FUSEDOPS_DEVICE static float value(float x) { return x * sigmoid(x); }
  FUSEDOPS_DEVICE static sloped value_and_slope(float x) {
    const float s = sigmoid(x);
    return {x * s, s * multiply_add(x, 1 - s, 1)};
  }
};

template <class Activation>
FUSEDOPS_DEVICE void gated_gradient(float dy, float gate, float up, float& dgate, float& dup) {
  const sloped f = Activation::value_and_slope(gate);
  dgate = dy * up * f.slope;
  dup = dy * f.value;
}

template <class Activation, class Gate, class Up, class Output>
struct gated_forward {
  static constexpr int pack_size = pack_size_for<element_t<Gate>, element_t<Up>>();
  Gate gate;
  Up up;
  Output y;

  template <class Site>
  FUSEDOPS_DEVICE void operator()(const Site& at) const {
    const auto gate_pack = gate.load(at);
    const auto up_pack = up.load(at);
    const floats<pack_size> gates = finish_load(gate, at, gate_pack);
    floats<pack_size> values = finish_load(up, at, up_pack);
    FUSEDOPS_UNROLL
    for (int i = 0; i < pack_size; ++i) values[i] *= Activation::value(gates[i]);
    y.store(at, values);
  }
};

template <class Activation, class DY, class Gate, class Up, class DGate, class DUp>
struct gated_backward {
  static constexpr int pack_size = pack_size_for<element_t<DY>, element_t<Gate>, element_t<Up>>();
  DY dy;
  Gate gate;
  Up up;
  DGate dgate;
  DUp dup;

  template <class Site>
  FUSEDOPS_DEVICE void operator()(const Site& at) const {
    const auto dy_pack = dy.load(at);
    const auto gate_pack = gate.load(at);
    const auto up_pack = up.load(at);
    const floats<pack_size> dys = finish_load(dy, at, dy_pack);
    floats<pack_size> gates = finish_load(gate, at, gate_pack);
    floats<pack_size> ups = finish_load(up, at, up_pack);
    FUSEDOPS_UNROLL
    for (int i = 0; i < pack_size; ++i) gated_gradient<Activation>(dys[i], gates[i], ups[i], gates[i], ups[i]);
    dgate.store(at, gates);
    dup.store(at, ups);
  }
};

/// Declares an argument that must have the shape of `gate`.
template <class Argument>
void declare_like_gate(call_checks& op, const char* name, const Argument& argument, extents shape) {
  op.same_shape(name, argument.shape(), "gate", shape);
  argument.declare(op, name);
}

template <class Op, class Width, class Activation, class Arch, class Gate, class Up, class Output>
status run_gated(const basic_context<Arch>& ctx, const char* name, const Gate& gate, const Up& up, const Output& y) {
  if constexpr (require_support<Op, Arch, element_t<Gate>, element_t<Up>, written_t<Output>>()) {
    using formula = gated_forward<Activation, Gate, Up, Output>;
    call op(ctx, name, formula::pack_size);
    gate.declare(op, "gate");
    declare_like_gate(op, "up", up, gate.shape());
    declare_like_gate(op, "y", y, gate.shape());
    launch_elementwise<Width>(op, gate.shape(), formula{gate, up, y});
    return op.result();
  } else {
    return {};
  }
}

template <class Op, class Width, class Activation, class Arch, class DY, class Gate, class Up, class DGate, class DUp>
status run_gated_backward(const basic_context<Arch>& ctx, const char* name, const DY& dy, const Gate& gate,
                          const Up& up, const DGate& dgate, const DUp& dup) {
  if constexpr (require_support<Op, Arch, element_t<DY>, element_t<Gate>, element_t<Up>, written_t<DGate>,
                                written_t<DUp>>()) {
    using formula = gated_backward<Activation, DY, Gate, Up, DGate, DUp>;
    call op(ctx, name, formula::pack_size);
    gate.declare(op, "gate");
    declare_like_gate(op, "dy", dy, gate.shape());
    declare_like_gate(op, "up", up, gate.shape());
    declare_like_gate(op, "dgate", dgate, gate.shape());
    declare_like_gate(op, "dup", dup, gate.shape());
    launch_elementwise<Width>(op, gate.shape(), formula{dy, gate, up, dgate, dup});
    return op.result();
  } else {
    return {};
  }
}

/// Half `index` of a [rows, 2 * width] matrix.
template <class T>
matrix_view<T> half_of(matrix_view<T> packed, int index) {
  const index_t width = packed.cols / 2;
  return {packed.data == nullptr || width < 0 ? packed.data : packed.data + index * width, packed.rows, width,
          packed.stride};
}

/// What the two halves cannot tell by themselves.
template <class T>
status check_packed(const char* op, const char* name, matrix_view<T> packed) {
  if (packed.cols % 2 == 0) return {};
  return status::error(status_code::invalid_argument, op, "%s has %lld columns, which do not split into gate and up",
                       name, static_cast<long long>(packed.cols));
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
