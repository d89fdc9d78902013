// With g = dy, times the dropout's factors if there are any, and sums over the columns that the window shows:
//
//   softmax  dx = scale y (g - sum(y g))            log_softmax  dx = scale (g - exp(y) sum(g))
//
// What a mask hid has y = 0, and so no gradient. For log_softmax it has y = -inf, which is a constant, so g counts as
// zero there. A team owns a row, and keeps both dy and y between its two passes.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/rows/row_kernel.hpp"
#include "../../dropout/dropped.hpp"
#include "../../support.hpp"
#include "score_rows.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Applies the dropout to a thread's packs, in a first pass and then a second. Drawing costs more than all the rest, so
/// the masks of the first slots are kept in between. `Dropout` is a `dropout_mask`, or `none_t`.
template <class Dropout>
class dropout_of_slots {
 public:
  FUSEDOPS_DEVICE explicit dropout_of_slots(const Dropout& mask) : mask_(mask.with_key_read()) {}

  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> first(const Site& at, const floats<Site::size>& values) {
    const std::uint32_t bits = mask_.kept_bits(at);
    if (is_remembered(at)) remembered_ |= std::uint64_t{bits} << Site::size * at.slot;
    return mask_.apply_bits(bits, values);
  }

  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> again(const Site& at, const floats<Site::size>& values) const {
    return mask_.apply_bits(
        is_remembered(at) ? static_cast<std::uint32_t>(remembered_ >> Site::size * at.slot) : mask_.kept_bits(at),
        values);
  }

 private:
  template <class Site>
  FUSEDOPS_DEVICE static bool is_remembered(const Site& at) {
    return at.slot < 64 / Site::size;
  }

  Dropout mask_;
  std::uint64_t remembered_ = 0;
};

template <>
class dropout_of_slots<none_t> {
 public:
  FUSEDOPS_DEVICE explicit dropout_of_slots(none_t /*mask*/) {}

  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> first(const Site& /*at*/, const floats<Site::size>& values) const {
    return values;
  }
  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> again(const Site& /*at*/, const floats<Site::size>& values) const {
    return values;
  }
};

template <class Input, class Saved>
inline constexpr bool parks_both = bytes_of<element_t<Input>> == bytes_of<Saved>;

template <bool IsLog, class Input, class Dropout, class Saved, class Output>
struct softmax_gradient_of_row {
  Input input;
  const Dropout& dropout;
  clipped_input<Saved> saved;
  const Output& output;
  float scale;

  template <class Row>
  FUSEDOPS_DEVICE void operator()(Row& row, detail::team& team) const {
    constexpr int size = Row::pack_size;
    const column_range visible = saved.wanted;
    dropout_of_slots<Dropout> dropping(dropout);
    auto y_at = row.template beside<parks_both<Input, Saved>>(saved);

    float sum = 0;
    row.first_pass([&](const auto& at, const floats<size>& dy) {
      if (!visible.touches(at)) return;
      const floats<size> y = to_floats(y_at(at));
      floats<size> terms = without_constants(dropping.first(at, dy), y);
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) terms[i] *= IsLog ? 1 : y[i];
      terms = visible.clip(at, terms, 0);
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) sum += terms[i];
    });
    sum = team.sum(sum);

    row.output_pass(output, [&](const auto& at, const floats<size>& dy) {
      floats<size> dx{};
      if (!visible.touches(at)) return dx;
      const floats<size> y = to_floats(y_at(at));
      const floats<size> g = without_constants(dropping.again(at, dy), y);
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) {
        dx[i] = (IsLog ? multiply_add(fast_exp(y[i]), -sum, g[i]) : y[i] * (g[i] - sum)) * scale;
      }
      return visible.clip(at, dx, 0);
    });
  }

 private:
  template <int Size>
  FUSEDOPS_DEVICE static floats<Size> without_constants(floats<Size> g, [[maybe_unused]] const floats<Size>& y) {
    if constexpr (IsLog) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) g[i] *= y[i] == -infinity() ? 0.0F : 1.0F;  // a product keeps NaN
    }
    return g;
  }
};

template <bool IsLog, class Input, class Dropout, class Saved, class Output>
struct softmax_gradient {
  static constexpr row_needs needs = [] {
    row_needs own{true, formula_cost::medium};
    own.has_vectors = false;
    own.kept_rows = parks_both<Input, Saved> ? 2 : 1;
    return own;
  }();

  Input input;
  Dropout dropout;
  matrix_view<const Saved> saved;
  Output output;
  score_rows rows;
  float scale;

  FUSEDOPS_DEVICE auto at_row(index_t row) const {
    const column_range visible = rows.visible(row);
    return softmax_gradient_of_row<IsLog, decltype(clipped(input, visible)), Dropout, Saved, Output>{
        clipped(input, visible), dropout, {saved, visible}, output, scale};
  }
};

template <bool IsLog, class DY, class Saved, class DX>
FUSEDOPS_HOST_DEVICE softmax_gradient<IsLog, input_t<DY>, none_t, std::remove_const_t<Saved>, output_t<DX>>
bind_softmax_backward(const DY& dy, matrix_view<Saved> y, const DX& dx, const softmax_options& options) {
  return {as_input(dy), {}, y, as_output(dx), score_rows(options, shape_of(y)), options.scale};
}

template <bool IsLog, class T, class Saved, class DX>
FUSEDOPS_HOST_DEVICE
softmax_gradient<IsLog, input_t<matrix_view<T>>, dropout_mask, std::remove_const_t<Saved>, output_t<DX>>
bind_softmax_backward(const dropped_matrix<T>& dy, matrix_view<Saved> y, const DX& dx, const softmax_options& options) {
  return {as_input(dy.view), dy.mask, y, as_output(dx), score_rows(options, shape_of(y)), options.scale};
}

template <class Width, bool IsLog, class Input, class Dropout, class Saved, class Output, class Arch>
status run_softmax_backward(const basic_context<Arch>& ctx, const char* name,
                            const softmax_gradient<IsLog, Input, Dropout, Saved, Output>& formula,
                            const softmax_options& options) {
  if constexpr (require_support<op::softmax, Arch, element_t<Input>, Saved, written_t<Output>>() &&
                require_unscaled<Output>()) {
    call op(ctx, name, input_pack_size<Input>);
    const extents shape = formula.input.shape();
    formula.input.declare(op, "dy");
    if constexpr (!std::is_same_v<Dropout, none_t>) formula.dropout.declare(op);
    op.same_shape("y", shape_of(formula.saved), "dy", shape);
    op.reads("y", formula.saved);
    op.same_shape("dx", formula.output.shape(), "dy", shape);
    formula.output.declare(op, "dx");
    check_softmax_options(op, options, "dy", shape);
    launch_rows<Width>(op, prepare_rows<Width>(op, formula), formula);
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
