// A ring of stages in shared memory between one loading warp and the warps that multiply, on Hopper. In a cluster of
// two the blocks load into each other's stages, so a stage is free only when both have let it go.
#pragma once

#include "../../arch/backend.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
#include "../../arch/cuda/hopper_intrinsics.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Each warp walks the ring with a copy of its own.
class stage_ring {
 public:
  static constexpr int bytes_per_stage = 16;

  FUSEDOPS_DEVICE stage_ring(int place, int stages, int cluster_blocks = 1, int rank = 0)
      : place_(place), stages_(stages), cluster_blocks_(cluster_blocks), rank_(rank) {}

  /// By one thread. `reading_warps` counts those of one block.
  FUSEDOPS_DEVICE void initialize(int loading_threads, int reading_warps) const {
    initialize_for_threads(loading_threads, reading_warps * (32 + cluster_blocks_ - 1));
  }

  /// For readers that call `release_if`.
  FUSEDOPS_DEVICE void initialize_for_threads(int loading_threads, int releasing_threads) const {
    FUSEDOPS_NO_UNROLL
    for (int stage = 0; stage < stages_; ++stage) {
      filled(stage).initialize(loading_threads);
      freed(stage).initialize(releasing_threads);
    }
  }

  FUSEDOPS_DEVICE int stage() const { return stage_; }
  FUSEDOPS_DEVICE phase_barrier filled() const { return filled(stage_); }

  FUSEDOPS_DEVICE void await_free() const { freed(stage_).wait(lap_ ^ 1); }
  FUSEDOPS_DEVICE void await_filled() const { filled(stage_).wait(lap_); }

  /// The whole warp calls it. Each lane answers for its own reads, and one for the warp's products.
  FUSEDOPS_DEVICE void release(int stage) const {
    freed(stage).arrive();
    freed(stage).arrive_in_block(cluster_blocks_ - 1 - rank_,
                                 (device::thread_index() & 31) == 0 && cluster_blocks_ > 1);
  }

  /// For one thread, in a ring without a cluster.
  FUSEDOPS_DEVICE void release_if(bool condition, int stage) const { freed(stage).arrive_if(condition); }

  FUSEDOPS_DEVICE void release_and_advance() {
    release(stage_);
    advance();
  }

  FUSEDOPS_DEVICE void advance() {
    const bool wraps = ++stage_ == stages_;
    stage_ = wraps ? 0 : stage_;
    lap_ ^= wraps ? 1 : 0;
  }

 private:
  FUSEDOPS_DEVICE phase_barrier filled(int stage) const { return {place_ + stage * bytes_per_stage}; }
  /// One for both blocks. Then neither can be a lap ahead of the other's loader, even where it needs none of its loads.
  FUSEDOPS_DEVICE phase_barrier freed(int stage) const { return {place_ + stage * bytes_per_stage + 8}; }

  int place_;
  int stages_;
  int cluster_blocks_;
  int rank_;
  int stage_ = 0;
  int lap_ = 0;  ///< modulo 2
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
