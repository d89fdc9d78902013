// Runs a grid on the calling CPU thread: block after block, a fiber per GPU thread.
//
// Each wave runs as far as it can before the next one starts, and the order of waves alternates between blocks. That
// is the least friendly schedule a GPU is allowed, so a missing barrier gives a wrong result here every time.
#pragma once

#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "../device_facts.hpp"
#include "fiber.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

class emulator {
 public:
  using kernel_function = void (*)(const void* kernel, index_t block);
  static constexpr int max_shuffle_bytes = 64;

  enum class stop : std::uint8_t { finished, wave_sync, block_sync };

  struct pending_copy {
    void* to;
    const void* from;
    std::size_t bytes;
    index_t group;
  };

  struct gpu_thread {
    fiber stack;
    int index = 0;
    stop reason = stop::finished;
    int site = 0;  ///< the source line of the barrier or shuffle that it waits at
    // Two mailboxes, because a lane may reach its next shuffle before its neighbours have read this one.
    unsigned shuffles = 0;
    unsigned char mailbox[2][max_shuffle_bytes] = {};
    std::vector<pending_copy> copies;
    index_t committed_groups = 0;
  };

  /// The calling CPU thread's own emulator.
  static emulator& instance() {
    static thread_local emulator own;
    return own;
  }

  /// The emulator that runs the calling kernel. Cheaper than `instance`: it needs no initialization guard.
  static emulator*& active() {
    static thread_local emulator* running = nullptr;
    return running;
  }

  /// Returns the rule that the kernel broke, or null.
  const char* run(const device_facts& facts, const launch_shape& shape, index_t first_block, kernel_function function,
                  const void* kernel) {
    if (active() != nullptr) return "a kernel cannot launch another kernel";
    // Exactly the requested size and new for each launch, so that AddressSanitizer sees its end too.
    const auto shared_bytes = static_cast<std::size_t>(shape.shared_bytes);
    const std::unique_ptr<char, void (*)(void*)> memory(
        static_cast<char*>(std::malloc(larger<std::size_t>(shared_bytes, 1))), &std::free);
    if (memory == nullptr || !prepare_threads(shape.threads)) return "out of host memory";
    facts_ = facts;
    shape_ = shape;
    function_ = function;
    kernel_ = kernel;
    shared_ = memory.get();
    problem_ = nullptr;
    active() = this;
    for (block_ = first_block; block_ < first_block + shape.blocks && problem_ == nullptr; ++block_) {
      std::memset(shared_, 0xFF, shared_bytes);  // NaN in every floating-point format
      run_block();
    }
    active() = nullptr;
    if (problem_ != nullptr) ready_threads_ = 0;  // their fibers stopped in the middle of the kernel
    return problem_;
  }

  // The rest is called from kernels.

  [[nodiscard]] const device_facts& facts() const { return facts_; }
  [[nodiscard]] int block_threads() const { return shape_.threads; }
  gpu_thread& thread() { return *current_; }

  void wait(stop reason, int site) {
    current_->reason = reason;
    current_->site = site;
    current_->stack.pause();
  }

  /// Ends the launch unless the condition holds. The calling fiber is then never resumed.
  void require(bool condition, const char* rule) {
    if (condition) return;
    problem_ = rule;
    wait(stop::finished, 0);
  }

  void* shared(index_t offset, index_t bytes, index_t alignment) {
    require(offset >= 0 && bytes >= 0 && offset + bytes <= shape_.shared_bytes, "shared memory access out of bounds");
    require(offset % alignment == 0, "misaligned shared memory access");
    return shared_ + offset;
  }

  void shuffle(void* value, std::size_t bytes, int source, int site) {
    const unsigned box = current_->shuffles++ % 2;
    const int lane_mask = facts_.wave_size - 1;
    const int other = (current_->index & ~lane_mask) | (source & lane_mask);
    require(other < shape_.threads, "shuffle from a lane beyond the end of the block");
    std::memcpy(current_->mailbox[box], value, bytes);
    wait(stop::wave_sync, site);
    std::memcpy(value, threads_[other].mailbox[box], bytes);
  }

  /// Waits for the whole wave. Its first lane, which goes on before any other, then gets what each lane brought.
  template <class T>
  T* const* meet_wave(T& own, int site) {
    static thread_local T* brought[max_wave_size];
    const int lane = current_->index & (facts_.wave_size - 1);
    require(current_->index - lane + facts_.wave_size <= shape_.threads, "a matrix instruction needs a whole wave");
    brought[lane] = &own;
    wait(stop::wave_sync, site);
    return lane == 0 ? brought : nullptr;
  }

 private:
  static constexpr int max_wave_size = 64;

  static void thread_main() {
    for (;;) {
      emulator& self = *active();
      self.function_(self.kernel_, self.block_);
      self.wait(stop::finished, 0);
    }
  }

  bool prepare_threads(int count) {
    if (threads_ == nullptr) threads_.reset(new (std::nothrow) gpu_thread[max_block_threads]);
    if (threads_ == nullptr) return false;
    for (; ready_threads_ < count; ++ready_threads_) {
      threads_[ready_threads_].index = ready_threads_;
      if (!threads_[ready_threads_].stack.restart(&thread_main)) return false;
    }
    return true;
  }

  void run_block() {
    for (int i = 0; i < shape_.threads; ++i) {
      threads_[i].shuffles = 0;
      threads_[i].copies.clear();
    }
    const int waves = ceil_div(shape_.threads, facts_.wave_size);
    do {
      for (int i = 0; i < waves && problem_ == nullptr; ++i) run_wave(block_ % 2 == 0 ? i : waves - 1 - i);
      if (problem_ == nullptr && !stopped_together(0, shape_.threads)) {
        problem_ = "divergent barrier: the threads of a block did not all reach the same sync_block";
      }
    } while (problem_ == nullptr && threads_[0].reason == stop::block_sync);
  }

  /// Runs one wave until it finishes or reaches a block barrier.
  void run_wave(int wave) {
    const int first = wave * facts_.wave_size;
    const int last = smaller(first + facts_.wave_size, shape_.threads);
    for (bool at_wave_sync = true; at_wave_sync;) {
      at_wave_sync = false;
      for (int i = first; i < last; ++i) {
        current_ = &threads_[i];
        current_->stack.resume();
        if (problem_ != nullptr) return;
        at_wave_sync = at_wave_sync || current_->reason == stop::wave_sync;
      }
      if (at_wave_sync && !stopped_together(first, last)) {
        problem_ = "divergent wave: its lanes did not all reach the same shuffle or sync_wave";
        return;
      }
    }
  }

  [[nodiscard]] bool stopped_together(int first, int last) const {
    for (int i = first + 1; i < last; ++i) {
      if (threads_[i].reason != threads_[first].reason || threads_[i].site != threads_[first].site) return false;
    }
    return true;
  }

  std::unique_ptr<gpu_thread[]> threads_;
  int ready_threads_ = 0;
  gpu_thread* current_ = nullptr;
  device_facts facts_;
  launch_shape shape_;
  kernel_function function_ = nullptr;
  const void* kernel_ = nullptr;
  char* shared_ = nullptr;
  index_t block_ = 0;
  const char* problem_ = nullptr;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
