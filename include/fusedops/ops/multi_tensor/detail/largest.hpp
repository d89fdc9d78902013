// max |x| of a chunk, which is not finite if any element is not. No order can change a maximum, so the blocks raise the
// results themselves, and need no workspace.
#pragma once

#include "../../../device/team.hpp"
#include "../../../device/tensor_list/piece_map.hpp"
#include "nonfinite_flag.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
FUSEDOPS_DEVICE float own_amax(const list_piece& chunk, const tensor_list<T>& tensors) {
  float amax = 0;
  read_piece<list_chunk>(chunk.of(tensors).data, chunk.size, [&](float x) { amax = larger_magnitude(amax, x); });
  return amax;
}

template <class T>
struct finite_check {
  static constexpr int piece_size = list_chunk;

  tensor_list<T> tensors;
  nonfinite_flag flag;

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const { flag.raise_unless_finite(own_amax(piece, tensors)); }
};

template <class T>
struct chunk_amax {
  static constexpr int piece_size = list_chunk;

  tensor_list<T> tensors;
  float* of_list;    ///< may be null
  float* of_tensor;  ///< may be null

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const {
    detail::team team = block_team();
    const float amax = team.amax(own_amax(piece, tensors));
    // A thread for each result, so that the block waits for both at once.
    float* result = team.lane() == 0 ? of_list : of_tensor;
    if (team.lane() < 2 && result != nullptr) raise_amax(result + index_t{team.lane()} * piece.tensor, amax);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
