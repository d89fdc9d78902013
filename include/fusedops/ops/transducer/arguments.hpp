// The layout and options of the transducer's joint and loss.
#pragma once

#include "../../core/either_width.hpp"
#include "../dropout/options.hpp"
#include "../loss/options.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// A length for each sample, on the device: a vector of int32 or int64.
class length_vector {
 public:
  length_vector() = default;
  template <class Index>
  length_vector(vector_view<Index> lengths) {
    using type = std::remove_const_t<Index>;
    static_assert(detail::is_one_of<type, int, long, long long>,
                  "fusedops: lengths must be std::int32_t or std::int64_t");
    if constexpr (std::is_same_v<type, int>) {
      views_.narrow = lengths;
    } else {
      views_.wide = {reinterpret_cast<const std::int64_t*>(lengths.data), lengths.size};
    }
  }

 private:
  friend struct detail::widths;
  detail::either_width<vector_view> views_;
};

/// A sample of T frames and U labels has T x (U + 1) nodes. Each is a row of the joint's output and of the logits.
///
///   padded  node (b, t, u) is row (b * max_frames + t) * (max_labels + 1) + u
///   packed  it is row t * (U + 1) + u after the nodes of the earlier samples
///
/// All other rows are padding. A length outside [0, its maximum], or a sample that ends beyond the packed rows, sets
/// `fault::sequence_out_of_range` and makes that sample's results NaN.
struct transducer_layout {
  length_vector frame_lengths;  ///< [batch]: T
  length_vector label_lengths;  ///< [batch]: U
  index_t max_frames = 0;
  index_t max_labels = 0;
  bool packed = false;
};

struct transducer_joint_options {
  bool relu = false;
  dropout_options dropout = {0};  ///< after the ReLU, with the mask that `dropout` would give the output
};

struct transducer_loss_options {
  index_t blank = -1;  ///< a negative one counts from the end
  float clamp = -1;    ///< if positive, bounds the gradient of each sample's own loss, before any factor
  FUSEDOPS_NAMESPACE::reduction reduction = FUSEDOPS_NAMESPACE::reduction::mean;  ///< a mean divides by the batch
  bool fused_log_softmax = true;  ///< false if the logits are log-probabilities already
  vector_view<float> saved = {};  ///< [4 * rows]; forward writes it if given, for `transducer_loss_backward`
  scalar grad_scale = 1;          ///< multiplies the gradient but not the loss, as a loss scale does
};

FUSEDOPS_END_NAMESPACE
