// The checks and launches of linear_cross_entropy. For each chunk of rows:
//
//   logits = x transpose(weight)      in the workspace
//   loss, and dlogits over the logits
//   dx = dlogits weight               dweight += transpose(dlogits) x
#pragma once

#include "../../gemm/detail/calls.hpp"
#include "linear_cross_entropy_formulas.hpp"
#include "linear_cross_entropy_plan.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// A matrix without columns may be null, and must then stay so.
template <class T>
matrix_view<T> rows_of(matrix_view<T> view, index_t first, index_t count) {
  return {view.cols == 0 ? view.data : view.data + first * view.stride, count, view.cols, view.stride};
}

template <class Arch, class T, class Label, class DX, class DWeight>
class linear_cross_entropy_call {
 public:
  linear_cross_entropy_call(const basic_context<Arch>& ctx, const char* name, matrix_view<const T> x,
                            matrix_view<const T> weight, vector_view<const Label> labels, vector_view<float> loss,
                            const DX& dx, const DWeight& dweight, const linear_cross_entropy_options& options)
      : op_(ctx, name, pack_size),
        x_(x),
        weight_(weight),
        labels_(labels),
        loss_(loss),
        dx_(dx),
        dweight_(dweight),
        options_(options),
        plan_(x.rows, shape_of(weight), options),
        rule_(options.loss, weight.rows, ctx.fault_word()),
        stored_scale_(stored_gradient_scale<T>(options.loss.z_loss)) {}

  status run() {
    declare();
    if (!op_.ready()) return op_.result();
    const float* counted_rows = count_rows();
    index_t first = 0;
    do {  // with no rows, one empty chunk zeroes dweight
      run_chunk(first, smaller(plan_.chunk_rows, x_.rows - first));
      first += plan_.chunk_rows;
    } while (first < x_.rows && op_.ready());
    if (!op_.ok()) return op_.result();

    if constexpr (plan_type::rounds_dweight) {
      using formula = rounded_sums<typename DWeight::value_type>;
      launch_elementwise<any_width>(op_, shape_of(dweight_), formula{dweight_sums(), dweight_, options_.accumulate});
    }
    if (sums_losses()) launch_total(op_, x_.rows, partials(), summed_losses{row_losses(), counted_rows, loss_.data});
    return op_.result();
  }

 private:
  using plan_type = linear_cross_entropy_plan<T, DX, DWeight>;
  static constexpr int pack_size = pack_size_for<T>();

  /// The products are never declared: their operands are parts of these.
  void declare() {
    summed_across("x", x_).declare(op_);
    summed_across("weight", weight_).declare(op_);
    op_.require(x_.cols == weight_.cols, "x has %lld columns, weight has %lld", x_.cols, weight_.cols);
    declare_labels_and_options(op_, {{x_.rows, weight_.rows}, "x", "weight", "rows"}, labels_, "loss", loss_.size,
                               options_.loss);
    op_.require(options_.chunk_rows >= 0, "chunk_rows is %lld, it must not be negative", options_.chunk_rows);
    op_.writes_elements("loss", loss_);
    op_.writes_optional("logsumexp", options_.loss.logsumexp, "x", x_.rows, "rows");
    if constexpr (plan_type::has_dx) {
      op_.same_shape("dx", shape_of(dx_), "x", shape_of(x_));
      operand_access::indexes(op_, "dx", dx_);
    }
    if constexpr (plan_type::has_dweight) {
      op_.same_shape("dweight", shape_of(dweight_), "weight", shape_of(weight_));
      op_.writes("dweight", dweight_);
    }
    op_.uses_workspace(plan_.workspace.bytes());
    op_.uses_fault_word();
  }

  /// Returns where the count will be, or null when the reduction needs none.
  const float* count_rows() {
    if constexpr (plan_type::has_gradient) {
      float* count = options_.loss.reduction == reduction::mean ? scratch(plan_.count) : nullptr;
      const counted_for_gradients<Label> terms{{labels_.data, rule_.ignore_index, count},
                                               options_.loss.grad_scale,
                                               1 / stored_scale_,
                                               scratch(plan_.gradient_factor)};
      launch_total(op_, count == nullptr ? 0 : x_.rows, partials(), terms);
      return count;
    } else {
      return count_rows_for_mean(op_, plan_, labels_, options_.loss);
    }
  }

  void run_chunk(index_t first, index_t rows) {
    T* const memory = op_.template scratch<T>(plan_.logits);
    const auto logits = [&](index_t cols) { return matrix(memory, rows, cols, plan_.logit_stride); };
    const matrix_view<const T> x = rows_of(x_, first, rows);
    const matrix_view<const T> classes = rows_of(weight_, 0, rule_.classes);  // the padding may hold NaN

    // The logits' rows are whole packs, which both kernels move fastest. The loss skips what is past the last class.
    multiply(summed_across("x", x), summed_across("weight", classes), logits(round_up(classes.rows, pack_size)), {});
    if (rows > 0 && op_.ok()) launch_loss(first, logits(round_up(weight_.rows, pack_size)));

    if constexpr (plan_type::has_dx) {
      multiply(summed_across("dlogits", logits(classes.rows)), summed_down("weight", classes),
               rows_of(dx_, first, rows), {false, gradient_factor()});
    }
    if constexpr (plan_type::has_dweight) {
      const bool adds = first > 0 || (options_.accumulate && !plan_type::rounds_dweight);
      multiply(summed_down("dlogits", logits(weight_.rows)), summed_down("x", x), dweight_sums(),
               {adds, gradient_factor()});
    }
  }

  template <class A, class B, class Out>
  void multiply(const A& a, const B& b, matrix_view<Out> output, const gemm_options& options) {
    bind_product(a, b, "the product", output, options).launch_dense(op_);
  }

  /// The logits are always aligned, so only one of the row kernels is compiled.
  void launch_loss(index_t first, matrix_view<T> logits) {
    using output = std::conditional_t<plan_type::has_gradient, matrix_output<T>, none_t>;
    using formula_type = cross_entropy_forward<matrix_input<T>, Label, output>;
    output dlogits{};
    if constexpr (plan_type::has_gradient) dlogits = {logits};
    float* const logsumexp = is_given(options_.loss.logsumexp) ? options_.loss.logsumexp.data + first : nullptr;
    const formula_type formula{{logits}, labels_.data + first,    dlogits, row_losses() + first, logsumexp,
                               rule_,    {stored_scale_, nullptr}};
    const row_plan rows = plan_parked_rows(op_.facts(), shape_of(logits), pack_size, parked_aligned, formula.needs);
    op_.launch(rows.shape(op_.facts().wave_size), row_kernel<formula_type, parked_aligned>{formula, rows});
  }

  [[nodiscard]] matrix_view<float> dweight_sums() const {
    if constexpr (plan_type::rounds_dweight) {
      return matrix(scratch(plan_.dweight_sums), weight_.rows, weight_.cols, plan_.sum_stride);
    } else {
      return dweight_;
    }
  }

  [[nodiscard]] bool sums_losses() const { return options_.loss.reduction != reduction::none; }
  [[nodiscard]] float* row_losses() const { return sums_losses() ? scratch(plan_.row_losses) : loss_.data; }
  [[nodiscard]] float* partials() const { return scratch(plan_.partials); }
  [[nodiscard]] scalar gradient_factor() const { return on_device(scratch(plan_.gradient_factor)); }
  [[nodiscard]] float* scratch(std::size_t offset) const { return op_.template scratch<float>(offset); }

  call<Arch> op_;
  matrix_view<const T> x_;
  matrix_view<const T> weight_;
  vector_view<const Label> labels_;
  vector_view<float> loss_;
  DX dx_;
  DWeight dweight_;
  linear_cross_entropy_options options_;
  plan_type plan_;
  cross_entropy_rule rule_;
  float stored_scale_;
};

/// Use it in `if constexpr`, so that an assertion is the only error that the user reads.
template <class Arch, class X, class Weight, class... Gradients>
constexpr bool require_linear_loss() {
  constexpr bool are_factors = is_supported<op::linear_cross_entropy, X, unscaled, Arch> && std::is_same_v<X, Weight>;
  static_assert(are_factors,
                "fusedops: x and weight must both have the dtype bf16 or both f16, on sm_80 or gfx90a and later; "
                "fusedops::is_supported<op, dtype, scaling mode, architecture> tells at compile time");
  constexpr bool are_gradients =
      (is_one_of<Gradients, none_t, matrix_view<float>, matrix_view<f16>, matrix_view<bf16>> && ...);
  static_assert(!are_factors || are_gradients,
                "fusedops: dx and dweight must each be `none` or a non-const matrix of the dtype float, f16 or bf16");
  return are_factors && are_gradients;
}

template <class Arch, class X, class Weight, class Label, class DX, class DWeight>
status run_linear_cross_entropy(const basic_context<Arch>& ctx, const char* name, matrix_view<X> x,
                                matrix_view<Weight> weight, vector_view<const Label> labels, vector_view<float> loss,
                                const DX& dx, const DWeight& dweight, const linear_cross_entropy_options& options) {
  using value_type = std::remove_const_t<X>;
  if constexpr (require_linear_loss<Arch, value_type, std::remove_const_t<Weight>, DX, DWeight>() &&
                require_index<Label>()) {
    using call_type = linear_cross_entropy_call<Arch, value_type, Label, DX, DWeight>;
    return call_type(ctx, name, x, weight, labels, loss, dx, dweight, options).run();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
