// The largest of the ranks' amaxes, so that the shards of a tensor get one scale.
#pragma once

#include "detail/rank_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Transports compare signed integers, among which a NaN that has its sign bit set would lose. A thread has a value.
struct clear_signs_kernel {
  static constexpr int max_threads = 256;
  vector_view<float> values;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = block * max_threads + device::thread_index();
    if (index < values.size) values.data[index] = float_of(bits_in(values.data[index]) & magnitude_mask);
  }
};

}  // namespace detail

/// Replaces each of `amaxes` with its largest magnitude over the ranks. NaN beats infinity, which beats all numbers.
///
/// amaxes  the same number of floats on every rank, such as row 0 of delayed scaling's history
///
/// Fails, and writes nothing, on a null or foreign pointer.
template <class Arch, class Communicator>
FUSEDOPS_HIDDEN status reduce_amax(const basic_context<Arch>& ctx, const Communicator& ranks,
                                   vector_view<float> amaxes) {
  using kernel = detail::clear_signs_kernel;
  detail::rank_call op(ctx, ranks, "reduce_amax", 1);
  op.writes_elements("amaxes", amaxes);
  if (!op.ready()) return op.result();
  op.launch({detail::ceil_div(amaxes.size, kernel::max_threads), kernel::max_threads}, kernel{amaxes});
  // Magnitudes are in the order of their bits, and a maximum of floats may drop NaN.
  op.all_reduce(vector(reinterpret_cast<std::int32_t*>(amaxes.data), amaxes.size), reduce_op::max);
  return op.result();
}

FUSEDOPS_END_NAMESPACE
