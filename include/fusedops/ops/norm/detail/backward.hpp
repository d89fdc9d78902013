// With n = (x - mean) * rstd and u = dy * (weight + offset):
//
//   dx = rstd * (u - mean(u) - n * mean(u * n)) + dsum      dweight = sum over rows of dy * n      dbias = of dy
//
// RMSNorm has no mean(u) and no dbias. A team owns a row, and each thread the same columns of all its rows. The second
// pass reads its inputs again, as the registers are taken by the sums. The kernel is close to the instruction limit, so
// n is never formed: n = d * to_n, and the row's constant to_n moves into the other factors.
#pragma once

#include <utility>

#include "../../../device/math.hpp"
#include "../../../device/rows/sweep_kernel.hpp"
#include "../arguments.hpp"
#include "forward.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <bool Centered, class Gradient, class Saved, class Weight, class Output>
struct norm_backward {
  using dy_type = typename Gradient::value_type;
  using dsum_type = typename Gradient::extra_type;
  using x_type = typename Saved::value_type;
  using bias_type = typename Saved::bias_type;
  static constexpr int size = pack_size_for<dy_type, dsum_type, x_type>();
  static constexpr bool reads_bias = Centered && Saved::is_output;
  static constexpr sweep_needs needs{
      size,
      Centered ? 2 : 1,
      needs_of<Output>().bits* size / 8,
      {size * bytes_of<dy_type>, size* bytes_of<x_type>, Gradient::has_residual ? size* bytes_of<dsum_type> : 0},
      {size * bytes_of<Weight>, reads_bias ? size* bytes_of<bias_type> : 0},
      needs_of<Output>().lanes(size)};

  Gradient gradient;
  Saved saved;
  vector_view<const Weight> weight;
  vector_view<const float> mean;
  vector_view<const float> rstd;
  Output dx;
  float offset;

  struct statistics {
    float mean, rstd;
  };

  struct terms {
    floats<size> dy, d, weight;
  };

  template <class Sweep>
  FUSEDOPS_DEVICE void operator()(Sweep& sweep) const {
    const auto dys = sweep.streamed(gradient.dy);
    const auto xs = sweep.streamed(saved.values);
    const auto dsums = sweep.template streamed<Gradient::has_residual>(gradient.dsum);
    const auto weights = sweep.resident(weight);
    const auto biases = sweep.template resident<reads_bias>(saved.bias);
    const float per_col = fast_reciprocal(static_cast<float>(gradient.dy.cols));

    const auto terms_at = [&](const auto& at, [[maybe_unused]] const statistics& row) {
      terms own{sweep.read(dys, at), sweep.read(xs, at), sweep.read_resident(weights, at)};
      const floats<size> bias = sweep.read_resident(biases, at);
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) {
        if constexpr (Saved::is_output) {
          const float w = own.weight[i] + offset;
          own.d[i] = (own.d[i] - bias[i]) * (fabsf(w) < FLT_MIN ? 0 : fast_reciprocal(w));
        } else {
          own.d[i] -= row.mean;
        }
      }
      return own;
    };

    const auto load_statistics = [&](index_t row) {
      return statistics{Centered && !Saved::is_output ? mean.data[row] : 0, rstd.data[row]};
    };

    const auto process_row = [&](const statistics& row) {
      const float to_n = Saved::is_output ? 1 : row.rstd;
      floats<Centered ? 2 : 1> sums{};
      sweep.pass([&](const auto& at) {
        const terms own = terms_at(at, row);
        floats<size> dy_d;
        FUSEDOPS_UNROLL
        for (int i = 0; i < size; ++i) {
          dy_d[i] = own.dy[i] * own.d[i];
          sums[0] = multiply_add(dy_d[i], own.weight[i] + offset, sums[0]);
          if constexpr (Centered) sums[1] = multiply_add(own.dy[i], own.weight[i] + offset, sums[1]);
        }
        sweep.add_to_sum(0, at, [&](floats<size>& dweight) {
          FUSEDOPS_UNROLL
          for (int i = 0; i < size; ++i) dweight[i] = multiply_add(dy_d[i], to_n, dweight[i]);
        });
        if constexpr (Centered) {
          sweep.add_to_sum(1, at, [&](floats<size>& dbias) {
            FUSEDOPS_UNROLL
            for (int i = 0; i < size; ++i) dbias[i] += own.dy[i];
          });
        }
      });
      sums = sweep.team().sum(sums);
      const float per_d = -(sums[0] * to_n * per_col) * to_n * row.rstd;
      const float constant = Centered ? -sums[sums.size - 1] * per_col * row.rstd : -0.0F;

      sweep.output_pass(dx, dys, [&](const auto& at) {
        const terms own = terms_at(at, row);
        floats<size> result = sweep.read(dsums, at);
        FUSEDOPS_UNROLL
        for (int i = 0; i < size; ++i) {
          const float correction = multiply_add(own.d[i], per_d, constant);
          const float own_dx =
              multiply_add(own.dy[i], multiply_add(own.weight[i], row.rstd, offset * row.rstd), correction);
          result[i] = Gradient::has_residual ? own_dx + result[i] : own_dx;
        }
        return result;
      });
    };
    sweep.for_each_row(load_statistics, process_row, dys, xs, dsums);
  }
};

template <class T, class Extra>
norm_gradient<T, Extra> as_gradient(const norm_gradient<T, Extra>& gradient) {
  return gradient;
}
template <class T>
norm_gradient<std::remove_const_t<T>, void> as_gradient(matrix_view<T> dy) {
  return {dy, {}};
}

template <class T, class Bias>
norm_saved<T, Bias, true> as_saved(const norm_saved<T, Bias, true>& saved) {
  return saved;
}
template <class T>
norm_saved<std::remove_const_t<T>, std::remove_const_t<T>, false> as_saved(matrix_view<T> x) {
  return {x, {}};
}

/// A backward call's arguments, in the types that the kernels take.
template <bool Centered, class DY, class X, class W, class DX, class DW, class DB>
struct norm_backward_call {
  using gradient_type = decltype(as_gradient(std::declval<DY>()));
  using saved_type = decltype(as_saved(std::declval<X>()));
  using weight_type = optional_element_t<W, element_t<X>>;
  using dweight_type = optional_element_t<DW, weight_type>;
  using dbias_type = optional_element_t<DB, dweight_type>;
  using formula_type = norm_backward<Centered, gradient_type, saved_type, weight_type, output_t<DX>>;

  formula_type formula;
  sweep_results<dweight_type, dbias_type> results;

  template <class Arch>
  [[nodiscard]] std::size_t workspace_bytes(const basic_context<Arch>& ctx) const {
    return sweep_workspace_bytes<formula_type>(plan_sweep<formula_type>(ctx, shape_of(formula.gradient.dy), true),
                                               results);
  }

  template <class Op, class Width, class Arch>
  status run(const basic_context<Arch>& ctx, const char* name) const {
    if constexpr (require_support<Op, Arch, element_t<DY>, typename gradient_type::extra_type, element_t<X>,
                                  typename saved_type::bias_type, weight_type, written_t<DX>, dweight_type,
                                  dbias_type>() &&
                  require_row_output<output_t<DX>>()) {
      call op(ctx, name, formula_type::size);
      declare(op);
      launch_sweep<Width>(op, shape_of(formula.gradient.dy), formula, results);
      return op.result();
    } else {
      return {};
    }
  }

 private:
  void declare(call_checks& op) const {
    const extents shape = shape_of(formula.gradient.dy);
    const char* saved_name = saved_type::is_output ? "y" : "x";
    op.reads("dy", formula.gradient.dy);
    if constexpr (gradient_type::has_residual) {
      op.same_shape("dsum", shape_of(formula.gradient.dsum), "dy", shape);
      op.reads("dsum", formula.gradient.dsum);
    }
    op.same_shape(saved_name, shape_of(formula.saved.values), "dy", shape);
    op.reads(saved_name, formula.saved.values);
    declare_columns(op, "weight", formula.weight, "dy", shape.cols);
    op.require(Centered || !is_given(formula.saved.bias), "from_output was given a bias, but this norm has none");
    declare_columns(op, "bias", formula.saved.bias, "dy", shape.cols);
    if (Centered && !saved_type::is_output) {
      op.same_length("mean", formula.mean.size, "dy", shape.rows, "rows");
      op.reads_elements("mean", formula.mean);
    }
    op.same_length("rstd", formula.rstd.size, "dy", shape.rows, "rows");
    op.reads_elements("rstd", formula.rstd);
    op.same_shape("dx", formula.dx.shape(), "dy", shape);
    formula.dx.declare(op, "dx");
    op.writes_optional("dweight", results.first, "dy", shape.cols, "columns");
    op.writes_optional("dbias", results.second, "dy", shape.cols, "columns");
  }
};

template <bool Centered, class DY, class X, class W, class DX, class DW, class DB>
norm_backward_call<Centered, DY, X, W, DX, DW, DB> bind_norm_backward(const DY& dy, const X& x, const W& weight,
                                                                      vector_view<const float> mean,
                                                                      vector_view<const float> rstd, const DX& dx,
                                                                      const DW& dweight, const DB& dbias,
                                                                      const norm_backward_options& options) {
  const vector_view<const optional_element_t<W, element_t<X>>> weight_view = weight;
  const float offset = weight_offset(weight_view, options.zero_centered_weight);
  return {{as_gradient(dy), as_saved(x), weight, mean, rstd, as_output(dx), offset},
          {dweight, dbias, options.accumulate}};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
