// Which thread has which pack of which row.
//
// The lanes of a team that are in one wave form a "run", and a run's share of the row is contiguous. It takes one pack
// for each of its lanes, then the next ones, and so on: each such step is a "slot". A layout follows from the width
// alone, so a row's result never depends on the batch around it.
#pragma once

#include "../inputs_outputs.hpp"
#include "../team.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Pack numbers are 32-bit, which saves registers in every kernel.
inline constexpr index_t max_row_cols = index_t{1} << 32;

struct row_layout {
  extents shape;
  int packs = 0;       ///< in a row
  int lanes = 1;       ///< threads of a block that share a row
  int slots = 0;       ///< packs for each of them
  int threads = 0;     ///< in a block
  int team_shift = 0;  ///< thread index >> team_shift is the row within the block
  int cluster_shift = 0;

  FUSEDOPS_HOST_DEVICE int rows_per_block() const { return ((threads - 1) >> team_shift) + 1; }
  FUSEDOPS_HOST_DEVICE int cluster_blocks() const { return 1 << cluster_shift; }
  FUSEDOPS_HOST_DEVICE int runs_per_wave(int wave_size) const { return larger(wave_size >> team_shift, 1); }
  [[nodiscard]] index_t row_groups() const { return ceil_div(shape.rows, rows_per_block()); }
};

/// Spreads a row over about `wanted_lanes` threads in each of `cluster_blocks` blocks. A team that fits a wave shares
/// a block of `shared_block_threads` with others; a larger one is the block.
inline row_layout lay_out_rows(extents shape, int pack_size, int wanted_lanes, int wave_size, int cluster_blocks,
                               int shared_block_threads) {
  row_layout layout;
  layout.shape = shape;
  layout.packs = static_cast<int>(ceil_div(clamped<index_t>(shape.cols, 0, max_row_cols), pack_size));
  const bool fits_wave = wanted_lanes <= wave_size;
  layout.lanes = fits_wave ? ceil_pow2(wanted_lanes) : round_up(wanted_lanes, wave_size);
  layout.slots = ceil_div(layout.packs, layout.lanes * cluster_blocks);
  layout.threads = fits_wave ? shared_block_threads : layout.lanes;
  layout.team_shift = ceil_log2(layout.lanes);
  layout.cluster_shift = ceil_log2(cluster_blocks);
  return layout;
}

/// A site that also knows its number among the thread's packs, and among the row's.
template <int Size, bool Aligned>
struct slot_site : pack_site<Size, Aligned> {
  int slot;
  int pack;  ///< col / Size
};

/// One thread's packs in one row.
template <int Size, bool Aligned>
class row_walk {
 public:
  using site = slot_site<Size, Aligned>;

  FUSEDOPS_DEVICE row_walk(const device::team& team, index_t cols, int packs, int slots)
      : run_(smaller(team.lanes(), device::wave_size())), lane_(team.lane() & (device::wave_size() - 1)), cols_(cols) {
    const int first_pack = (team.rank() * team.lanes() + team.lane() - lane_) * slots;
    own_pack_ = kept(first_pack + lane_);
    run_packs_ = kept(smaller(slots * run_, packs - first_pack));
    if constexpr (!Aligned) lane_ = kept(lane_);
  }

  /// A thread whose row does not exist keeps walking, with no elements, to join its wave's shuffles.
  FUSEDOPS_DEVICE void move_to(index_t row, bool exists) {
    row_ = row;
    exists_ = exists;
    own_limit_ = kept(exists ? run_packs_ - lane_ : 0);
  }

  FUSEDOPS_DEVICE index_t row() const { return row_; }
  FUSEDOPS_DEVICE bool exists() const { return exists_; }
  FUSEDOPS_DEVICE int run() const { return run_; }
  FUSEDOPS_DEVICE int lane() const { return lane_; }

  FUSEDOPS_DEVICE site at(int slot) const {
    const int pack = own_pack_ + slot * run_;
    const auto whole_packs = static_cast<int>(static_cast<std::uint64_t>(cols_) / Size);
    const bool has_pack = slot * run_ < own_limit_;
    const int elements = Aligned || pack < whole_packs ? Size : static_cast<int>(cols_ & (Size - 1));
    return {{row_, index_t{static_cast<unsigned>(pack)} * Size, has_pack ? elements : 0,
             has_pack && pack > 0 && pack + 1 < whole_packs, lane_ > 0 && pack > 1, lane_ + 1 < run_},
            slot,
            pack};
  }

  /// The same answer in all lanes of a wave.
  FUSEDOPS_DEVICE bool wave_has(int slot) const { return slot * run_ < run_packs_; }

  FUSEDOPS_DEVICE int wave_slots() const { return run_packs_ > 0 ? (run_packs_ + run_ - 1) >> run_shift() : 0; }

  /// The run's columns, up to the given number of slots.
  FUSEDOPS_DEVICE row_slice slice(int slots) const {
    const index_t first = index_t{own_pack_ - lane_} * Size;
    const int elements = smaller(slots * run_, run_packs_) * Size;
    const int existing = Aligned ? elements : static_cast<int>(smaller<index_t>(elements, cols_ - first));
    return {row_, first, exists_ && run_packs_ > 0 ? existing : 0, lane_, run_};
  }

 private:
  FUSEDOPS_DEVICE int run_shift() const { return trailing_zeros(run_); }

  int run_;
  int lane_;
  int own_pack_;       ///< in slot 0
  int own_limit_ = 0;  ///< `run_packs_` less the lanes before this one, if the row exists
  int run_packs_;      ///< negative in a wave that starts past the end of the row
  index_t cols_;
  index_t row_ = 0;
  bool exists_ = false;
};

inline constexpr int team_scratch_bytes = bytes_of<device::team_scratch>;

/// The calling thread's team, whose scratch is the start of shared memory. Every thread of the block must call it.
template <bool Clustered>
FUSEDOPS_DEVICE device::team join_team(const row_layout& layout, index_t block) {
  const int blocks = Clustered && has_clusters() ? layout.cluster_blocks() : 1;
  if (blocks > 1) await_cluster_start();
  return {device::thread_index() & ((1 << layout.team_shift) - 1), layout.lanes,
          device::shared<device::team_scratch>(0), static_cast<int>(block) & (blocks - 1), blocks};
}

FUSEDOPS_DEVICE int team_in_block(const row_layout& layout) { return device::thread_index() >> layout.team_shift; }

}  // namespace detail
FUSEDOPS_END_NAMESPACE
