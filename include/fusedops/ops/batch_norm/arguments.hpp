// Batch norm's options, the argument types that fuse a residual into it, and the sizes of what ranks exchange.
#pragma once

#include "../../core/planes.hpp"

FUSEDOPS_BEGIN_NAMESPACE

struct batch_norm_options {
  bool training = true;  ///< normalize by the batch's statistics, and not by the running ones
  bool relu = false;     ///< on the result, after any residual
  float eps = 1e-5F;
  scalar momentum = 0.1;                 ///< the weight of the batch in the running statistics
  vector_view<float> running_mean = {};  ///< [channels]; training updates it if given, and evaluation needs it
  vector_view<float> running_var = {};   ///< [channels]; likewise
  vector_view<float> mean = {};          ///< [channels]; written if given, for backward
  vector_view<float> rstd = {};          ///< [channels]; likewise
};

struct batch_norm_backward_options {
  bool training = true;     ///< as in the forward call
  bool relu = false;        ///< as in the forward call; `through_relu` implies it
  bool accumulate = false;  ///< add to the weight and bias gradients instead of overwriting them
};

// Not hidden: public functions return these.
namespace detail {

/// A count travels as this many floats, so that it is exact, and stays so when ranks add their buffers.
inline constexpr int count_digits = 4;

template <class Y, class Residual>
struct output_plus_residual {
  Y y;
  Residual residual;
};

template <class DY, class Y, class DResidual>
struct gradient_through_relu {
  DY dy;
  Y y;
  DResidual dresidual;
};

}  // namespace detail

/// The floats that `batch_norm_statistics` writes.
constexpr index_t batch_norm_statistics_size(index_t channels) { return 3 * channels + detail::count_digits; }

/// The floats that `batch_norm_backward_sums` writes.
constexpr index_t batch_norm_backward_sums_size(index_t channels) { return 2 * channels + detail::count_digits; }

/// As batch norm's `y`: adds `residual` after the bias, and before the ReLU. `y` may be exactly `residual`.
template <class Y, class Residual>
detail::output_plus_residual<Y, Residual> plus_residual(const Y& y, const Residual& residual) {
  return {y, residual};
}

/// As batch norm backward's `dy`, after `plus_residual` with a ReLU: takes the ReLU's gate from forward's output `y`,
/// and writes the gated gradient to `dresidual`. That has the dtype of `dy`, and may be exactly `dy` or `y`.
template <class DY, class Y, class DResidual>
detail::gradient_through_relu<DY, Y, DResidual> through_relu(const DY& dy, const Y& y, const DResidual& dresidual) {
  return {dy, y, dresidual};
}

FUSEDOPS_END_NAMESPACE
