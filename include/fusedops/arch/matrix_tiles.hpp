// The matrix instructions of one wave, as "tiles": sums of 16 x 16 that grow by 64 bytes of depth at a time.
//
// A factor has `lines` (the product's rows, or its columns) and a `depth` that the product sums over. Two waves share
// 128 lines, four tiles each. A tile type says which lines those are, and what each lane holds:
//
//   lanes, sums_per_lane, fragment
//   line<Staged>(half, tile, x)           which of the 128 is line x of a tile of that wave
//   load<Staged, IsRows>(place, half, tile)   the lane's fragment, from a stage laid out as `Staged`
//   multiply<A, B>(rows, cols, sums)
//   sum_row(lane, i), sum_col(lane, i)    where in the tile a lane's sum i is
//
// Each back end gives `matrix_tile<Arch>`, and `multiplies<Arch, T>` for the target of this compiler pass.
#pragma once

#include "backend.hpp"

#if defined(FUSEDOPS_HOST)
#include "host/matrix_intrinsics.hpp"
#elif defined(FUSEDOPS_BACKEND_HIP)
#include "hip/matrix_intrinsics.hpp"
#else
#include "cuda/matrix_intrinsics.hpp"
#endif
