// The arguments that forward and backward share: their checks, and their part of the workspace.
#pragma once

#include "../../support.hpp"
#include "problem.hpp"
#include "sequence_table_kernel.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Use it in `if constexpr`, so that an assertion is the only error that the user reads.
template <class Arch, int HeadSize, int ValueSize, class Rules, class Output, class... Inputs>
constexpr bool require_attention() {
  constexpr bool is_runnable = is_supported<op::attention, Output, unscaled, Arch> && !std::is_const_v<Output> &&
                               (is_one_of<Inputs, Output> && ...);
  static_assert(is_runnable,
                "fusedops: attention's tensors must all have the dtype f16 or all bf16, and its outputs must not be "
                "const. It needs a matrix instruction, and so sm_80 or gfx90a and later; "
                "fusedops::is_supported<op, dtype, scaling mode, architecture> tells at compile time");
  constexpr bool have_sizes =
      HeadSize % 8 == 0 && ValueSize % 8 == 0 && smaller(HeadSize, ValueSize) > 0 && larger(HeadSize, ValueSize) <= 256;
  static_assert(!is_runnable || have_sizes, "fusedops: a head size or value size must be a multiple of 8 up to 256");
  using facts = rule_facts<Rules>;
  static_assert(!is_runnable || !have_sizes || facts::are_all_rules,
                "fusedops: a score rule must be a class that is not final, with a member function `keeps` or `change`");
  constexpr bool are_single = facts::biases <= 1 && facts::dropouts <= 1;
  static_assert(!is_runnable || !have_sizes || !facts::are_all_rules || are_single,
                "fusedops: attention takes at most one bias and one dropout");
  return is_runnable && have_sizes && facts::are_all_rules && are_single;
}

/// The queries or the keys. Only `declare` looks at a pointer.
struct attention_side {
  const char* tensor;
  const char* starts_name;
  const char* lengths_name;
  head_extents shape;
  sequence_layout layout;

  [[nodiscard]] bool is_packed() const { return layout.starts.size > 0; }
  [[nodiscard]] index_t sequences() const { return is_packed() ? layout.starts.size - 1 : shape.batch; }

  void check(call_checks& op) const {
    constexpr index_t most = most_attention_tokens;
    const auto fits = [](index_t extent) { return extent >= 0 && extent <= most; };
    op.require(fits(shape.batch) && fits(shape.tokens) && fits(shape.heads),
               "%s is %lld x %lld x %lld x %lld, and no extent may be negative or more than 2^29", tensor, shape.batch,
               shape.tokens, shape.heads, shape.size);
    if (!op.ok()) return;
    const index_t blocks = is_packed() ? shape.tokens / padded_row_granule + smaller(sequences() + 1, most)
                                       : ceil_div(shape.tokens, padded_row_granule);
    op.require(blocks < 2 * most / padded_row_granule, "%s has %lld elements, which is too many for %lld tokens",
               starts_name, layout.starts.size, shape.tokens);
    // Kernels then count their blocks in 31 bits.
    op.require(
        static_cast<double>(shape.batch * shape.heads) * static_cast<double>(larger<index_t>(blocks, 1)) <= 0x1p28,
        "%s is %lld x %lld x %lld x %lld, which is more than 2^28 tiles of 128 tokens of one head", tensor, shape.batch,
        shape.tokens, shape.heads, shape.size);
    op.require(!is_packed() || shape.batch == 1, "%s is given, so %s must have a batch of 1, not %lld", starts_name,
               tensor, shape.batch);
  }

  void declare(call_checks& op) const {
    op.require(is_packed() || !is_given(layout.starts), "%s has %lld elements, it needs one more than the sequences",
               starts_name, layout.starts.size);
    if (is_given(layout.lengths)) op.same_length(lengths_name, layout.lengths.size, tensor, sequences(), "sequences");
    op.reads_elements(starts_name, layout.starts);
    op.reads_elements(lengths_name, layout.lengths);
  }

  given_sequences claim(workspace_claims& claims) const {
    const bool has_table = is_packed() || layout.lengths.size > 0;
    return {layout.starts.data, layout.lengths.data, static_cast<int>(sequences()), static_cast<int>(shape.tokens),
            has_table ? claims.take<sequence_entry>(sequences() + 2) : nullptr};
  }

  [[nodiscard]] sequence_axis axis(const given_sequences& given) const {
    return {given.table, larger(given.count, is_packed() ? 1 : 0), given.tokens, is_packed()};
  }
};

template <class T, class Rules>
struct attention_arguments {
  heads_view<const T> q, k, v;
  Rules rules;
  attention_options options;

  struct plan {
    attention_inputs<T, Rules> in;
    sequence_table_kernel tables;

    [[nodiscard]] bool has_tables() const { return tables.queries.table != nullptr || tables.keys.table != nullptr; }
    [[nodiscard]] bool has_scores() const {
      return tables.queries.count > 0 && !is_empty(in.q.shape) && !is_empty(in.k.shape);
    }
  };

  [[nodiscard]] head_extents out_shape() const { return {q.shape.batch, q.shape.tokens, q.shape.heads, v.shape.size}; }

  /// All that `claim` relies on. True if it holds.
  bool check_shapes(call_checks& op, int head_size, int value_size) const {
    queries().check(op);
    keys().check(op);
    const auto check_size = [&](const char* name, index_t size, int most, const char* parameter) {
      op.require(size > 0 && size % 8 == 0 && size <= most,
                 "%s has heads of size %lld, which must be a multiple of 8 from 8 to the call's %s, %d", name, size,
                 parameter, most);
    };
    check_size("q", q.shape.size, head_size, "HeadSize");
    check_size("v", v.shape.size, value_size, "ValueSize");
    op.require(k.shape.size == q.shape.size, "k has heads of size %lld, q of size %lld", k.shape.size, q.shape.size);
    const head_extents like_k{k.shape.batch, k.shape.tokens, k.shape.heads, v.shape.size};
    op.same_heads("v", v.shape, like_k, "to match k");
    op.require(queries().sequences() == keys().sequences(), "q has %lld sequences, k has %lld", queries().sequences(),
               keys().sequences());
    op.require(k.shape.heads > 0 ? q.shape.heads % k.shape.heads == 0 : q.shape.heads == 0,
               "q has %lld heads, which is no multiple of the %lld heads of k", q.shape.heads, k.shape.heads);
    return op.ok();
  }

  void declare(call_checks& op) const {
    operand_access::uses(op, "q", q);
    operand_access::uses(op, "k", k);
    operand_access::uses(op, "v", v);
    queries().declare(op);
    keys().declare(op);
    op.check_window(options.window);
    op.require(scale() > 0 && scale() <= 1e38F, "scale is %g, it must be positive and at most 1e38", double{scale()});
    if (is_given(options.sinks)) op.same_length("sinks", options.sinks.size, "q", q.shape.heads, "heads");
    op.reads_elements("sinks", options.sinks);
    op.require(rule_facts<Rules>::biases == 0 || !(queries().is_packed() || keys().is_packed()),
               "a bias cannot be used with packed sequences, but starts are given");
    declare_rules(op, rules, {queries().sequences(), q.shape.heads, q.shape.tokens, k.shape.tokens});
  }

  template <class Float>
  void declare_query_values(call_checks& op, const char* name, matrix_view<Float> values) const {
    op.require(
        values.rows == q.shape.batch * q.shape.heads && values.cols == q.shape.tokens,
        "%s is %lld x %lld, it must be %lld x %lld: a row for each sample and head of q, a column for each token", name,
        values.rows, values.cols, q.shape.batch * q.shape.heads, q.shape.tokens);
    operand_access::indexes(op, name, values);
  }

  plan claim(workspace_claims& claims, bool are_others_aligned) const {
    const auto reach = [](index_t count) {
      constexpr index_t most = 2 * most_attention_tokens;
      return static_cast<int>(count < 0 ? most : smaller(count, most));
    };
    const sequence_table_kernel tables{queries().claim(claims), keys().claim(claims), nullptr, nullptr, 0};
    return {{with_used_strides(q), with_used_strides(k), with_used_strides(v), queries().axis(tables.queries),
             keys().axis(tables.keys), static_cast<int>(q.shape.heads),
             static_cast<int>(q.shape.heads / larger<index_t>(k.shape.heads, 1)), reach(options.window.left),
             reach(options.window.right), options.window.aligned == diagonal::top_left,
             are_others_aligned && is_aligned(q) && is_aligned(k) && is_aligned(v), scale(), options.sinks.data, rules},
            tables};
  }

 private:
  [[nodiscard]] attention_side queries() const {
    return {"q", "queries.starts", "queries.lengths", q.shape, options.queries};
  }
  [[nodiscard]] attention_side keys() const { return {"k", "keys.starts", "keys.lengths", k.shape, options.keys}; }
  [[nodiscard]] float scale() const {
    return options.scale.value_or(static_cast<float>(1 / std::sqrt(static_cast<double>(q.shape.size))));
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
