// The architectures that tests run under. Each costs a GPU build a full set of kernels, so it has few.
#pragma once

#include <fusedops/arch/context.hpp>

#include "device_memory.hpp"

namespace fusedops_test {

template <class... Archs>
struct targets {};

#if defined(FUSEDOPS_HOST)
template <class... Targets>
using emulated = targets<fo::arch::host<Targets>...>;
using usual_targets = emulated<fo::arch::sm80, fo::arch::gfx90a>;
#if defined(FUSEDOPS_TEST_FEWER_KERNELS)
using all_targets = usual_targets;
#else
using all_targets =
    emulated<fo::arch::sm80, fo::arch::gfx90a, fo::arch::sm75, fo::arch::sm89, fo::arch::gfx950, fo::arch::gfx1100>;
#endif
#elif defined(__HIP__)
using usual_targets = targets<fo::arch::native>;
using all_targets = usual_targets;
#else
using usual_targets = targets<fo::arch::native>;
// Under sm80 a newer GPU takes the paths without clusters.
using all_targets = targets<fo::arch::native, fo::arch::sm80>;
#endif

// For suites that spread their instantiations over the two wave sizes. A GPU has one, and takes them all.
#if defined(FUSEDOPS_HOST)
using target_32 = fo::arch::host<fo::arch::sm80>;
using target_64 = fo::arch::host<fo::arch::gfx90a>;
#else
using target_32 = fo::arch::native;
using target_64 = fo::arch::native;
#endif
using lanes_32 = targets<target_32>;
using lanes_64 = targets<target_64>;

/// A coin that is tossed by the spelling of a type.
template <class Form>
constexpr bool is_odd_form() {
  int sum = 0;
  for (const char letter : __PRETTY_FUNCTION__) sum += letter;
  return sum % 2 == 1;
}

#if defined(FUSEDOPS_TEST_FEWER_KERNELS)
template <class Form>
using usual_targets_of = targets<std::conditional_t<is_odd_form<Form>(), target_32, target_64>>;
#else
template <class Form>
using usual_targets_of = usual_targets;
#endif

template <class Arch>
bool device_runs() {
#if defined(FUSEDOPS_HOST) || defined(__HIP__)
  return true;
#else
  int major = 0;
  require_success(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  return std::is_same_v<Arch, fo::arch::native> || major >= Arch::generation / 10;
#endif
}

/// Calls `run(ctx)` with a context for each target.
template <class Run, class... Archs>
void for_each_context(targets<Archs...> /*list*/, Run run) {
  const auto run_named = [&](auto ctx) {
    INFO("target ", std::string(decltype(ctx)::arch_type::name));
    run(ctx);
  };
  (run_named(fo::basic_context<Archs>()), ...);
}

}  // namespace fusedops_test
