// Inputs and shapes on which scaling can go wrong.
#pragma once

#include <iterator>

#include "../dtype.hpp"
#include "../random.hpp"

namespace fusedops_test {

enum class value_range : std::uint8_t {
  moderate,  ///< magnitudes that differ from block to block, and whose sums stay finite
  whole,     ///< from the type's subnormals to its largest values, with blocks of zeros
  special,   ///< moderate, with a few infinities, NaNs and negative zeros
};

/// Patches of 16 x 16 have magnitudes of their own, so that a value under its neighbour's scale gets another code.
inline numbers draw_values(dtype type, fo::extents shape, value_range range, random_source& random) {
  const double lowest = type == dtype::f16 ? -26 : type == dtype::bf16 ? -135 : -151;
  const double highest = type == dtype::f16 ? 15.9 : 127.9;
  // A tensor that is tiny or huge throughout reaches the ends of the scales of large blocks too.
  const double centers[] = {lowest + 12, highest, random.between(lowest, highest), 0};
  const double center = range == value_range::whole ? centers[random.below(4)] : 0;
  const double spread = range == value_range::whole && center == 0 ? highest - lowest : 6;
  const index_t across = shape.cols / 16 + 1;
  const numbers patches = random.many_between((shape.rows / 16 + 1) * across, center - spread, center + spread);
  numbers values(shape.rows * shape.cols);
  numbers magnitudes(across);
  for (index_t row = 0; row < shape.rows; ++row) {
    for (index_t patch = 0; patch < across; ++patch) {
      const double exponent = patches[row / 16 * across + patch] - random.between(0, 3);
      magnitudes[patch] = exponent < lowest ? 0 : std::exp2(std::min(exponent, highest));
    }
    for (index_t col = 0; col < shape.cols; ++col) {
      // The cube leaves some values far below their block's amax, among the format's subnormals.
      const double unit = random.between(-1, 1);
      values[row * shape.cols + col] = unit * unit * unit * magnitudes[col / 16];
    }
  }
  if (range != value_range::special || values.empty()) return values;
  const double specials[] = {NAN, -NAN, HUGE_VAL, -HUGE_VAL, -0.0};
  for (index_t left = 1 + random.below(3); left > 0; --left) {
    values[random.below(shape.rows * shape.cols)] = specials[random.below(5)];
  }
  return values;
}

inline numbers draw_values(dtype type, fo::extents shape, random_source& random) {
  return draw_values(type, shape, static_cast<value_range>(random.below(3)), random);
}

/// Mostly at or beside the edge of a pack, a block or a tile.
inline index_t draw_extent(index_t most, random_source& random) {
  const index_t edges[] = {2, 8, 16, 32, 64, 128, 128, 256, 384, 512};
  const index_t near_edge = edges[random.below(std::size(edges))] + (random.one_in(2) ? 0 : random.below(3) - 1);
  return near_edge > most || random.one_in(4) ? 1 + random.below(most) : near_edge;
}

inline fo::extents draw_shape(random_source& random) {
  const index_t elements = is_small_run() ? 6000 : 36000;
  const index_t first = draw_extent(600, random);
  const index_t second = draw_extent(std::min<index_t>(600, elements / first), random);
  return random.one_in(2) ? fo::extents{first, second} : fo::extents{second, first};
}

}  // namespace fusedops_test
