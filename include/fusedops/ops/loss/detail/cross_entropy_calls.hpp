// The checks and launches of cross entropy: count the rows for a mean, run the formula, add up the losses.
#pragma once

#include "../../../device/total.hpp"
#include "../../support.hpp"
#include "cross_entropy_formulas.hpp"
#include "reduction_checks.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Label>
struct counted_labels {
  const Label* labels;
  index_t ignore_index;
  float* count;

  FUSEDOPS_DEVICE float term(index_t row) const {
    return static_cast<index_t>(labels[row]) == ignore_index ? 0.0F : 1.0F;
  }
  FUSEDOPS_DEVICE void finish(float sum) const { *count = sum; }
};

struct summed_losses {
  const float* row_losses;
  const float* counted_rows;
  float* loss;

  FUSEDOPS_DEVICE float term(index_t row) const { return row_losses[row]; }
  FUSEDOPS_DEVICE void finish(float sum) const { *loss = counted_rows == nullptr ? sum : divide(sum, *counted_rows); }
};

struct cross_entropy_plan {
  workspace_layout workspace;
  std::size_t count = 0;
  std::size_t partials = 0;
  std::size_t row_losses = 0;

  cross_entropy_plan(index_t rows, reduction mode, bool computes_loss) {
    const bool sums_losses = computes_loss && mode != reduction::none;
    if (mode == reduction::mean) count = workspace.add<float>(1);
    if (mode == reduction::mean || sums_losses) partials = workspace.add<float>(total_scratch(rows));
    if (sums_losses) row_losses = workspace.add<float>(rows);
  }
};

/// The shape of the logits, and the arguments that messages name for its extents.
struct named_extents {
  extents shape;
  const char* rows_name;
  const char* classes_name;
  const char* classes_axis;
};

/// What all calls share. `per_row_name` is the loss or its gradient, whose size the reduction decides.
template <class Label>
void declare_labels_and_options(call_checks& op, const named_extents& logits, vector_view<const Label> labels,
                                const char* per_row_name, index_t per_row_size, const cross_entropy_options& options) {
  const extents shape = logits.shape;
  op.same_length("labels", labels.size, logits.rows_name, shape.rows, "rows");
  op.reads_elements("labels", labels);
  op.require(shape.cols > 0 || shape.rows == 0, "%s has %lld rows, but %s has no %s", logits.rows_name, shape.rows,
             logits.classes_name, logits.classes_axis);
  check_reduction(op, options.reduction);
  if (options.reduction == reduction::none) {
    op.same_length(per_row_name, per_row_size, logits.rows_name, shape.rows, "rows, and the reduction is none");
  } else {
    check_reduced_size(op, per_row_name, per_row_size);
  }
  op.require(options.num_classes >= 0 && options.num_classes <= shape.cols, "num_classes is %lld, %s has %lld %s",
             options.num_classes, logits.classes_name, shape.cols, logits.classes_axis);
  op.in_range("label_smoothing", options.label_smoothing, 0, 1);
  op.in_range("z_loss", options.z_loss, 0, FLT_MAX);
  if (options.soft_cap != 0) op.in_range("soft_cap", options.soft_cap, FLT_MIN, 1 / FLT_MIN);
  op.reads_scalar("grad_scale", options.grad_scale);
}

template <class Input, class Label>
void declare_cross_entropy(call_checks& op, const Input& logits, vector_view<const Label> labels,
                           const char* per_row_name, index_t per_row_size, const cross_entropy_options& options) {
  logits.declare(op, "logits");
  declare_labels_and_options(op, {logits.shape(), "logits", "logits", "columns"}, labels, per_row_name, per_row_size,
                             options);
}

/// Returns where the count will be, or null when the reduction needs none.
template <class Label, class Arch>
const float* count_rows_for_mean(call<Arch>& op, const cross_entropy_plan& plan, vector_view<const Label> labels,
                                 const cross_entropy_options& options) {
  if (options.reduction != reduction::mean) return nullptr;
  auto* count = op.template scratch<float>(plan.count);
  launch_total(op, labels.size, op.template scratch<float>(plan.partials),
               counted_labels<Label>{labels.data, options.ignore_index, count});
  return count;
}

template <class Width, class Arch, class Input, class Label, class Output>
status run_cross_entropy(const basic_context<Arch>& ctx, const char* name, const Input& logits,
                         vector_view<const Label> labels, vector_view<float> loss, const Output& dlogits,
                         const cross_entropy_options& options) {
  if constexpr (require_support<op::cross_entropy, Arch, element_t<Input>, written_t<Output>>() &&
                require_index<Label>() && require_unscaled<Output>()) {
    const extents shape = logits.shape();
    call op(ctx, name, input_pack_size<Input>);
    declare_cross_entropy(op, logits, labels, "loss", loss.size, options);
    op.writes_elements("loss", loss);
    if constexpr (!std::is_same_v<Output, none_t>) {
      op.same_shape("dlogits", dlogits.shape(), "logits", shape);
      dlogits.declare(op, "dlogits");
    }
    op.writes_optional("logsumexp", options.logsumexp, "logits", shape.rows, "rows");
    if (!op.ok()) return op.result();
    const cross_entropy_plan plan(shape.rows, options.reduction, true);
    op.uses_workspace(plan.workspace.bytes());

    const bool sums_losses = options.reduction != reduction::none;
    const cross_entropy_rule rule(options, shape.cols, op.uses_fault_word());
    float* row_losses = sums_losses ? op.template scratch<float>(plan.row_losses) : loss.data;
    cross_entropy_forward<Input, Label, Output> formula{
        logits, labels.data, dlogits, row_losses, options.logsumexp.data, rule, {options.grad_scale, nullptr}};
    const row_plan rows = prepare_rows<Width>(op, formula);

    formula.scale.counted_rows = count_rows_for_mean(op, plan, labels, options);
    launch_rows<Width>(op, rows, formula);
    if (sums_losses) {
      launch_total(op, shape.rows, op.template scratch<float>(plan.partials),
                   summed_losses{row_losses, formula.scale.counted_rows, loss.data});
    }
    return op.result();
  } else {
    return {};
  }
}

template <class Width, class Arch, class Input, class Label, class Output>
status run_cross_entropy_backward(const basic_context<Arch>& ctx, vector_view<const float> dloss, const Input& logits,
                                  vector_view<const Label> labels, vector_view<const float> logsumexp,
                                  const Output& dlogits, const cross_entropy_options& options) {
  if constexpr (require_support<op::cross_entropy, Arch, element_t<Input>, written_t<Output>>() &&
                require_index<Label>() && require_unscaled<Output>()) {
    const extents shape = logits.shape();
    call op(ctx, "cross_entropy_backward", input_pack_size<Input>);
    declare_cross_entropy(op, logits, labels, "dloss", dloss.size, options);
    op.reads_elements("dloss", dloss);
    op.same_length("logsumexp", logsumexp.size, "logits", shape.rows, "rows");
    op.reads_elements("logsumexp", logsumexp);
    op.same_shape("dlogits", dlogits.shape(), "logits", shape);
    dlogits.declare(op, "dlogits");
    if (!op.ok()) return op.result();
    const cross_entropy_plan plan(shape.rows, options.reduction, false);
    op.uses_workspace(plan.workspace.bytes());
    const cross_entropy_rule rule(options, shape.cols, op.uses_fault_word());
    const bool aligned = choose_aligned<Width>(op, shape.cols, input_pack_size<Input>);

    const gradient_scale scale{options.grad_scale, count_rows_for_mean(op, plan, labels, options)};
    launch_elementwise<Width>(
        op, shape, aligned,
        cross_entropy_gradient<Input, Label, Output>{logits, labels.data, logsumexp.data, dloss, dlogits, rule, scale});
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
