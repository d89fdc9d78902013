// The checks, the workspace and the steps of cross entropy over a split vocabulary.
#pragma once

#include "../../ops/loss/detail/cross_entropy_calls.hpp"
#include "rank_call.hpp"
#include "vocab_parallel_formulas.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct vocab_parallel_plan : cross_entropy_plan {
  std::size_t gathered = 0;
  std::size_t terms = 0;

  vocab_parallel_plan(index_t rows, int ranks, reduction mode, bool computes_loss, bool computes_gradient)
      : cross_entropy_plan(rows, mode, computes_loss) {
    if (computes_loss) gathered = workspace.add<shard_sums>(rows * ranks);
    if (computes_gradient) terms = workspace.add<shard_gradient_terms>(rows);
  }
};

/// `per_row_name` is the loss or its gradient.
template <class Input, class Label, class Output>
void declare_vocab_shard(call_checks& op, const Input& logits, const vocab_shard& shard,
                         vector_view<const Label> labels, const char* per_row_name, index_t per_row_size,
                         [[maybe_unused]] const Output& dlogits, const cross_entropy_options& options) {
  const extents shape = logits.shape();
  logits.declare(op, "logits");
  op.require(shard.first >= 0 && shard.first <= shard.total && shape.cols <= shard.total - shard.first,
             "logits has %lld columns from shard.first = %lld, which are not within shard.total = %lld", shape.cols,
             shard.first, shard.total);
  declare_labels_and_options(op, {{shape.rows, shard.total}, "logits", "shard.total", "columns"}, labels, per_row_name,
                             per_row_size, options);
  if constexpr (!std::is_same_v<Output, none_t>) {
    op.same_shape("dlogits", dlogits.shape(), "logits", shape);
    dlogits.declare(op, "dlogits");
  }
}

template <class Kernel, class Arch>
void launch_for_each_label(call<Arch>& op, const Kernel& kernel) {
  op.launch({ceil_div(kernel.labels.size, Kernel::max_threads), Kernel::max_threads}, kernel);
}

template <class Width, class Arch, class Communicator, class Input, class Label, class Output>
status run_vocab_parallel(const basic_context<Arch>& ctx, const Communicator& ranks, const char* name,
                          const Input& logits, const vocab_shard& shard, vector_view<const Label> labels,
                          vector_view<float> loss, const Output& dlogits, const cross_entropy_options& options) {
  if constexpr (require_support<op::cross_entropy, Arch, element_t<Input>, written_t<Output>>() &&
                require_index<Label>() && require_unscaled<Output>()) {
    constexpr bool has_gradient = !std::is_same_v<Output, none_t>;
    const extents shape = logits.shape();
    rank_call op(ctx, ranks, name, input_pack_size<Input>);
    declare_vocab_shard(op, logits, shard, labels, "loss", loss.size, dlogits, options);
    op.writes_elements("loss", loss);
    op.writes_optional("logsumexp", options.logsumexp, "logits", shape.rows, "rows");
    if (!op.ok()) return op.result();
    const vocab_parallel_plan plan(shape.rows, op.size(), options.reduction, true, has_gradient);
    op.uses_workspace(plan.workspace.bytes());
    const vocab_shard_rule rule(options, shard, shape.cols, op.uses_fault_word());
    shard_sums_formula<Input, Label> formula{logits, labels.data, nullptr, rule};
    const row_plan rows = prepare_rows<Width>(op, formula);
    if (!op.ready()) return op.result();

    auto* gathered = op.template scratch<shard_sums>(plan.gathered);
    formula.results = gathered + op.rank() * shape.rows;
    const gradient_scale scale{options.grad_scale, count_rows_for_mean(op, plan, labels, options)};
    launch_rows<Width>(op, rows, formula);
    op.all_gather(vector_view<shard_sums>(formula.results, shape.rows), gathered);

    const bool sums_losses = options.reduction != reduction::none;
    float* row_losses = sums_losses ? op.template scratch<float>(plan.row_losses) : loss.data;
    auto* terms = has_gradient ? op.template scratch<shard_gradient_terms>(plan.terms) : nullptr;
    launch_for_each_label(op, join_shards_kernel<Label>{labels, gathered, op.size(), row_losses, options.logsumexp.data,
                                                        terms, rule, scale});
    if constexpr (has_gradient) {
      launch_elementwise<Width>(op, shape,
                                shard_gradient_formula<Input, Output, true>{logits, terms, dlogits, rule.own});
    }
    if (sums_losses) {
      launch_total(op, shape.rows, op.template scratch<float>(plan.partials),
                   summed_losses{row_losses, scale.counted_rows, loss.data});
    }
    return op.result();
  } else {
    return {};
  }
}

template <class Width, class Arch, class Communicator, class Input, class Label, class Output>
status run_vocab_parallel_backward(const basic_context<Arch>& ctx, const Communicator& ranks,
                                   vector_view<const float> dloss, const Input& logits, const vocab_shard& shard,
                                   vector_view<const Label> labels, vector_view<const float> logsumexp,
                                   const Output& dlogits, const cross_entropy_options& options) {
  if constexpr (require_support<op::cross_entropy, Arch, element_t<Input>, written_t<Output>>() &&
                require_index<Label>() && require_unscaled<Output>()) {
    const extents shape = logits.shape();
    rank_call op(ctx, ranks, "vocab_parallel_cross_entropy_backward", input_pack_size<Input>);
    declare_vocab_shard(op, logits, shard, labels, "dloss", dloss.size, dlogits, options);
    op.reads_elements("dloss", dloss);
    op.same_length("logsumexp", logsumexp.size, "logits", shape.rows, "rows");
    op.reads_elements("logsumexp", logsumexp);
    if (!op.ok()) return op.result();
    const vocab_parallel_plan plan(shape.rows, op.size(), options.reduction, false, true);
    op.uses_workspace(plan.workspace.bytes());
    const vocab_shard_rule rule(options, shard, shape.cols, op.uses_fault_word());
    const bool aligned = choose_aligned<Width>(op, shape.cols, input_pack_size<Input>);

    auto* terms = op.template scratch<shard_gradient_terms>(plan.terms);
    const gradient_scale scale{options.grad_scale, count_rows_for_mean(op, plan, labels, options)};
    launch_for_each_label(op, saved_shard_terms_kernel<Label>{labels, logsumexp.data, dloss, terms, rule, scale});
    launch_elementwise<Width>(op, shape, aligned,
                              shard_gradient_formula<Input, Output, false>{logits, terms, dlogits, rule.own});
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
