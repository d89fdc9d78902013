// Zeroes a result that later kernels only raise.
#pragma once

#include "../arch/call.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
struct clear_kernel {
  static constexpr int max_threads = 256;
  vector_view<T> values;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = block * max_threads + device::thread_index();
    if (index < values.size) values.data[index] = 0;
  }
};

template <class T, class Arch>
void launch_clear(call<Arch>& op, vector_view<T> values) {
  using kernel = clear_kernel<T>;
  op.launch({ceil_div(values.size, kernel::max_threads), kernel::max_threads}, kernel{values});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
