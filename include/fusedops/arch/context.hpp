// Where and how ops run.
#pragma once

#include "../core/status.hpp"
#include "../core/views.hpp"
#include "backend.hpp"
#include "traits.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {

template <class Arch>
device_facts query_facts(int device) {
  device_facts facts = query_device<Arch>(device);
  if constexpr (!is_target_set<Arch>) {
    facts.block_shared_bytes = smaller(facts.block_shared_bytes, Arch::shared_bytes);
    facts.cluster_blocks = smaller(facts.cluster_blocks, Arch::cluster_blocks);
    facts.async_copy = facts.async_copy && Arch::async_copy;
  }
  return facts;
}

/// Frameworks make a context per call, so the answers are kept: per CPU thread, which needs no lock.
template <class Arch>
device_facts current_device_facts() {
  constexpr int cached_devices = 16;
  static thread_local device_facts cache[cached_devices];
  const int device = larger(current_device(), 0);
  device_facts& facts = cache[device % cached_devices];
  if (facts.generation == 0 || facts.device != device || facts.problem != nullptr) facts = query_facts<Arch>(device);
  return facts;
}

struct context_access;

}  // namespace detail

/// A stream on the device that was current when the context was made, with the memory that ops may borrow.
/// It is a cheap value that owns nothing. Calls that share a workspace must be ordered, as they are on one stream.
template <class Arch>
class basic_context {
  static_assert(detail::backend_runs<Arch>,
                "fusedops: this architecture belongs to another back end. Use arch::sm* with CUDA, arch::gfx* with "
                "HIP, and arch::host<...> with FUSEDOPS_HOST");

 public:
  using arch_type = Arch;

  FUSEDOPS_HIDDEN basic_context() : basic_context(stream_t{}) {}
  FUSEDOPS_HIDDEN explicit basic_context(stream_t stream)
      : stream_(stream), facts_(detail::current_device_facts<Arch>()) {}

  [[nodiscard]] stream_t stream() const { return stream_; }
  [[nodiscard]] int device() const { return facts_.device; }
  [[nodiscard]] int wave_size() const { return facts_.wave_size; }

  /// How many multiprocessors' worth of blocks a kernel that stays resident starts.
  [[nodiscard]] int multiprocessors() const {
    return cap_ > 0 ? detail::smaller(cap_, facts_.multiprocessors) : facts_.multiprocessors;
  }

  /// Leaves room for communication kernels. Zero lifts the cap.
  void set_multiprocessor_cap(int cap) { cap_ = cap; }

  /// Device memory for scratch, at any alignment and with any contents. `<op>_workspace_bytes` says how much.
  void set_workspace(void* memory, std::size_t bytes) {
    workspace_ = memory;
    workspace_bytes_ = bytes;
  }
  [[nodiscard]] void* workspace() const { return workspace_; }
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }

  /// A word in device memory in which kernels set `fault` bits. The caller zeroes it.
  void set_fault_word(std::uint32_t* word) { fault_word_ = word; }
  [[nodiscard]] std::uint32_t* fault_word() const { return fault_word_; }

 private:
  friend struct detail::context_access;

  stream_t stream_;
  detail::device_facts facts_;
  int cap_ = 0;
  void* workspace_ = nullptr;
  std::size_t workspace_bytes_ = 0;
  std::uint32_t* fault_word_ = nullptr;
};

/// The context for the targets that this file is compiled for.
using context = basic_context<arch::native>;

namespace FUSEDOPS_DETAIL {

struct context_access {
  template <class Arch>
  static const device_facts& facts(const basic_context<Arch>& ctx) {
    return ctx.facts_;
  }
};

template <class Arch>
const device_facts& facts_of(const basic_context<Arch>& ctx) {
  return context_access::facts(ctx);
}

inline status check_device(const char* op, const device_facts& facts, const char* target) {
  if (facts.problem != nullptr) {
    return status::error(status_code::unsupported_device, op, "cannot run %s code on device %d (generation %d.%d): %s",
                         target, facts.device, facts.generation / 10, facts.generation % 10, facts.problem);
  }
  const int current = current_device();
  if (current != facts.device) {
    return status::error(status_code::wrong_device, op, "the context is for device %d, but device %d is current",
                         facts.device, current);
  }
  return {};
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
