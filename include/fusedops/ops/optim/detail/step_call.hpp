// One call of an optimizer: the checks that all of them share, and their passes.
#pragma once

#include "../../support.hpp"
#include "step_pass.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

// Use these in `if constexpr`.

template <class Arch, class... Lists>
constexpr bool require_dtypes() {
  return require_support<op::optimizer, Arch, typename list_access<Lists>::element...>();
}

template <class... Lists>
constexpr bool require_written() {
  constexpr bool are_written = (... && list_access<Lists>::is_written);
  static_assert(are_written, "fusedops: the lists that an optimizer updates must have non-const elements");
  return are_written;
}

/// The workspace of a pass that measures `Count` totals, and `kept` floats for each tensor that outlive it.
template <int Count>
struct measuring_plan {
  workspace_layout workspace;
  std::size_t partials;
  std::size_t totals;

  template <class Grads, class... Lists>
  measuring_plan(int kept, const Grads& grads, const Lists&... /*lists*/)
      : partials(workspace.add<floats<Count>>(
            piece_partials<pass_shape<true, Grads, Lists...>::piece_size>::count_for(table_of(grads)))),
        totals(workspace.add<float>(index_t{kept} * grads.count())) {}
};

/// Declare the lists, then `start`, then the passes, then `finish`.
template <class Arch>
class step_call : rule_checks {
 public:
  step_call(detail::call<Arch>& op, const char* model_name, const list_table& model)
      : rule_checks(op), op_(op), model_{model_name, model} {}

  template <class Storage>
  void uses(const char* name, const Storage& list) {
    list_access<Storage>::declare(op_, name, list, model_);
  }

  /// A vector with `each` values for each tensor, which is written unless it is const.
  template <class T>
  void uses_per_tensor(const char* name, vector_view<T> values, int each = 1) {
    op_.require(values.size == index_t{each} * model_.table.count,
                "%s has %lld elements, it must have %d for each of the %d tensors", name, values.size, each,
                model_.table.count);
    operand_access::indexes(op_, name, as_row(values));
  }

  /// `Step` is const in a call that never advances it.
  template <class Rule, class Step>
  void start(const Rule& rule, Step* step, const step_options& options) {
    if constexpr (std::is_const_v<Step>) {
      op_.reads_elements("step", vector(step, 1));
    } else {
      op_.writes_elements("step", vector(step, 1));
      if (options.advance_step) advanced_ = step;
    }
    declare_scaling(options);
    rule.declare(static_cast<rule_checks&>(*this));
    declare_groups(options.groups);
    control_.options = options;
    control_.step = step;
  }

  [[nodiscard]] const step_control& control() const { return control_; }

  /// The first list has the gradients.
  template <class Rule, class... Lists>
  void update(const Rule& rule, const Lists&... lists) {
    const step_pass_of<Rule, not_measuring, true, Lists...> pass{{{lists}...}, control_, rule, {}};
    launch_list(op_, model_.table, pass);
  }

  template <class Rule, class... Lists>
  void update_without_grads(const Rule& rule, const Lists&... lists) {
    const step_pass_of<Rule, not_measuring, false, Lists...> pass{{{lists}...}, control_, rule, {}};
    launch_list(op_, model_.table, pass);
  }

  /// Also calls `take(tensor, totals)` for each tensor. The totals are zero for one that does not take the step.
  template <class Rule, class Measure, class Take, class... Lists>
  void update_and_measure(const Rule& rule, const Measure& measure, const measuring_plan<Measure::count>& plan,
                          const Take& take, const Lists&... lists) {
    using gauge = measuring<Measure, pass_shape<true, Lists...>::piece_size>;
    auto* partials = op_.template scratch<floats<Measure::count>>(plan.partials);
    const step_pass_of<Rule, gauge, true, Lists...> pass{{{lists}...}, control_, rule, {measure, {partials}}};
    launch_list(op_, model_.table, pass, partials_shared_bytes);
    launch_tensor_totals(op_, model_.table, pass.gauge.partials, take);
  }

  status finish() {
    const launch_shape one_thread{1, 1};
    const advance_step_kernel advance{control_, advanced_};
    if (op_.ready() && advanced_ != nullptr) op_.launch(one_thread, advance);
    return op_.result();
  }

 private:
  void declare_scaling(const step_options& options) {
    const bool has_norm = options.grad_norm != nullptr;
    const scalar& limit = options.max_grad_norm;
    if (has_norm) op_.reads_elements("grad_norm", vector(options.grad_norm, 1));
    if (options.skip != nullptr) op_.reads_elements("skip", vector(options.skip, 1));
    op_.reads_scalar("max_grad_norm", limit);
    op_.reads_scalar("loss_scale", options.loss_scale);
    if (!limit.is_on_device) op_.in_range("max_grad_norm", limit.value, 0, HUGE_VAL);
    if (!options.loss_scale.is_on_device) op_.in_range("loss_scale", options.loss_scale.value, FLT_MIN, FLT_MAX);
    op_.require(has_norm || (!limit.is_on_device && limit.value == 0),
                "max_grad_norm needs grad_norm, which l2_norm computes");
    op_.require(has_norm || !options.skip_nonfinite, "skip_nonfinite needs grad_norm, which l2_norm computes");
  }

  void declare_groups(vector_view<const std::int32_t> groups) {
    const bool is_bounded = first_per_group_ != nullptr;
    constexpr index_t most = index_t{1} << 31;
    control_.group_count = static_cast<std::uint32_t>(is_bounded ? smaller(group_count_, most) : most);
    if (is_given(groups)) {
      uses_per_tensor("groups", groups);
      control_.fault_word = op_.uses_fault_word();
    } else if (is_bounded) {
      op_.require(group_count_ == model_.table.count,
                  "%s has %lld groups for %d tensors; without groups, each tensor is a group", first_per_group_,
                  group_count_, model_.table.count);
    }
  }

  detail::call<Arch>& op_;
  model_list model_;
  step_control control_;
  std::int64_t* advanced_ = nullptr;
};

/// The whole of an optimizer that needs one pass. `names` has those of the states.
template <class Arch, class Rule, class Grad, class Params, class... States>
status take_step(const basic_context<Arch>& ctx, const char* name, [[maybe_unused]] const char* const* names,
                 const Rule& rule, std::int64_t* step, const step_options& options, const tensor_list<Grad>& grads,
                 const Params& params, const States&... states) {
  if constexpr (require_dtypes<Arch, tensor_list<Grad>, Params, States...>() && require_written<Params, States...>()) {
    call op(ctx, name, 1);
    step_call optimizer(op, "grads", table_of(grads));
    optimizer.uses("grads", for_reading(grads));
    optimizer.uses("params", params);
    (optimizer.uses(*names++, states), ...);
    optimizer.start(rule, step, options);
    optimizer.update(rule, for_reading(grads), params, states...);
    return optimizer.finish();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
