// With n = (x - mean) * rstd and u = dy * (weight + offset):
//
//   dx = rstd * (u - mean(u) - n * mean(u * n)) + dsum      dweight = sum over rows of dy * n      dbias = of dy
//
// RMSNorm has no mean(u) and no dbias. A team owns a row, and each thread the same columns of all its rows. The second
// pass computes n and u again, as the registers are taken by the sums.
#pragma once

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
      {size * bytes_of<dy_type>, size* bytes_of<x_type>, Gradient::has_residual ? size* bytes_of<dsum_type> : 0},
      {size * bytes_of<Weight>, reads_bias ? size* bytes_of<bias_type> : 0}};

  Gradient gradient;
  Saved saved;
  vector_view<const Weight> weight;
  vector_view<const float> mean;
  vector_view<const float> rstd;
  Output dx;
  bool zero_centered_weight;

  struct statistics {
    float mean, rstd;
  };

  struct terms {
    floats<size> dy, n, u;
  };

  template <class Sweep>
  FUSEDOPS_DEVICE void operator()(Sweep& sweep) const {
    const auto dys = sweep.streamed(gradient.dy);
    const auto xs = sweep.streamed(saved.values);
    const auto dsums = sweep.template streamed_if<Gradient::has_residual>(gradient.dsum);
    const auto weights = sweep.resident(weight);
    const auto biases = sweep.template resident_if<reads_bias>(saved.bias);
    const float offset = weight_offset(weight, zero_centered_weight);
    const float per_col = fast_reciprocal(static_cast<float>(gradient.dy.cols));

    const auto terms_at = [&](const auto& at, const statistics& row) {
      terms own{sweep.read(dys, at), sweep.read(xs, at), sweep.read_resident(weights, at)};
      const floats<size> bias = sweep.read_resident(biases, at);
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) {
        const float w = own.u[i] + offset;
        if constexpr (Saved::is_output) {
          own.n[i] = (own.n[i] - bias[i]) * (fabsf(w) < FLT_MIN ? 0 : fast_reciprocal(w));
        } else {
          own.n[i] = (own.n[i] - row.mean) * row.rstd;
        }
        own.u[i] = own.dy[i] * w;
      }
      return own;
    };

    const auto load_statistics = [&](index_t row) {
      return statistics{Centered && !Saved::is_output ? mean.data[row] : 0, rstd.data[row]};
    };

    const auto process_row = [&](const statistics& row) {
      floats<Centered ? 2 : 1> sums{};
      sweep.pass([&](const auto& at) {
        if (at.count == 0) return;
        const terms own = terms_at(at, row);
        FUSEDOPS_UNROLL
        for (int i = 0; i < size; ++i) {
          sums[0] = multiply_add(own.u[i], own.n[i], sums[0]);
          if constexpr (Centered) sums[1] += own.u[i];
        }
        sweep.add_to_sum(0, at, [&](floats<size>& dweight) {
          FUSEDOPS_UNROLL
          for (int i = 0; i < size; ++i) dweight[i] = multiply_add(own.dy[i], own.n[i], dweight[i]);
        });
        if constexpr (Centered) {
          sweep.add_to_sum(1, at, [&](floats<size>& dbias) {
            FUSEDOPS_UNROLL
            for (int i = 0; i < size; ++i) dbias[i] += own.dy[i];
          });
        }
      });
      sums = sweep.team().sum(sums);
      const float mean_un = sums[0] * per_col;
      const float mean_u = Centered ? sums[sums.size - 1] * per_col : 0;

      sweep.output_pass([&](const auto& at) {
        floats<size> result{};
        if (at.count > 0) {
          const terms own = terms_at(at, row);
          const floats<size> dsum = sweep.read(dsums, at);
          FUSEDOPS_UNROLL
          for (int i = 0; i < size; ++i) {
            const float centered = multiply_add(-mean_un, own.n[i], own.u[i] - mean_u);
            result[i] = Gradient::has_residual ? multiply_add(centered, row.rstd, dsum[i]) : centered * row.rstd;
          }
        }
        dx.store(at, result);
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
                                  typename saved_type::bias_type, weight_type, element_t<DX>, dweight_type,
                                  dbias_type>()) {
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
  return {{as_gradient(dy), as_saved(x), weight, mean, rstd, as_output(dx), options.zero_centered_weight},
          {dweight, dbias, options.accumulate}};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
