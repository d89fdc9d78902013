// A stack that can be paused and resumed: one GPU thread on the host back end.
#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>
#include <cstdlib>

#include "../../core/config.hpp"

#if defined(__SANITIZE_ADDRESS__)
#define FUSEDOPS_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define FUSEDOPS_ASAN 1
#endif
#endif

#if defined(FUSEDOPS_ASAN)
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#endif

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Built on Boost.Context's bare switch rather than its `fiber`, which unwinds by exception and gives
/// AddressSanitizer its annotations only with the far slower ucontext.
class fiber {
 public:
  using function = void (*)();

  fiber() = default;
  fiber(const fiber&) = delete;
  fiber& operator=(const fiber&) = delete;
  ~fiber() { std::free(stack_); }

  /// Abandons whatever was running; the next `resume` enters `body`, which never returns. False without memory.
  bool restart(function body) {
    if (stack_ == nullptr) stack_ = static_cast<char*>(std::malloc(stack_bytes));
    if (stack_ == nullptr) return false;
#if defined(FUSEDOPS_ASAN)
    __asan_unpoison_memory_region(stack_, stack_bytes);
#endif
    body_ = body;
    own_ = boost::context::detail::make_fcontext(stack_ + stack_bytes, stack_bytes, &enter);
    return true;
  }

  void resume() {
    void* saved = nullptr;
    leave_stack(&saved, stack_, stack_bytes);
    own_ = boost::context::detail::jump_fcontext(own_, this).fctx;
    arrive_on_stack(saved, nullptr, nullptr);
  }

  /// Called on the fiber: returns from `resume`.
  void pause() {
    void* saved = nullptr;
    leave_stack(&saved, caller_stack_, caller_stack_bytes_);
    caller_ = boost::context::detail::jump_fcontext(caller_, nullptr).fctx;
    arrive_on_stack(saved, &caller_stack_, &caller_stack_bytes_);
  }

 private:
  // Not a power of two, or the tops of all stacks would compete for the same cache sets.
  static constexpr std::size_t stack_bytes = 256 * 1024 + 1088;

  static void enter(boost::context::detail::transfer_t from) {
    auto* self = static_cast<fiber*>(from.data);
    self->caller_ = from.fctx;
    arrive_on_stack(nullptr, &self->caller_stack_, &self->caller_stack_bytes_);
    self->body_();
  }

  static void leave_stack([[maybe_unused]] void** saved, [[maybe_unused]] const void* next,
                          [[maybe_unused]] std::size_t next_bytes) {
#if defined(FUSEDOPS_ASAN)
    __sanitizer_start_switch_fiber(saved, next, next_bytes);
#endif
  }

  static void arrive_on_stack([[maybe_unused]] void* saved, [[maybe_unused]] const void** previous,
                              [[maybe_unused]] std::size_t* previous_bytes) {
#if defined(FUSEDOPS_ASAN)
    __sanitizer_finish_switch_fiber(saved, previous, previous_bytes);
#endif
  }

  char* stack_ = nullptr;
  function body_ = nullptr;
  boost::context::detail::fcontext_t own_ = nullptr;
  boost::context::detail::fcontext_t caller_ = nullptr;
  const void* caller_stack_ = nullptr;
  std::size_t caller_stack_bytes_ = 0;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
