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

inline int packs_in_row(extents shape, int pack_size) {
  return static_cast<int>(ceil_div(clamped<index_t>(shape.cols, 0, max_row_cols), pack_size));
}

struct row_layout {
  extents shape;
  int packs = 0;        ///< in a row
  int whole_packs = 0;  ///< without a partial last one
  int lanes = 1;        ///< threads of a block that share a row
  int run = 1;          ///< those of them that are in one wave
  int slots = 0;        ///< packs for each of them
  int threads = 0;      ///< in a block
  int team_shift = 0;   ///< thread index >> team_shift is the row within the block
  int block_rows = 1;
  int cluster_blocks = 1;

  FUSEDOPS_HOST_DEVICE int runs_per_wave(int wave_size) const { return larger(wave_size >> team_shift, 1); }
  [[nodiscard]] index_t row_groups() const { return ceil_div(shape.rows, block_rows); }
};

/// The layout for a team of `lanes` in each of `cluster_blocks` blocks, apart from what depends on the block.
FUSEDOPS_HOST_DEVICE row_layout lay_out_team(extents shape, int pack_size, int lanes, int wave_size,
                                             int cluster_blocks) {
  const index_t cols = clamped<index_t>(shape.cols, 0, max_row_cols);
  row_layout layout;
  layout.shape = shape;
  layout.packs = static_cast<int>(ceil_div(cols, pack_size));
  layout.whole_packs = static_cast<int>(cols / pack_size);
  layout.lanes = lanes;
  layout.run = smaller(lanes, wave_size);
  layout.slots = ceil_div(layout.packs, lanes * cluster_blocks);
  layout.cluster_blocks = cluster_blocks;
  return layout;
}

/// Spreads a row over about `wanted_lanes` threads in each of `cluster_blocks` blocks. A team that fits a wave shares
/// a block of `shared_block_threads` with others; a larger one is the block.
inline row_layout lay_out_rows(extents shape, int pack_size, int wanted_lanes, int wave_size, int cluster_blocks,
                               int shared_block_threads) {
  const bool fits_wave = wanted_lanes <= wave_size;
  const int lanes = fits_wave ? ceil_pow2(wanted_lanes) : round_up(wanted_lanes, wave_size);
  row_layout layout = lay_out_team(shape, pack_size, lanes, wave_size, cluster_blocks);
  layout.threads = fits_wave ? shared_block_threads : lanes;
  layout.team_shift = ceil_log2(lanes);
  layout.block_rows = layout.threads / lanes;
  return layout;
}

/// A site that also knows its number among the thread's packs, and among the row's.
template <int Size, bool Aligned>
struct slot_site : pack_site<Size, Aligned> {
  int slot;
  int pack;                       ///< col / Size
  bool is_surely_parked = false;  ///< a constant where it is true, which spares a second row its code for reading again
};

/// One thread's packs in one row.
template <int Size, bool Aligned>
class row_walk {
 public:
  using site = slot_site<Size, Aligned>;

  FUSEDOPS_DEVICE row_walk(const detail::team& team, const row_layout& layout)
      : layout_(layout), lane_(team.lane() & (device::wave_size() - 1)) {
    const int first_pack = (team.rank() * layout.lanes + team.lane() - lane_) * layout.slots;
    own_pack_ = kept(first_pack + lane_);
    run_packs_ = kept(clamped(layout.packs - first_pack, 0, layout.slots * layout.run));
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
  FUSEDOPS_DEVICE int run() const { return layout_.run; }
  FUSEDOPS_DEVICE int lane() const { return lane_; }

  /// Whether the thread's pack in this slot has elements.
  FUSEDOPS_DEVICE bool has(int slot) const { return slot * run() < own_limit_; }
  FUSEDOPS_DEVICE bool has_left(int slot, int lanes) const { return exists_ && slot * run() - lanes < own_limit_; }

  FUSEDOPS_DEVICE site at(int slot) const {
    site own = whole_at(slot);
    if (!Aligned && own.pack >= layout_.whole_packs) own.count = tail();
    if (!has(slot)) own.count = 0;
    own.is_inner = own.is_inner && has(slot);
    return own;
  }

  /// For a pack that is known to be whole. Its constant count lets the compiler drop all handling of ragged ends.
  FUSEDOPS_DEVICE site whole_at(int slot) const {
    const int pack = own_pack_ + slot * run();
    return {{row_, index_t{static_cast<unsigned>(pack)} * Size, Size, pack > 0 && pack + 1 < layout_.whole_packs,
             lane_ > 0 && pack > 1, lane_ + 1 < run()},
            slot,
            pack};
  }

  // These give the same answer in all lanes of a wave.

  FUSEDOPS_DEVICE bool wave_has(int slot) const { return slot * run() < run_packs_; }
  FUSEDOPS_DEVICE int wave_slots() const { return (run_packs_ + run() - 1) >> trailing_zeros(run()); }

  /// How many of the first slots are whole in every lane, given that the rows exist.
  FUSEDOPS_DEVICE int whole_slots() const { return (run_packs_ - (ends_ragged() ? 1 : 0)) >> trailing_zeros(run()); }

  /// The run's columns, up to the given number of slots.
  FUSEDOPS_DEVICE row_slice slice(int slots) const {
    const int packs = smaller(slots * run(), run_packs_);
    const int missing = ends_ragged() && packs == run_packs_ ? Size - tail() : 0;
    const index_t first = index_t{static_cast<unsigned>(own_pack_ - lane_)} * Size;
    return {row_, first, exists_ ? packs * Size - missing : 0, lane_, run()};
  }

 private:
  FUSEDOPS_DEVICE int tail() const { return static_cast<int>(layout_.shape.cols & (Size - 1)); }

  FUSEDOPS_DEVICE bool ends_ragged() const {
    return !Aligned && run_packs_ > 0 && own_pack_ - lane_ + run_packs_ > layout_.whole_packs;
  }

  const row_layout& layout_;
  int lane_;
  int own_pack_;       ///< in slot 0
  int run_packs_;      ///< zero in a wave that starts past the end of the row
  int own_limit_ = 0;  ///< `run_packs_` less the lanes before this one, if the row exists
  index_t row_ = 0;
  bool exists_ = false;
};

inline constexpr int team_scratch_bytes = bytes_of<device::team_scratch>;

/// Which cluster a block is in. Without clusters, that is the block.
template <bool Clustered>
FUSEDOPS_DEVICE index_t group_of(const row_layout& layout, index_t block) {
  return Clustered && has_clusters() && layout.cluster_blocks > 1 ? block / layout.cluster_blocks : block;
}

/// The calling thread's team, whose scratch is the start of shared memory. Every thread of the block must call it.
template <bool Clustered>
FUSEDOPS_DEVICE detail::team join_team(const row_layout& layout, index_t block, index_t group) {
  const int blocks = Clustered && has_clusters() ? layout.cluster_blocks : 1;
  return {device::thread_index() & ((1 << layout.team_shift) - 1), layout.lanes,
          device::shared<device::team_scratch>(0), static_cast<int>(block - group * blocks), blocks};
}

FUSEDOPS_DEVICE int team_in_block(const row_layout& layout) { return device::thread_index() >> layout.team_shift; }

}  // namespace detail
FUSEDOPS_END_NAMESPACE
