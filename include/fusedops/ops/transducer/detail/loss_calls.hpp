// The checks and launches of the transducer loss.
#pragma once

#include "../../../device/total.hpp"
#include "../../loss/detail/reduction_checks.hpp"
#include "../../support.hpp"
#include "loss_formulas.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct summed_sample_losses {
  const float* sample_losses;
  float count;  ///< 1 for a sum
  float* loss;

  FUSEDOPS_DEVICE float term(index_t sample) const { return sample_losses[sample]; }
  FUSEDOPS_DEVICE void finish(float sum) const { *loss = divide(sum, count); }
};

/// The workspace of a forward call.
struct transducer_loss_plan {
  sample_span* spans;
  lattice_arrays arrays{};
  saved_node* saved;
  float* sample_losses = nullptr;
  float* partials = nullptr;

  transducer_loss_plan(workspace_claims& claims, const transducer_layout& layout, index_t rows, bool has_gradient,
                       const transducer_loss_options& options)
      : spans(claim_spans(claims, layout)), saved(reinterpret_cast<saved_node*>(options.saved.data)) {
    const bool saves = is_given(options.saved);
    arrays.blank = claims.take<probability>(rows);
    arrays.label = claims.take<probability>(rows);
    arrays.beta = claims.take<probability>(rows);
    if (has_gradient || saves) arrays.alpha = claims.take<probability>(rows);
    if (has_gradient && !saves) saved = claims.take<saved_node>(rows);
    if (options.reduction == reduction::none) return;
    sample_losses = claims.take<float>(batch_of(layout));
    partials = claims.take<float>(total_scratch(batch_of(layout)));
  }
};

inline std::size_t transducer_loss_bytes(const transducer_layout& layout, index_t rows, bool has_gradient,
                                         const transducer_loss_options& options) {
  workspace_claims claims;
  [[maybe_unused]] const transducer_loss_plan plan(claims, layout, rows, has_gradient, options);
  return claims.needed();
}

/// What all calls share. `loss_name` is the loss or its gradient, whose size the reduction decides.
template <class T, class Label>
void declare_transducer_loss(call_checks& op, matrix_view<const T> logits, matrix_view<const Label> labels,
                             const transducer_layout& layout, const char* loss_name, index_t loss_size,
                             const transducer_loss_options& options) {
  const index_t batch = batch_of(layout);
  op.reads("logits", logits);
  declare_layout(op, layout, "logits", logits.rows);
  operand_access::indexes(op, "labels", labels);
  op.require(labels.rows == batch && labels.cols == layout.max_labels,
             "labels is %lld x %lld, it must be batch x max_labels = %lld x %lld", labels.rows, labels.cols, batch,
             layout.max_labels);
  op.require(logits.cols <= max_clipped_cols, "logits has %lld columns, the limit is %lld", logits.cols,
             max_clipped_cols);
  op.require(op.ok() && options.blank >= -logits.cols && options.blank < logits.cols,
             "blank is %lld, logits has %lld columns", options.blank, logits.cols);
  op.in_range("clamp", options.clamp, -HUGE_VAL, HUGE_VAL);
  check_reduction(op, options.reduction);
  if (options.reduction == reduction::none) {
    op.same_length(loss_name, loss_size, "frame_lengths", batch, "elements, and the reduction is none");
  } else {
    check_reduced_size(op, loss_name, loss_size);
  }
  op.reads_scalar("grad_scale", options.grad_scale);
}

inline void check_saved_size(call_checks& op, index_t size, index_t rows) {
  op.require(op.ok() && size == saved_floats_per_row * rows,
             "saved has %lld elements, it must have %lld for each of the %lld rows of logits", size,
             saved_floats_per_row, rows);
}

template <class Gradient>
void declare_dlogits(call_checks& op, matrix_view<Gradient> dlogits, extents logits) {
  op.same_shape("dlogits", shape_of(dlogits), "logits", logits);
  op.writes("dlogits", dlogits);
}

/// Ends the declarations, and launches the table's kernel. The checks must have passed.
template <class Label, class Arch>
transducer_targets<Label> launch_targets(call<Arch>& op, extents logits, matrix_view<const Label> labels,
                                         const transducer_layout& layout, sample_span* spans,
                                         const transducer_loss_options& options) {
  std::uint32_t* fault_word = op.uses_fault_word();
  return {launch_sample_table(op, layout, logits.rows, spans, fault_word),
          labels,
          static_cast<int>(logits.cols),
          static_cast<int>(options.blank < 0 ? options.blank + logits.cols : options.blank),
          options.fused_log_softmax,
          fault_word};
}

inline float samples_in_mean(int batch, const transducer_loss_options& options) {
  return options.reduction == reduction::mean ? static_cast<float>(batch) : 1;
}

template <class Width, class T, class Label, class Gradient, class Arch>
void launch_transducer_gradient(call<Arch>& op, matrix_view<const T> logits, const transducer_targets<Label>& targets,
                                const saved_node* saved, vector_view<const float> dloss, matrix_view<Gradient> dlogits,
                                const transducer_loss_options& options) {
  const sample_upstream upstream{dloss, options.grad_scale,
                                 1 / samples_in_mean(larger(targets.table.batch, 1), options)};
  const transducer_gradient<T, Label, Gradient> formula{{logits}, targets, saved, upstream, options.clamp, {dlogits}};
  launch_rows<Width>(op, prepare_rows<Width>(op, formula), formula);
}

/// `DLogits` is a matrix, or `none_t`.
template <class Width, class Arch, class T, class Label, class DLogits>
status run_transducer_loss(const basic_context<Arch>& ctx, const char* name, matrix_view<const T> logits,
                           matrix_view<const Label> labels, const transducer_layout& layout, vector_view<float> loss,
                           [[maybe_unused]] DLogits dlogits, const transducer_loss_options& options) {
  if constexpr (require_support<op::transducer_loss, Arch, T, optional_element_t<DLogits, T>>() &&
                require_index<Label>()) {
    constexpr bool has_gradient = !std::is_same_v<DLogits, none_t>;
    constexpr int pack_size = pack_size_for<T>();
    call op(ctx, name, pack_size);
    declare_transducer_loss(op, logits, labels, layout, "loss", loss.size, options);
    op.writes_elements("loss", loss);
    if constexpr (has_gradient) declare_dlogits(op, dlogits, shape_of(logits));
    if (is_given(options.saved)) check_saved_size(op, options.saved.size, logits.rows);
    op.writes_elements("saved", options.saved);
    const bool aligned = choose_aligned<Width>(op, logits.cols, pack_size);
    if (!op.ok()) return op.result();
    workspace_claims claims = op.claims();
    const transducer_loss_plan plan(claims, layout, logits.rows, has_gradient, options);
    op.uses_workspace(claims.needed());

    const auto targets = launch_targets(op, shape_of(logits), labels, layout, plan.spans, options);
    const transducer_edges<T, Label> edges{{logits}, targets, plan.arrays, plan.saved};
    launch_rows<Width>(op, edges.plan(op.facts(), aligned), edges);

    const bool sums_losses = options.reduction != reduction::none;
    const lattice_kernel lattice{targets.table, plan.arrays, sums_losses ? plan.sample_losses : loss.data};
    op.launch(lattice.shape(op.facts().wave_size), lattice);
    if (sums_losses) {
      const summed_sample_losses terms{plan.sample_losses, samples_in_mean(targets.table.batch, options), loss.data};
      launch_total(op, targets.table.batch, plan.partials, terms);
    }
    if (plan.saved != nullptr) {
      const path_shares_kernel shares{targets.table, plan.arrays, plan.saved};
      op.launch(shares.shape(), shares);
    }
    if constexpr (has_gradient) {
      launch_transducer_gradient<Width>(op, logits, targets, plan.saved, none, dlogits, options);
    }
    return op.result();
  } else {
    return {};
  }
}

template <class Width, class Arch, class T, class Label, class Gradient>
status run_transducer_loss_backward(const basic_context<Arch>& ctx, vector_view<const float> dloss,
                                    matrix_view<const T> logits, matrix_view<const Label> labels,
                                    const transducer_layout& layout, vector_view<const float> saved,
                                    matrix_view<Gradient> dlogits, const transducer_loss_options& options) {
  if constexpr (require_support<op::transducer_loss, Arch, T, Gradient>() && require_index<Label>()) {
    call op(ctx, "transducer_loss_backward", pack_size_for<T>());
    declare_transducer_loss(op, logits, labels, layout, "dloss", dloss.size, options);
    op.reads_elements("dloss", dloss);
    check_saved_size(op, saved.size, logits.rows);
    op.reads_elements("saved", saved);
    declare_dlogits(op, dlogits, shape_of(logits));
    choose_aligned<Width>(op, logits.cols, op.pack_size());  // refuses a wrong width before anything is written
    if (!op.ok()) return op.result();
    workspace_claims claims = op.claims();
    sample_span* spans = claim_spans(claims, layout);
    op.uses_workspace(claims.needed());

    const auto targets = launch_targets(op, shape_of(logits), labels, layout, spans, options);
    launch_transducer_gradient<Width>(op, logits, targets, reinterpret_cast<const saved_node*>(saved.data), dloss,
                                      dlogits, options);
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
