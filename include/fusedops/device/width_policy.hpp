// How much an op knows about the row width when it is compiled.
#pragma once

#include "../arch/call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// The default: compiles a few kernels, and picks one for each call.
struct any_width {
  static constexpr index_t cols = 0;
};

/// Compiles only the kernel for rows of `Cols` elements. When that is a multiple of the pack size, every pointer and
/// row stride must be aligned to 16 bytes. Other calls are refused.
template <index_t Cols>
struct fixed_width {
  static_assert(Cols > 0, "fusedops: fixed_width needs a positive width");
  static constexpr index_t cols = Cols;
};

namespace FUSEDOPS_DETAIL {

/// Whether the call can run on whole, aligned packs. Fails it if the policy did not compile the kernel that it needs.
template <class Width>
bool choose_aligned(call_checks& call, index_t cols, int pack_size) {
  const bool whole_packs = cols % pack_size == 0;
  if constexpr (Width::cols != 0) {
    call.require(cols == Width::cols, "the rows have %lld columns, the policy is fixed_width<%lld>", cols, Width::cols);
    call.require(!whole_packs || call.misaligned() == nullptr,
                 "fixed_width needs the address and row stride of %s aligned to 16 bytes", call.misaligned());
  }
  return whole_packs && call.misaligned() == nullptr;
}

/// Calls `run` with `kind` as a compile-time constant from [0, Count). Under a fixed width, only `Fixed` is compiled.
template <class Width, int Fixed, int Count, class Run>
void with_kernel_kind(int kind, Run run) {
  if constexpr (Width::cols != 0) {
    run(std::integral_constant<int, Fixed>{});
  } else if constexpr (Count > 0) {
    if (kind == Count - 1) {
      run(std::integral_constant<int, Count - 1>{});
    } else {
      with_kernel_kind<Width, Fixed, Count - 1>(kind, run);
    }
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
