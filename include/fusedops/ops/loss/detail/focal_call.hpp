// The checks and launches of the focal loss: count the elements for a mean, run the formula, add up the blocks' sums.
#pragma once

#include "../../../device/total.hpp"
#include "../../support.hpp"
#include "focal_formula.hpp"
#include "reduction_checks.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Label>
struct counted_elements {
  const Label* labels;
  index_t ignore_index;
  float classes;
  float* count;

  FUSEDOPS_DEVICE float term(index_t row) const {
    return static_cast<index_t>(labels[row]) == ignore_index ? 0.0F : 1.0F;
  }
  FUSEDOPS_DEVICE void finish(float rows) const { *count = rows * classes; }
};

struct summed_blocks {
  const float* sums;
  focal_divisor divisor;
  float* loss;

  FUSEDOPS_DEVICE float term(index_t block) const { return sums[block]; }
  FUSEDOPS_DEVICE void finish(float sum) const { *loss = divide(sum, divisor.get()); }
};

template <class Argument>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<vector_view<T>> = true;

/// `Targets`, `DLoss` and `Loss` are vectors or matrices. The last two and `DLogits` may be `none_t`.
template <class T, class Targets, class DLoss, class Loss, class DLogits>
struct focal_call {
  matrix_view<const T> logits;
  Targets targets;
  DLoss dloss;
  Loss loss;
  DLogits dlogits;
  const focal_loss_options& options;

  [[nodiscard]] std::size_t workspace_bytes() const {
    workspace_claims claims;
    plan(claims);
    return claims.needed();
  }

  template <class Width, class Arch>
  status run(const basic_context<Arch>& ctx, const char* name) const {
    if constexpr (require_types<Arch>()) {
      call op(ctx, name, formula::pack_size);
      declare(op);
      if (!op.ok()) return op.result();
      workspace_claims claims = op.claims();
      const scratch own = plan(claims);
      op.uses_workspace(claims.needed());
      const bool are_flat = is_flat(logits) && is_flat(targets) && is_flat(dloss) && is_flat(loss) && is_flat(dlogits);
      const index_t flat_rows = choose_flat_rows<Width>(op, shape_of(logits), formula::pack_size, are_flat);
      const kernel_targets read_targets = targets_for_kernel(op);

      const focal_divisor divisor{options.normalizer, count_for_mean(op, own)};
      formula all{logits, read_targets, {}, {}, dlogits, focal_rule(options), divisor, options.grad_scale};
      if constexpr (is_vector<DLoss>) all.dloss = dloss.data;
      if constexpr (!is_vector<DLoss>) all.dloss = dloss;
      if constexpr (is_vector<Loss>) all.loss.sums = own.block_sums;
      if constexpr (!is_vector<Loss>) all.loss = loss;
      [[maybe_unused]] const index_t blocks = launch_flat<Width>(op, shape_of(logits), flat_rows, all);
      if constexpr (is_vector<Loss>) {
        launch_total(op, blocks, own.for_totals, summed_blocks{own.block_sums, divisor, loss.data});
      }
      return op.result();
    } else {
      return {};
    }
  }

 private:
  static constexpr bool has_labels = is_vector<Targets>;
  static constexpr bool is_reduced = is_vector<Loss> || is_vector<DLoss>;
  using target_type = typename Targets::value_type;
  using kernel_targets = std::conditional_t<has_labels, label_targets<target_type>, dense_targets<target_type>>;
  using formula = focal_formula<T, kernel_targets, std::conditional_t<is_vector<DLoss>, const float*, DLoss>,
                                std::conditional_t<is_vector<Loss>, block_losses, Loss>, DLogits>;

  struct scratch {
    float *count, *block_sums, *for_totals;
  };

  template <class Arch>
  static constexpr bool require_types() {
    using loss_type = optional_element_t<Loss, optional_element_t<DLoss, float>>;
    constexpr bool is_float = !is_reduced || std::is_same_v<loss_type, float>;
    static_assert(is_float, "fusedops: a sum or mean, and its gradient, are vectors of float");
    using dense_type = std::conditional_t<has_labels, T, target_type>;
    return is_float &&
           require_support<op::focal_loss, Arch, T, dense_type, loss_type, optional_element_t<DLogits, T>>() &&
           require_index<std::conditional_t<has_labels, target_type, int>>();
  }

  [[nodiscard]] index_t classes() const { return options.num_classes > 0 ? options.num_classes : logits.cols; }

  scratch plan(workspace_claims& claims) const {
    const bool counts = has_labels && options.reduction == reduction::mean;
    const index_t blocks = is_vector<Loss> ? most_flat_blocks(shape_of(logits), formula::pack_size, formula::lines) : 0;
    return {claims.take<float>(counts ? 1 : 0), claims.take<float>(blocks),
            claims.take<float>(total_scratch(larger(blocks, counts ? logits.rows : 0)))};
  }

  template <class Arch>
  kernel_targets targets_for_kernel([[maybe_unused]] call<Arch>& op) const {
    if constexpr (has_labels) {
      return {targets.data,
              options.ignore_index,
              options.background_index,
              static_cast<int>(logits.cols),
              static_cast<int>(classes()),
              classes() < logits.cols || logits.cols < formula::pack_size,
              op.uses_fault_word()};
    } else {
      return {targets};
    }
  }

  template <class Arch>
  scalar count_for_mean([[maybe_unused]] call<Arch>& op, [[maybe_unused]] const scratch& own) const {
    if (options.reduction != reduction::mean) return 1;
    if constexpr (has_labels && is_reduced) {
      const counted_elements<target_type> terms{targets.data, options.ignore_index, static_cast<float>(classes()),
                                                own.count};
      launch_total(op, logits.rows, own.for_totals, terms);
      return on_device(own.count);
    } else {
      return static_cast<double>(logits.rows * logits.cols);
    }
  }

  void declare(call_checks& op) const {
    op.reads("logits", logits);
    if constexpr (has_labels) {
      op.same_length("labels", targets.size, "logits", logits.rows, "rows");
      op.reads_elements("labels", targets);
    } else {
      op.same_shape("targets", shape_of(targets), "logits", shape_of(logits));
      op.reads("targets", targets);
    }
    declare_options(op);
    declare_result<false>(op, "dloss", dloss);
    declare_result<true>(op, "loss", loss);
    declare_result<true>(op, "dlogits", dlogits);
  }

  template <bool IsWritten, class View>
  void declare_result([[maybe_unused]] call_checks& op, [[maybe_unused]] const char* name,
                      [[maybe_unused]] View view) const {
    if constexpr (is_vector<View>) {
      check_reduced_size(op, name, view.size);
      if constexpr (IsWritten) op.writes_elements(name, view);
      if constexpr (!IsWritten) op.reads_elements(name, view);
    } else if constexpr (!std::is_same_v<View, none_t>) {
      op.same_shape(name, shape_of(view), "logits", shape_of(logits));
      if constexpr (IsWritten) op.writes(name, view);
      if constexpr (!IsWritten) op.reads(name, view);
    }
  }

  void declare_options(call_checks& op) const {
    check_reduction(op, options.reduction);
    op.require(is_reduced == (options.reduction != reduction::none),
               is_reduced ? "the reduction is none, so %s must be a matrix like logits; a vector takes a sum or mean"
                          : "the reduction is a sum or mean, so %s must be a vector of 1 element, not a matrix",
               std::is_same_v<Loss, none_t> ? "dloss" : "loss");
    op.in_range("alpha", options.alpha, -HUGE_VAL, 1);
    op.in_range("gamma", options.gamma, 0, FLT_MAX / 2);
    op.in_range("label_smoothing", options.label_smoothing, 0, 1);
    if (!options.normalizer.is_on_device) op.in_range("normalizer", options.normalizer.value, FLT_MIN, FLT_MAX);
    op.reads_scalar("normalizer", options.normalizer);
    op.reads_scalar("grad_scale", options.grad_scale);
    if constexpr (has_labels) {
      op.require(logits.cols > 0 || logits.rows == 0, "logits has %lld rows, but no columns", logits.rows);
      op.require(options.num_classes >= 0 && options.num_classes <= logits.cols,
                 "num_classes is %lld, logits has %lld columns", options.num_classes, logits.cols);
      op.require(options.background_index != options.ignore_index, "background_index and ignore_index are both %lld",
                 options.ignore_index);
    } else {
      op.require(options.num_classes == 0, "num_classes is %lld, but only labels take it; slice the matrices instead",
                 options.num_classes);
    }
  }
};

template <class T, class Targets, class DLoss, class Loss, class DLogits>
auto bind_focal(matrix_view<T> logits, Targets targets, DLoss dloss, Loss loss, DLogits dlogits,
                const focal_loss_options& options) {
  return focal_call<std::remove_const_t<T>, decltype(as_const(targets)), DLoss, Loss, DLogits>{
      logits, targets, dloss, loss, dlogits, options};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
