// Declares the tensors of a merge, in which any output may be exactly any input of its kind.
#pragma once

#include "../../../device/head_packs.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// An output and its log-sum-exp, or their gradients.
template <class T, class Lse>
struct merge_operand {
  const char* name;
  heads_view<T> out;
  const char* lse_name;
  matrix_view<Lse> lse;
};

template <class T>
using merge_input = merge_operand<const T, const float>;
template <class T>
using merge_output = merge_operand<T, float>;

class merge_operands {
 public:
  /// `shape` is that of out_a.
  merge_operands(call_checks& op, const head_extents& shape) : op_(op), shape_(shape) {}

  template <class T>
  void writes(const merge_output<T>& output) const {
    declare_heads(output);
    declare_lse(output, /*is_declared=*/false);
  }

  /// Outputs come first, and are all passed again here.
  template <class T, class... Out>
  void reads(const merge_input<T>& input, bool has_lse, const merge_output<Out>&... outputs) const {
    (is_in_place(op_, outputs.name, outputs.out, input.name, input.out), ...);
    declare_heads(input);
    if (has_lse) declare_lse(input, (is_same_matrix(input.lse, outputs.lse) || ...));
  }

 private:
  template <class Operand>
  void declare_heads(const Operand& operand) const {
    op_.same_heads(operand.name, operand.out.shape, shape_, "like out_a");
    operand_access::uses(op_, operand.name, operand.out, /*in_step=*/true);
  }

  template <class Operand>
  void declare_lse(const Operand& operand, bool is_declared) const {
    if (!op_.ok()) return;
    op_.require(operand.lse.rows == shape_.batch * shape_.heads && operand.lse.cols == shape_.tokens,
                "%s is %lld x %lld, but out_a has %lld samples of %lld heads, and %lld tokens", operand.lse_name,
                operand.lse.rows, operand.lse.cols, shape_.batch, shape_.heads, shape_.tokens);
    if (!is_declared) operand_access::indexes(op_, operand.lse_name, operand.lse);
  }

  static bool is_same_matrix(matrix_view<const float> a, matrix_view<const float> b) {
    return a.data == b.data && (a.stride == b.stride || a.rows == 1);
  }

  call_checks& op_;
  head_extents shape_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
