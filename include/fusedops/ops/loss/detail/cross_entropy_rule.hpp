// The options of cross entropy as the kernels use them, and the gradient of one pack, which all of its kernels share.
#pragma once

#include "../../../core/status.hpp"
#include "../../../device/math.hpp"
#include "../../../device/pack.hpp"
#include "../options.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What turns one row's logits into their gradient: exp(z - shift) * per_exp - per_class - [j = label] * at_label.
struct gradient_terms {
  index_t label;
  bool is_ignored;
  float shift, per_exp, per_class, at_label;
};

struct cross_entropy_rule {
  index_t classes;
  index_t ignore_index;
  float smoothing, z_loss, cap, inverse_cap, per_class;
  std::uint32_t* fault_word;

  FUSEDOPS_HOST_DEVICE cross_entropy_rule(const cross_entropy_options& options, index_t cols, std::uint32_t* faults)
      : classes(options.num_classes > 0 ? options.num_classes : cols),
        ignore_index(options.ignore_index),
        smoothing(options.label_smoothing),
        z_loss(options.z_loss),
        cap(options.soft_cap),
        inverse_cap(cap > 0 ? 1 / cap : 0),
        per_class(classes > 0 ? 1 / static_cast<float>(classes) : 0),
        fault_word(faults) {}

  FUSEDOPS_DEVICE bool is_bad(index_t label) const { return label != ignore_index && (label < 0 || label >= classes); }

  FUSEDOPS_DEVICE void report_if_bad(index_t label) const {
    if (is_bad(label) && fault_word != nullptr) atomic_or(fault_word, fault::label_out_of_range);
  }

  template <int Size>
  FUSEDOPS_DEVICE void apply_cap(floats<Size>& z) const {
    if (cap == 0) return;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) z[i] = cap * fast_tanh(z[i] * inverse_cap);
  }

  /// `probability` is that of a logit equal to `shift`. A bad label makes the row's gradient NaN.
  FUSEDOPS_DEVICE gradient_terms terms_for(index_t label, float upstream, float logsumexp, float shift,
                                           float probability) const {
    const float scale = is_bad(label) ? not_a_number() : upstream;
    const float z_factor = z_loss > 0 ? multiply_add(2 * z_loss, logsumexp, 1) : 1;
    return {label,
            label == ignore_index,
            shift,
            scale * z_factor * probability,
            scale * smoothing * per_class,
            scale * (1 - smoothing)};
  }

  /// `is_rare` may be false only for a pack without label or padding, in a row with no cap that is not ignored.
  template <int Size>
  FUSEDOPS_DEVICE floats<Size> gradient(const gradient_terms& row, bool is_rare, index_t col, floats<Size> z) const {
    if (is_rare) apply_cap(z);
    floats<Size> result;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) result[i] = multiply_add(fast_exp(z[i] - row.shift), row.per_exp, -row.per_class);
    if (!is_rare) return result;

    if (col == (row.label & -index_t{Size})) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) result[i] -= i == (row.label & (Size - 1)) ? row.at_label : 0;
    }
    if (cap > 0) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) result[i] *= multiply_add(-z[i] * inverse_cap, z[i] * inverse_cap, 1);
    }
    // Selected, not multiplied by zero: padding and ignored rows may hold NaN.
    if (row.is_ignored || col + Size > classes) fill_from(result, row.is_ignored ? 0 : classes_from<Size>(col), 0);
    return result;
  }

  template <int Size>
  FUSEDOPS_DEVICE int classes_from(index_t col) const {
    return static_cast<int>(clamped<index_t>(classes - col, 0, Size));
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
