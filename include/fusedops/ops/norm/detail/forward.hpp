// y = (x - mean) * rstd * (weight + offset) + bias, where rstd = (mean((x - mean)^2) + eps)^-1/2.
//
// RMSNorm is the case that is not `Centered`: no mean and no bias. A team owns a row. The variance is a second pass
// around the mean, because mean(x^2) - mean^2 cancels when a row is far from zero.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/rows/row_kernel.hpp"
#include "../../../scaling/quantized.hpp"
#include "../../support.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What is added to the stored weight. One that is left out reads as zeros, and so becomes ones.
template <class T>
FUSEDOPS_HOST_DEVICE float weight_offset(vector_view<T> weight, bool zero_centered) {
  return zero_centered || weight.data == nullptr ? 1.0F : 0.0F;
}

template <bool Centered, class Input, class Weight, class Bias, class Output>
struct norm_forward {
  static constexpr bool is_light = !Centered && !needs_of<Output>().any(output_needs::cells);
  static constexpr row_needs needs{true, is_light ? formula_cost::light : formula_cost::medium,
                                   needs_of<Output>().lanes(input_pack_size<Input>)};

  Input input;
  vector_view<const Weight> weight;
  vector_view<const Bias> bias;
  Output output;
  vector_view<float> saved_mean;
  vector_view<float> saved_rstd;
  float eps;
  bool zero_centered_weight;

  template <class Row>
  FUSEDOPS_DEVICE void operator()(Row& row, detail::team& team) const {
    constexpr int size = Row::pack_size;
    const auto weight_at = row.columns(weight);
    const auto bias_at = row.columns(Centered ? bias : vector_view<const Bias>{});
    const auto cols = static_cast<float>(input.shape().cols);

    // A sum of equal 16-bit values is exact. In float it is not, and rstd would amplify the mean's error, so the
    // second pass measures that error too.
    constexpr bool corrects_mean = Centered && std::is_same_v<typename Input::value_type, float>;
    float mean = 0;
    floats<corrects_mean ? 2 : 1> sums{};
    const auto add_squares = [&](const auto& at, floats<size> x) {
      if (Centered && at.count < size) fill_from(x, at.count, mean);
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) {
        sums[0] = multiply_add(x[i] - mean, x[i] - mean, sums[0]);
        if constexpr (corrects_mean) sums[1] += x[i] - mean;
      }
    };
    if constexpr (Centered) {
      float sum = 0;
      row.first_pass([&](const auto& /*at*/, const floats<size>& x) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < size; ++i) sum += x[i];
      });
      mean = divide(team.sum(sum), cols);
      row.next_pass(add_squares);
    } else {
      row.first_pass(add_squares);
    }
    sums = team.sum(sums);
    if constexpr (corrects_mean) {
      const float error = divide(sums[1], cols);
      const float squares = multiply_add(-error, sums[1], sums[0]);
      if (is_finite(error)) mean += error;
      sums[0] = squares < 0 ? 0 : squares;
    }
    const float rstd = fast_rsqrt(multiply_add(sums[0], fast_reciprocal(cols), eps));

    const float offset = weight_offset(weight, zero_centered_weight);
    write_row(row, team, output, [&](const auto& at, floats<size> x) {
      const floats<size> w = weight_at(at);
      const floats<size> b = Centered ? bias_at(at) : floats<size>{};
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) {
        const float scale = multiply_add(w[i], rstd, offset * rstd);
        x[i] = Centered ? multiply_add(x[i] - mean, scale, b[i]) : x[i] * scale;
      }
      return x;
    });
    if (team.is_leader() && row.walk().exists()) {
      if (Centered && saved_mean.data != nullptr) saved_mean.data[row.walk().row()] = mean;
      if (saved_rstd.data != nullptr) saved_rstd.data[row.walk().row()] = rstd;
    }
  }
};

template <bool Centered, class X, class W, class B, class Y>
using norm_forward_for = norm_forward<Centered, input_t<X>, optional_element_t<W, element_t<X>>,
                                      optional_element_t<B, optional_element_t<W, element_t<X>>>, output_t<Y>>;

template <class T>
void declare_columns(call_checks& op, const char* name, vector_view<T> view, const char* model_name, index_t cols) {
  if (is_given(view)) op.same_length(name, view.size, model_name, cols, "columns");
  op.reads(name, view);
}

template <class Op, class Width, bool Centered, class Input, class Weight, class Bias, class Output, class Arch>
status run_norm(const basic_context<Arch>& ctx, const char* name,
                const norm_forward<Centered, Input, Weight, Bias, Output>& formula) {
  if constexpr (require_support<Op, Arch, element_t<Input>, Weight, Bias, written_t<Output>>() &&
                require_row_output<Output>()) {
    call op(ctx, name, input_pack_size<Input>);
    const extents shape = formula.input.shape();
    formula.input.declare(op, "x");
    declare_columns(op, "weight", formula.weight, "x", shape.cols);
    declare_columns(op, "bias", formula.bias, "x", shape.cols);
    op.same_shape("y", formula.output.shape(), "x", shape);
    formula.output.declare(op, "y");
    op.writes_optional("mean", formula.saved_mean, "x", shape.rows, "rows");
    op.writes_optional("rstd", formula.saved_rstd, "x", shape.rows, "rows");
    op.in_range("eps", formula.eps, 0, FLT_MAX);
    launch_rows<Width>(op, prepare_rows<Width>(op, formula), formula);
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
