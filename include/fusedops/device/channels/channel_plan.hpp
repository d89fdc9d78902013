// How the channel kernels cut up a tensor, in either layout, and their tuning.
//
// A thread walks down *lines*, and has one pack in each. Each place of that pack is the same channel in all of them, so
// sums and per-channel terms stay in registers. A block has a *tile* of `lanes` packs, and `groups` lines at a time.
//
//   channels-last   A line is a row. Dense rows of an odd width are *folded*: a line is then the fewest rows that
//                   make whole packs.
//   short planes    A line is a sample, in which each channel is a *run* of columns. Packs may straddle runs, so
//                   7 x 7 planes still move in aligned accesses.
//   long planes     A tile is a channel, and a line is one pack of one of its planes.
#pragma once

#include "../../core/planes.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

namespace channel_tuning {
inline constexpr int threads = 256;
/// 512 contiguous bytes. A wider tile would leave more partial sums, and look up more channels, for the same data.
inline constexpr int tile_lanes = 32;
/// Tiles start on the 64 bytes that the memory moves at once.
inline constexpr int lane_multiple = 4;

/// The bytes that a thread loads before it uses any: two blocks have 64 to 96 KiB in flight. Terms take
/// registers, and without enough of those the compiler holds the last loads back until the first have arrived.
inline constexpr int summing_bytes = 192;
inline constexpr int summing_bytes_with_terms = 160;
inline constexpr int mapping_bytes = 128;
/// Misaligned packs take more registers and far more code.
inline constexpr int misaligned_bytes = 64;
inline constexpr int resident_blocks = 2;

/// Multiprocessors get unequal shares of the memory, which several rounds of blocks even out. But each block leaves
/// partial sums, so it should first have taken a few turns. The upper limit keeps float sums short.
inline constexpr int rounds = 4;
inline constexpr int least_turns = 4;
inline constexpr int most_turns = 256;

/// The second pass then starts with what the first has left in the cache.
inline constexpr bool maps_in_reverse = true;

/// Rows that are left over by folding need a launch of their own, which a smaller tensor does not repay.
inline constexpr index_t least_elements_for_two_launches = 1 << 15;
/// With fewer samples, a thread that stays in one column has too little to load.
inline constexpr index_t least_samples_for_runs = 4;
}  // namespace channel_tuning

/// Folded columns and the packs of one channel are numbered in 31 bits, for `divisor`.
inline constexpr index_t max_channels = index_t{1} << 27;
inline constexpr index_t max_channel_packs = (index_t{1} << 31) - 1;

constexpr bool fits_channel_plan(const plane_extents& shape, bool in_planes) {
  if ((shape.batch | shape.channels | shape.size) < 0 || shape.channels > max_channels) return false;
  return !in_planes || shape.size == 0 || shape.batch <= max_channel_packs / ((shape.size - 1) / 4 + 1);
}

/// What all the tensors of a pass have in common.
struct channel_survey {
  plane_extents shape;
  int pack_size;
  bool starts_aligned = true;
  bool samples_aligned = true;
  bool planes_aligned = true;
  bool samples_adjoin = true;
  bool planes_adjoin = true;

  template <class T>
  void add(const planes_view<T>& view) {
    starts_aligned = starts_aligned && address_of(view.data) % (pack_size * sizeof(T)) == 0;
    samples_aligned = samples_aligned && view.strides.batch % pack_size == 0;
    planes_aligned = planes_aligned && view.strides.channel % pack_size == 0;
    samples_adjoin = samples_adjoin && view.strides.batch == shape.channels * shape.size;
    planes_adjoin = planes_adjoin && (shape.channels == 1 || view.strides.channel == shape.size);
  }
};

template <class First, class... Others>
channel_survey survey_of(int pack_size, const planes_view<First>& first, const planes_view<Others>&... others) {
  channel_survey all{first.shape, pack_size};
  all.add(first);
  (all.add(others), ...);
  return all;
}

/// The lines that a thread loads at once.
struct line_counts {
  int aligned;
  int misaligned;

  constexpr line_counts(int line_bytes, int aligned_bytes)
      : aligned(clamped(aligned_bytes / line_bytes, 1, aligned_bytes / 16)),
        misaligned(clamped(channel_tuning::misaligned_bytes / line_bytes, 2, channel_tuning::misaligned_bytes / 16)) {}

  [[nodiscard]] constexpr int of(bool is_aligned) const { return is_aligned ? aligned : misaligned; }
};

/// The geometry of one launch.
struct channel_grid {
  bool is_aligned = false;
  bool tile_is_channel = false;
  index_t first_sample = 0;
  int fold = 1;
  index_t lines = 0;
  index_t cols = 0;  ///< of a line; of a plane if tiles are channels
  int run = 1;
  int lanes = 1;
  int groups = channel_tuning::threads;
  int tiles = 0;
  int most_runs = 1;    ///< that a tile touches
  index_t batches = 0;  ///< of as many lines as a block loads at once
  divisor by_lanes{1};
  divisor by_tiles{1};
  divisor by_run{1};
  divisor by_channels{1};
  divisor by_plane_packs{1};
};

/// One launch, or two if folding leaves rows over.
class channel_plan {
 public:
  channel_plan(const channel_survey& tensors, bool in_planes, line_counts lines)
      : tensors_(tensors), shape_(tensors.shape), size_(tensors.pack_size), lines_(lines) {
    if (is_empty(shape_)) return;
    if (!in_planes) {
      plan_rows();
    } else if (prefers_runs()) {
      add_columns(0, shape_.batch, 1, runs_are_aligned());
    } else {
      add_channels();
    }
  }

  [[nodiscard]] const channel_grid* begin() const { return grids_; }
  [[nodiscard]] const channel_grid* end() const { return grids_ + count_; }

 private:
  [[nodiscard]] bool runs_are_aligned() const {
    return tensors_.starts_aligned && tensors_.samples_aligned && shape_.channels * shape_.size % size_ == 0;
  }

  [[nodiscard]] bool planes_are_aligned() const {
    return tensors_.starts_aligned && tensors_.samples_aligned && tensors_.planes_aligned && shape_.size % size_ == 0;
  }

  [[nodiscard]] bool prefers_runs() const {
    using namespace channel_tuning;
    if (!tensors_.planes_adjoin || shape_.channels * shape_.size > index_t{1} << 30) return false;
    const index_t packs = ceil_div(shape_.size, size_);
    const bool fills_no_block = packs < threads && shape_.batch * packs < index_t{threads} * lines_.aligned;
    const bool gains_alignment = runs_are_aligned() && !planes_are_aligned() && shape_.batch >= least_samples_for_runs;
    return packs < tile_lanes || fills_no_block || gains_alignment;
  }

  void plan_rows() {
    int fold = 1;
    while (fold * shape_.channels % size_ != 0) fold *= 2;
    const index_t left_over = shape_.batch % fold;
    const bool repays = left_over == 0 || (shape_.batch > fold && shape_.batch * shape_.channels >=
                                                                      channel_tuning::least_elements_for_two_launches);
    if (fold == 1 || !tensors_.samples_adjoin || !repays) return add_columns(0, shape_.batch, 1, runs_are_aligned());
    add_columns(0, shape_.batch / fold, fold, tensors_.starts_aligned);
    if (left_over > 0) add_columns(shape_.batch - left_over, left_over, 1, false);
  }

  void add_columns(index_t first_sample, index_t lines, int fold, bool is_aligned) {
    using namespace channel_tuning;
    channel_grid grid;
    grid.is_aligned = is_aligned;
    grid.first_sample = first_sample;
    grid.fold = fold;
    grid.lines = lines;
    grid.cols = fold * shape_.channels * shape_.size;
    grid.run = static_cast<int>(shape_.size);
    // Few lines cannot occupy the groups. Where channels are runs, a wider tile costs nothing.
    int widest = tile_lanes;
    while (grid.run >= size_ && widest < threads && lines < index_t{threads / widest} * lines_.of(is_aligned)) {
      widest *= 2;
    }
    const auto packs = static_cast<int>(ceil_div(grid.cols, size_));
    grid.lanes = packs <= widest ? packs : round_up(ceil_div(packs, ceil_div(packs, widest)), lane_multiple);
    grid.groups = threads / grid.lanes;
    grid.tiles = ceil_div(packs, grid.lanes);
    grid.most_runs = ceil_div(grid.lanes * size_ - 1, grid.run) + 1;
    grid.by_run = divisor(static_cast<std::uint32_t>(grid.run));
    add(grid);
  }

  void add_channels() {
    const index_t plane_packs = ceil_div(shape_.size, size_);
    channel_grid grid;
    grid.is_aligned = planes_are_aligned();
    grid.tile_is_channel = true;
    grid.lines = shape_.batch * plane_packs;
    grid.cols = shape_.size;
    grid.run = size_;
    grid.tiles = static_cast<int>(shape_.channels);
    grid.by_run = divisor(static_cast<std::uint32_t>(size_));
    grid.by_plane_packs = divisor(static_cast<std::uint32_t>(plane_packs));
    add(grid);
  }

  void add(channel_grid grid) {
    grid.batches = ceil_div(grid.lines, grid.groups * lines_.of(grid.is_aligned));
    grid.by_lanes = divisor(static_cast<std::uint32_t>(grid.lanes));
    grid.by_tiles = divisor(static_cast<std::uint32_t>(grid.tiles));
    grid.by_channels = divisor(static_cast<std::uint32_t>(shape_.channels));
    grids_[count_++] = grid;
  }

  channel_survey tensors_;
  plane_extents shape_;
  int size_;
  line_counts lines_;
  channel_grid grids_[2];
  int count_ = 0;
};

/// How the blocks of a summing launch share the batches of a tile, and what each leaves behind.
///
/// The blocks of a *cohort* run together and take batches in turn, so that the tensor is read in address order.
struct summing_shares {
  int cohort = 1;
  int turns = 1;   ///< batches of one block
  int parts = 1;   ///< blocks of one tile
  int period = 1;  ///< a block adds up its threads' values that lie this many places apart
  int copies = 1;  ///< places of one channel in a folded line that no block adds up
  int spans = 1;   ///< the most tiles that one run touches
  int team = 1;    ///< threads that add up one run

  summing_shares(const channel_grid& grid, int pack_size, int multiprocessors, int wave_size) {
    using namespace channel_tuning;
    cohort = static_cast<int>(clamped<index_t>(multiprocessors * resident_blocks / grid.tiles, 1, grid.batches));
    const index_t all_turns = ceil_div(grid.batches, cohort);
    const index_t wanted_rounds = clamped<index_t>(all_turns / least_turns, 1, rounds);
    turns = static_cast<int>(smaller<index_t>(ceil_div(all_turns, wanted_rounds), most_turns));
    parts = static_cast<int>(ceil_div(all_turns, turns)) * cohort;

    const int tile_cols = grid.lanes * pack_size;
    const bool unfolds = grid.fold > 1 && grid.tiles == 1;
    period = grid.tile_is_channel ? 1 : (unfolds ? tile_cols / grid.fold : tile_cols);
    copies = unfolds ? 1 : grid.fold;
    spans = grid.tile_is_channel ? 1 : smaller(ceil_div(grid.run - 1, tile_cols) + 1, grid.tiles);
    const int sums = smaller(grid.most_runs, period);
    while (2 * team * sums <= threads) team *= 2;
    if (team < threads) team = smaller(team, wave_size);
  }

  [[nodiscard]] index_t partials_per_channel() const { return index_t{copies} * spans * parts; }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
