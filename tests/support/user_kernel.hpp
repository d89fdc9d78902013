// A kernel as a user would write it around the device-callable row ops.
#pragma once

#include <fusedops/arch/launch.hpp>
#include <fusedops/device/team.hpp>

#include "basics.hpp"

namespace fusedops_test {

template <class RowOp>
struct user_row_kernel {
  static constexpr int max_threads = 192;
  static constexpr int rows_per_team = 2;
  RowOp row_op;
  bool is_block_team;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    namespace device = fo::device;
    const int lanes = is_block_team ? max_threads : device::wave_size();
    const index_t own_team = block * (max_threads / lanes) + device::thread_index() / lanes;
    // A new team for each row, on the same scratch.
    for (int turn = 0; turn < rows_per_team; ++turn) {
      row_op(is_block_team ? device::team::of_block(*device::shared<device::team_scratch>(0)) : device::team::of_wave(),
             own_team * rows_per_team + turn);
    }
  }
};

/// Calls `row_op(team, row)` with a wave for each short row and a block for each long one. Rows past the end occur.
template <class Arch, class RowOp>
fo::status launch_per_row(const fo::basic_context<Arch>& ctx, fo::extents shape, const RowOp& row_op) {
  using kernel = user_row_kernel<RowOp>;
  const bool is_block_team = shape.cols > 1000;
  const int teams = is_block_team ? 1 : kernel::max_threads / ctx.wave_size();
  const index_t blocks = shape.rows / teams / kernel::rows_per_team + 1;
  return fo::launch(ctx, "user_kernel", {blocks, kernel::max_threads, sizeof(fo::device::team_scratch)},
                    kernel{row_op, is_block_team});
}

}  // namespace fusedops_test
