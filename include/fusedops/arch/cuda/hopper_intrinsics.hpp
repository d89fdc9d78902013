// What a warp-specialized kernel needs on Hopper: barriers in shared memory, the copy engine, and register budgets.
// Shared memory is named by places. Call these only where `has_warpgroups` holds.
#pragma once

#include "tensor_map.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// For the target of this compiler pass. The host pass says yes, and `has_code` asks the device.
#if !defined(__CUDA_ARCH__) || defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool has_warpgroups = true;
#else
inline constexpr bool has_warpgroups = false;
#endif

inline constexpr int warpgroup_threads = 128;
inline constexpr int box_alignment = 1024;

/// The whole warpgroup gives registers to the block's pool, or waits for some from it.
template <int Registers>
FUSEDOPS_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
FUSEDOPS_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

/// A barrier among some of the block's warps. Number 0 is that of `sync_block`.
template <int Threads>
FUSEDOPS_DEVICE void sync_some(int number) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(Threads) : "memory");
}

/// Counts towards that barrier, and goes on.
template <int Threads>
FUSEDOPS_DEVICE void signal_some(int number) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "n"(Threads) : "memory");
}

/// Where boxes can begin. Without static shared memory that is the very start of the launch's.
FUSEDOPS_DEVICE int first_box_place() { return (shared_place(0) + box_alignment - 1) & -box_alignment; }

/// The whole warp must call it.
FUSEDOPS_DEVICE bool holds_in_any_lane(bool condition) { return __any_sync(0xFFFFFFFFU, condition ? 1 : 0) != 0; }

/// A value that all lanes have. The compiler then knows so, and can keep it out of their registers.
FUSEDOPS_DEVICE int uniform(int value) { return device::shuffle(value, 0); }

/// True in one lane. The whole warp must call it.
FUSEDOPS_DEVICE bool is_elected() {
  int elected = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

/// The same place in another block of the cluster.
FUSEDOPS_DEVICE int place_in_block(int place, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(place) : "r"(rank));
  return place;
}

/// Eight bytes of shared memory. A phase ends when its arrivals, and the bytes that they announced, have all come.
struct phase_barrier {
  int place;

  /// A cluster barrier must follow before any use.
  FUSEDOPS_DEVICE void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(place), "r"(arrivals) : "memory");
  }

  FUSEDOPS_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(place) : "memory");
  }

  FUSEDOPS_DEVICE void arrive_if(bool condition) const {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(place),
                 "r"(condition ? 1 : 0)
                 : "memory");
  }

  FUSEDOPS_DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(place), "r"(bytes) : "memory");
  }

  /// The condition is a predicate of the instruction. A branch would cost the FP8 main loop a fifth of its speed.
  FUSEDOPS_DEVICE void arrive_in_block(int rank, bool condition = true) const {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%0];}" ::"r"(
                     place_in_block(place, rank)),
                 "r"(condition ? 1 : 0)
                 : "memory");
  }

  /// Arrives once this thread's earlier `async_copy`s have landed.
  FUSEDOPS_DEVICE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(place) : "memory");
  }

  /// Writes `value` at the place `to` in another block, and arrives there.
  template <int Count>
  FUSEDOPS_DEVICE void deliver_to_block(int rank, int to, const words<Count>& value) const {
    const int barrier = place_in_block(place, rank);
    asm volatile("mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], %1;" ::"r"(barrier), "n"(4 * Count)
                 : "memory");
    FUSEDOPS_UNROLL
    for (int i = 0; i < Count; i += 4) {
      asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                       place_in_block(to, rank) + 4 * i),
                   "r"(value.word[i]), "r"(value.word[i + 1]), "r"(value.word[i + 2]), "r"(value.word[i + 3]),
                   "r"(barrier)
                   : "memory");
    }
  }

  /// Waits for the end of the phase with this parity. The one before the first, of parity 1, counts as ended.
  FUSEDOPS_DEVICE void wait(int parity) const {
    asm volatile(
        "{.reg .pred ended;\n"
        "WAIT: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra WAIT;}" ::"r"(place),
        "r"(parity)
        : "memory");
  }
};

/// Orders this thread's writes to shared memory before reads by the copy engine or `wgmma`. A barrier must follow.
FUSEDOPS_DEVICE void fence_for_engines() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

FUSEDOPS_DEVICE void prefetch_map(const tensor_map& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

// A box lies at a place that is a multiple of `box_alignment`. A load brings the barrier all of the box's bytes,
// clipped or not.

#define FUSEDOPS_BOX "[%0, {%1, %2, %3, %4, %5}]"
#define FUSEDOPS_BOX_OPERANDS \
  "l"(&map), "r"(at.col), "r"(at.window_row), "r"(at.window_end), "r"(at.matrix), "r"(map_window_rows)

FUSEDOPS_DEVICE void load_box(const tensor_map& map, const box_position& at, int to, phase_barrier landed) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%6], " FUSEDOPS_BOX
               ", [%7];"
               :
               : FUSEDOPS_BOX_OPERANDS, "r"(to), "r"(landed.place)
               : "memory");
}

/// Into the same place, and to the same barrier, of both blocks of a cluster.
FUSEDOPS_DEVICE void load_box_for_pair(const tensor_map& map, const box_position& at, int to, phase_barrier landed) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%6], " FUSEDOPS_BOX ", [%7], %8;"
      :
      : FUSEDOPS_BOX_OPERANDS, "r"(to), "r"(landed.place), "h"(std::uint16_t{3})
      : "memory");
}

FUSEDOPS_DEVICE void store_box(const tensor_map& map, const box_position& at, int from) {
  asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group " FUSEDOPS_BOX ", [%6];"
               :
               : FUSEDOPS_BOX_OPERANDS, "r"(from)
               : "memory");
}

/// For floats. The cache adds them to what is there.
FUSEDOPS_DEVICE void add_box(const tensor_map& map, const box_position& at, int from) {
  asm volatile("cp.reduce.async.bulk.tensor.5d.global.shared::cta.add.bulk_group " FUSEDOPS_BOX ", [%6];"
               :
               : FUSEDOPS_BOX_OPERANDS, "r"(from)
               : "memory");
}

#undef FUSEDOPS_BOX
#undef FUSEDOPS_BOX_OPERANDS

// Runs of bytes go the same ways as boxes. Their addresses and sizes are multiples of 16.

FUSEDOPS_DEVICE void load_run(const void* from, int bytes, int to, phase_barrier landed) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(landed.place)
               : "memory");
}

// NOLINTNEXTLINE(readability-non-const-parameter): the asm writes there
FUSEDOPS_DEVICE void store_run(void* to, int bytes, int from) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(from), "r"(bytes)
               : "memory");
}

// NOLINTNEXTLINE(readability-non-const-parameter): the asm writes there
FUSEDOPS_DEVICE void add_run(float* to, int bytes, int from) {
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(to), "r"(from),
               "r"(bytes)
               : "memory");
}

FUSEDOPS_DEVICE void commit_box_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Returns when the shared memory of all but this thread's newest `Pending` groups of stores has been read.
template <int Pending>
FUSEDOPS_DEVICE void await_box_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

/// Orders the engine's writes to global memory among blocks: a count of those that have finished.
struct write_counter {
  std::uint32_t* word;

  /// If true, this thread's next stores come after those that were counted.
  FUSEDOPS_DEVICE bool has_reached(std::uint32_t count) const {
    std::uint32_t now = 0;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];\n\tfence.proxy.async.global;" : "=r"(now) : "l"(word) : "memory");
    return now == count;
  }

  /// Waits until all of this thread's stores have been written, and counts them as one.
  FUSEDOPS_DEVICE void count_stores() const {
    asm volatile("cp.async.bulk.wait_group 0;\n\tred.release.gpu.global.add.u32 [%0], 1;" ::"l"(word) : "memory");
  }
};

/// Four 8 x 8 matrices of 16-bit values, a word of each from every lane. A lane names where one row goes, or one
/// column.
template <bool Transposed>
FUSEDOPS_DEVICE void store_matrices(int place, const words<4>& m) {
  if constexpr (Transposed) {  // NOLINT(bugprone-branch-clone): other asm
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(place), "r"(m.word[0]),
                 "r"(m.word[1]), "r"(m.word[2]), "r"(m.word[3])
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(place), "r"(m.word[0]),
                 "r"(m.word[1]), "r"(m.word[2]), "r"(m.word[3])
                 : "memory");
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
