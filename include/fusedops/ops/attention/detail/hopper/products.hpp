// Whole products of a warpgroup, over sums that are arrays in its threads' registers.
#pragma once

#include "../../../../arch/matrix/line_layouts.hpp"
#include "../../../../device/pack.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
#include "../../../../arch/cuda/wgmma.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Rounds `value_of(i)` for each of a lane's sums. The result can be parked, or be the first factor of a product.
template <class T, int Tiles, class Value>
FUSEDOPS_DEVICE void round_sums(words<4> (&rounded)[Tiles], Value value_of) {
  FUSEDOPS_UNROLL
  for (int i = 0; i < 4 * Tiles; ++i) {
    rounded[i / 4].word[i % 4] = to_pack<T>(floats<2>{{value_of(2 * i), value_of(2 * i + 1)}}).word[0];
  }
}

/// The same for `factor * sums`, of which only the warp's first `rows` exist. The others become zero, whatever they
/// were.
template <class T, int Tiles>
FUSEDOPS_DEVICE void round_gradient(words<4> (&rounded)[Tiles], const float (&sums)[8 * Tiles], float factor,
                                    int rows) {
  round_sums<T>(rounded, [&](int i) { return sums[i] * factor; });
  if (rows >= 16) return;
  FUSEDOPS_UNROLL
  for (int i = 0; i < 4 * Tiles; ++i) {
    if (mma_lines::line(device::thread_index() & 31, i % 2) >= rows) rounded[i / 4].word[i % 4] = 0;
  }
}

/// Starts sums = a b^T, over `Depth`, as one group of products.
template <int Depth, class A, class B, int Count>
FUSEDOPS_DEVICE void start_product(const A& a, const B& b, float (&sums)[Count]) {
  begin_products();
  FUSEDOPS_UNROLL
  for (int part = 0; part < Depth / 16; ++part) warpgroup_product<2 * Count>::start(a, b, part, part > 0, sums);
  commit_products();
}

/// Starts sums += a b^T, as one group of products.
template <int Parts, class B, int Count>
FUSEDOPS_DEVICE void start_adding_product(const words<4> (&a)[Parts], const B& b, float (&sums)[Count]) {
  pin_sums<Count>(sums);
  begin_products();
  FUSEDOPS_UNROLL
  for (int part = 0; part < Parts; ++part) warpgroup_product<2 * Count>::add(a[part], b, part, sums);
  commit_products();
}

/// Waits for all but the newest `Pending` groups, and so for these sums.
template <int Pending, int Count>
FUSEDOPS_DEVICE void await_sums(float (&sums)[Count]) {
  await_products<Pending>();
  pin_sums<Count>(sums);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
