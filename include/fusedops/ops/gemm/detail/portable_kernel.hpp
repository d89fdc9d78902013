// The portable main loop, over the target's matrix tiles.
//
// A resident block of four waves has 128 x 128 sums, and each wave 4 x 4 tiles of them. The block passes the factors
// through a ring of stages: four where copies are asynchronous, and else two, with the next one waiting in registers.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../arch/matrix_tiles.hpp"
#include "../../../device/matrix/stage_loader.hpp"
#include "product.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Arch>
inline constexpr int portable_stages = Arch::async_copy ? 4 : 2;

/// A stage holds both factors, and then a scale for each line of both if it needs them.
template <bool HasScales>
inline constexpr int portable_stage_bytes =
    2 * staged_factor_bytes + (HasScales ? 2 * stage_lines * bytes_of<float> : 0);

template <class Arch, bool HasScales = true>
inline constexpr int portable_shared_bytes = portable_stages<Arch> * portable_stage_bytes<HasScales>;

template <class Arch, class Product>
struct portable_product_kernel {
  using a_type = typename Product::rows_factor::value_type;
  using b_type = typename Product::cols_factor::value_type;
  using tile_type = matrix_tile<Arch>;
  static constexpr int threads = 4 * tile_type::lanes;
  static constexpr int max_threads = multiplies<Arch, a_type> ? threads : threads_without_code;
  static constexpr int min_blocks = 2;
  static constexpr int shared_bytes = portable_shared_bytes<Arch, Product::has_staged_scales>;

  Product work;

  FUSEDOPS_DEVICE void operator()([[maybe_unused]] index_t block) const {
    if constexpr (multiplies<Arch, a_type>) {
      int number = -1;
      for (;;) {
        auto* announced = device::shared<product_tile>(0);
        if (device::thread_index() == 0) *announced = work.schedule.next(static_cast<int>(block), number);
        device::sync_block();
        const product_tile tile = *announced;
        if (tile.rows == 0) return;
        device::sync_block();
        wave_sums sums = {};
        multiply(tile, sums);
        store(tile, sums);
      }
    }
  }

 private:
  static constexpr int stages = portable_stages<Arch>;
  static constexpr int wave_tiles = 4;
  static constexpr int sums_per_lane = tile_type::sums_per_lane;
  static constexpr int scales_offset = 2 * staged_factor_bytes;
  using wave_sums = float[wave_tiles][wave_tiles][sums_per_lane];
  using a_loader = stage_loader<a_type, Product::rows_factor::along_depth, threads, Arch::async_copy>;
  using b_loader = stage_loader<b_type, Product::cols_factor::along_depth, threads, Arch::async_copy>;
  using a_staged = typename a_loader::staged;
  using b_staged = typename b_loader::staged;
  static constexpr int step_depth = a_loader::step_depth;
  static_assert(shared_bytes <= Arch::shared_bytes);

  /// Where a thread's sums lie in the block's tile.
  struct seat {
    unsigned thread;

    FUSEDOPS_DEVICE int lane() const { return static_cast<int>(thread % tile_type::lanes); }
    FUSEDOPS_DEVICE int row_half() const { return static_cast<int>(thread / tile_type::lanes / 2 % 2); }
    FUSEDOPS_DEVICE int col_half() const { return static_cast<int>(thread / tile_type::lanes % 2); }
    FUSEDOPS_DEVICE int top_row(int down) const { return tile_type::template line<a_staged>(row_half(), down, 0); }
    FUSEDOPS_DEVICE int left_col(int across) const { return tile_type::template line<b_staged>(col_half(), across, 0); }
    FUSEDOPS_DEVICE int row(int down, int i) const {
      return tile_type::template line<a_staged>(row_half(), down, tile_type::sum_row(lane(), i));
    }
    FUSEDOPS_DEVICE int col(int across, int i) const {
      return tile_type::template line<b_staged>(col_half(), across, tile_type::sum_col(lane(), i));
    }
  };

  FUSEDOPS_DEVICE static seat own_seat() { return {static_cast<unsigned>(device::thread_index())}; }

  /// Everything that one step needs.
  class step_loader {
   public:
    FUSEDOPS_DEVICE step_loader(const Product& work, const product_tile& tile, int depth)
        : work_(work),
          tile_(tile),
          a_(work.a.line(0, tile.first_row), work.a.stride, tile.rows, work.a.is_aligned, depth),
          b_(work.b.line(tile.group, tile.first_col), work.b.stride, cols(), work.b.is_aligned, depth) {}

    FUSEDOPS_DEVICE void start(int place, int depth) {
      a_.start(place, tile_.depth_begin - depth, tile_.depth_end - depth);
      b_.start(place + staged_factor_bytes, tile_.depth_begin - depth, tile_.depth_end - depth);
      FUSEDOPS_UNROLL
      for (int i = 0; Product::has_staged_scales && i < scale_copies; ++i) {
        const int slot = kept(device::thread_index()) + i * threads;  // there is no register for its address
        const float* scale = slot < stage_lines ? scale_of(work_.a.scales, tile_.first_row, tile_.rows, slot, depth)
                                                : scale_of(work_.b.scales, tile_.first_col, cols(), slot, depth);
        scales_[i].start(scale_place(place, i), scale);
      }
    }

    FUSEDOPS_DEVICE void finish(int place) const {
      a_.finish(place);
      b_.finish(place + staged_factor_bytes);
      FUSEDOPS_UNROLL
      for (int i = 0; Product::has_staged_scales && i < scale_copies; ++i) scales_[i].finish(scale_place(place, i));
    }

   private:
    static constexpr int scale_copies = 2 * stage_lines / threads;

    FUSEDOPS_DEVICE int cols() const { return work_.schedule.cols - tile_.first_col; }
    FUSEDOPS_DEVICE static int scale_place(int place, int i) {
      return place + scales_offset + (device::thread_index() + i * threads) * bytes_of<float>;
    }
    FUSEDOPS_DEVICE const float* scale_of(const factor_scales& scales, int first, int lines, int slot,
                                          int depth) const {
      const int line = first + smaller(slot % stage_lines, lines - 1);
      return scales.of(tile_.group, line) + depth / slice_depth * scales.slice_step;
    }

    const Product& work_;
    const product_tile& tile_;
    a_loader a_;
    b_loader b_;
    copy_in_flight<1, Arch::async_copy> scales_[scale_copies] = {};
  };

  /// The loads run `stages - 1` steps ahead.
  FUSEDOPS_DEVICE void multiply(const product_tile& tile, wave_sums& sums) const {
    const int first_depth = tile.first_depth<a_staged::along_depth>(step_depth);
    step_loader loader(work, tile, first_depth);
    const int steps = ceil_div(tile.depth_end - first_depth, step_depth);
    const auto place_of = [](int step) { return shared_place(0) + (step & (stages - 1)) * (shared_bytes / stages); };
    const auto start_loading = [&](int step) {
      if (step < steps) loader.start(place_of(step), first_depth + step * step_depth);
      async_commit();
    };
    FUSEDOPS_NO_UNROLL
    for (int step = 0; step < stages - 1; ++step) {
      start_loading(step);
      if (step < steps) loader.finish(place_of(step));
    }
    FUSEDOPS_NO_UNROLL
    for (int step = 0; step < steps; ++step) {
      const int ahead = step + stages - 1;
      async_wait<stages - 2>();
      device::sync_block();
      multiply_stage(place_of(step), tile.rows, work.schedule.cols - tile.first_col, sums,
                     [&] { start_loading(ahead); });
      if (ahead < steps) loader.finish(place_of(ahead));
    }
    device::sync_block();
  }

  /// Calls `meanwhile` while the first fragments are on their way.
  template <class Meanwhile>
  FUSEDOPS_DEVICE static void multiply_stage(int place, int rows, [[maybe_unused]] int cols_left, wave_sums& sums,
                                             Meanwhile meanwhile) {
    // FP8 leaves no registers for the next rows. Where it is widened, there are none for the other columns either, and
    // a branch keeps ptxas from loading them.
    constexpr bool loads_rows_ahead = !Product::is_narrow;
    constexpr bool keeps_cols = !(Product::is_narrow && widens_fp8);
    const seat own = own_seat();
    const auto load_rows = [&](int down) {
      return tile_type::template load<a_staged, true>(place, own.row_half(), down);
    };
    typename tile_type::fragment cols[wave_tiles];
    const auto load_cols = [&](int across) {
      cols[across] = tile_type::template load<b_staged, false>(place + staged_factor_bytes, own.col_half(), across);
    };
    FUSEDOPS_UNROLL
    for (int across = 0; keeps_cols && across < wave_tiles; ++across) load_cols(across);
    typename tile_type::fragment next_rows{};
    if constexpr (loads_rows_ahead) next_rows = load_rows(0);
    meanwhile();
    FUSEDOPS_UNROLL
    for (int down = 0; down < wave_tiles; ++down) {
      if (own.top_row(down) >= rows) break;
      const auto own_rows = loads_rows_ahead ? next_rows : load_rows(down);
      if (loads_rows_ahead && down + 1 < wave_tiles) next_rows = load_rows(down + 1);
      FUSEDOPS_UNROLL
      for (int across = 0; across < wave_tiles; ++across) {
        if constexpr (!keeps_cols) {
          if (own.left_col(across) >= cols_left) break;
          load_cols(across);
        }
        if constexpr (Product::is_narrow) {
          float partial[sums_per_lane] = {};
          tile_type::template multiply<a_type, b_type>(own_rows, cols[across], partial);
          add_scaled(place, own, down, across, partial, sums[down][across]);
        } else {
          tile_type::template multiply<a_type, b_type>(own_rows, cols[across], sums[down][across]);
        }
      }
    }
  }

  FUSEDOPS_DEVICE static void add_scaled([[maybe_unused]] int place, [[maybe_unused]] seat own,
                                         [[maybe_unused]] int down, [[maybe_unused]] int across, const float* partial,
                                         float* sums) {
    FUSEDOPS_UNROLL
    for (int i = 0; i < sums_per_lane; ++i) {
      if constexpr (Product::has_staged_scales) {
        const float* scales = at_place<float>(place + scales_offset, 2 * stage_lines);
        const int col = Product::scaling == scaling_time::per_slice_same_cols ? 0 : own.col(across, i);
        sums[i] = multiply_add(partial[i], scales[own.row(down, i)] * scales[stage_lines + col], sums[i]);
      } else {
        sums[i] += partial[i];
      }
    }
  }

  FUSEDOPS_DEVICE void apply_terms(const product_tile& tile, wave_sums& sums) const {
    const float factor = work.epilogue.factor(tile);
    if (factor == 1 && work.epilogue.bias == nullptr) return;
    const seat own{kept(own_seat().thread)};
    FUSEDOPS_UNROLL
    for (int across = 0; across < wave_tiles; ++across) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < sums_per_lane; ++i) {
        const float bias = work.epilogue.bias_of(tile.first_col + own.col(across, i));
        FUSEDOPS_UNROLL
        for (auto& row_of_tiles : sums) row_of_tiles[across][i] = multiply_add(row_of_tiles[across][i], factor, bias);
      }
    }
  }

  /// Half of the rows at a time, as two strips.
  FUSEDOPS_DEVICE void store(const product_tile& tile, wave_sums& sums) const {
    constexpr int pass_rows = stage_lines / 2;
    constexpr int strip_bytes = pass_rows * float_strip::row_bytes;
    apply_terms(tile, sums);
    FUSEDOPS_UNROLL
    for (int top = 0; top < stage_lines; top += pass_rows) {
      if (top >= tile.rows) break;
      // Or the compiler works out every sum's place before the first tile, and keeps them all.
      const seat own{kept(own_seat().thread)};
      FUSEDOPS_UNROLL
      for (int across = 0; across < wave_tiles; ++across) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < sums_per_lane; ++i) {
          const int col = own.col(across, i);
          const int column = shared_place(0) + col / float_strip::cols * strip_bytes;
          FUSEDOPS_UNROLL
          for (int down = 0; down < wave_tiles; ++down) {
            if (own.top_row(down) / pass_rows != top / pass_rows) continue;
            const int offset = float_strip::offset(own.row(down, i) % pass_rows, col % float_strip::cols);
            *at_place<float>(column + offset) = sums[down][across][i];
          }
        }
      }
      device::sync_block();
      FUSEDOPS_NO_UNROLL
      for (int side = 0; side < 2; ++side) {
        const strip parked{shared_place(0) + side * strip_bytes, work.epilogue.row_in(tile.group, tile.first_row + top),
                           smaller(pass_rows, tile.rows - top), tile.first_col + side * float_strip::cols};
        if (parked.first_col < work.schedule.cols)
          work.epilogue.template drain<threads>(parked, static_cast<int>(own.thread));
      }
      device::sync_block();
    }
  }
};

/// Calls `before(schedule)` once the tiles are known, and then launches.
template <class Arch, class Product, class Before>
void launch_portable(call<Arch>& op, Product work, Before before) {
  using kernel = portable_product_kernel<Arch, Product>;
  if (!has_code<Arch, kernel>(op.facts())) {
    return op.fail(status_code::unsupported_device,
                   "the code for device %d has no matrix instruction for these factors", op.facts().device);
  }
  tile_schedule& schedule = work.schedule;
  schedule.tile_rows = schedule.tile_cols = stage_lines;
  schedule.granule_shift = 5;
  schedule.band_rows = 16;
  const int fitting = op.facts().multiprocessor_shared_bytes / kernel::shared_bytes;
  const int resident = op.context().multiprocessors() * clamped(fitting, 1, kernel::min_blocks);
  schedule.workers = static_cast<int>(smaller<index_t>(schedule.most_tiles(), resident));
  before(schedule);
  op.launch({schedule.workers, kernel::threads, kernel::shared_bytes}, kernel{work});
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
