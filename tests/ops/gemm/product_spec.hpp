// What a test asks of a matrix product: its sizes, its values, its options and where its operands lie.
#pragma once

#include <iterator>

#include "support/random.hpp"
#include "support/tensor.hpp"

namespace fusedops_test {

enum class drawn_values : std::uint8_t {
  integers,           ///< so small that every sum is exact, in FP8 adders too: results must match bit for bit
  positive_integers,  ///< the same without cancellation, so that a long sum outgrows an FP8 adder
  reals,
};

enum class alpha_source : std::uint8_t { one, host, device };

/// The operands whose address or stride is no multiple of 16 bytes.
struct misalignment {
  bool first_factor = false;
  bool other_factors = false;
  bool rest = false;
};

/// The sizes are a layer's, whichever pass is tested: x is [tokens, inputs] and y is [tokens, outputs].
struct product_spec {
  index_t tokens;
  index_t outputs;
  index_t inputs;
  numbers group_sizes = {};
  drawn_values values = drawn_values::integers;
  std::uint64_t seed = 0;
  misalignment misaligned = {};
  bool side_by_side = false;  ///< the matrices of a grouped `b`
  bool accumulate = false;
  bool zero_unused_rows = false;
  bool leaves_out = false;  ///< some of the optional vectors
  bool has_nan = false;     ///< all of group 1, or without groups one element of each factor
  alpha_source alpha = alpha_source::one;
  int multiprocessor_cap = 0;
  std::string far_operand = {};        ///< its last row starts more than 2^31 elements after its first
  std::string broadcast_operand = {};  ///< its row stride is 0

  [[nodiscard]] bool is_exact() const { return values != drawn_values::reals; }
  [[nodiscard]] index_t groups() const { return static_cast<index_t>(group_sizes.size()); }

  [[nodiscard]] std::string description() const {
    std::string all =
        text("%ld tokens, %ld outputs, %ld inputs, %s, seed %lu, cap %d, alpha %d, %ld groups", tokens, outputs, inputs,
             is_exact() ? "integers" : "reals", seed, multiprocessor_cap, static_cast<int>(alpha), groups());
    for (index_t group = 0; group < std::min<index_t>(groups(), 12); ++group) all += text(" %.0f", group_sizes[group]);
    const std::pair<bool, const char*> flags[] = {{misaligned.first_factor, "first factor misaligned"},
                                                  {misaligned.other_factors, "other factors misaligned"},
                                                  {misaligned.rest, "outputs misaligned"},
                                                  {side_by_side, "side by side"},
                                                  {accumulate, "accumulating"},
                                                  {zero_unused_rows, "zeroing unused rows"},
                                                  {leaves_out, "without some vectors"},
                                                  {has_nan, "with NaN"},
                                                  {!far_operand.empty(), far_operand.c_str()},
                                                  {!broadcast_operand.empty(), broadcast_operand.c_str()}};
    for (const auto& [is_set, meaning] : flags) all += is_set ? text(", %s", meaning) : "";
    return all;
  }

  [[nodiscard]] placement place(const std::string& name, bool is_misaligned, fo::extents shape, index_t element_bytes,
                                random_source& random) const {
    if (name == broadcast_operand) return {0, 0};
    const index_t unit = 16 / element_bytes;
    const bool is_far = name == far_operand && shape.rows > 1;
    const index_t width = is_far ? (index_t{1} << 31) / (shape.rows - 1) + 1 : shape.cols;
    placement chosen{unit * random.below(8), (width + unit - 1) / unit * unit + unit * random.below(3)};
    if (!is_misaligned) return chosen;
    const index_t spoiled = random.below(3);
    if (spoiled != 0) chosen.offset += 1 + random.below(unit - 1);
    if (spoiled != 1) chosen.stride = width + (width % unit == 0 ? 1 + random.below(unit - 1) : 0);
    return chosen;
  }

  /// FP8 e5m2 holds the integers up to 8, and 128 products of these stay below 2^13.
  [[nodiscard]] numbers draw(index_t count, random_source& random) const {
    if (!is_exact()) return random.many_between(count, -1, 1);
    numbers drawn = random.many_between(count, values == drawn_values::integers ? -7 : 1, 8);
    for (double& value : drawn) value = std::floor(value);
    return drawn;
  }
};

/// The host back end multiplies many thousand times more slowly than a GPU, and the sanitizers are in between.
inline bool is_full_size() { return on_gpu && !is_small_run(); }

/// From 1 to `most`: often at or beside the edge of a tile, and often a multiple of 16, which keeps each matrix of a
/// grouped `b` aligned.
inline index_t draw_length(index_t most, random_source& random) {
  const index_t units[] = {1, 16, 16, 32, 128};
  const index_t unit = std::min(most, units[random.below(std::size(units))]);
  const index_t beside = random.one_in(4) ? 2 * random.below(2) - 1 : 0;
  return std::max<index_t>(1, unit * (1 + random.below(most / unit)) + beside);
}

/// Some are empty or tiny, and now and then rows are left after the last.
inline numbers draw_group_sizes(index_t tokens, index_t groups, random_source& random) {
  numbers sizes(groups);
  index_t left = tokens;
  for (index_t group = 0; group < groups; ++group) {
    const index_t share = std::min(left, random.one_in(5) ? 3 : 2 * left / (groups - group));
    const index_t size = share == 0 || random.one_in(6) ? 0 : std::min(left, draw_length(share, random));
    sizes[group] = static_cast<double>(size);
    left -= size;
  }
  if (groups > 0 && !random.one_in(3)) sizes[random.below(groups)] += static_cast<double>(left);
  return sizes;
}

/// Draws all but the sizes. Neighbouring seeds take the alignments in turn, so that a few cases reach them all.
inline product_spec with_drawn_options(product_spec spec, std::uint64_t seed) {
  const misalignment turns[] = {{}, {true, true, true}, {false, false, true}, {}, {true}, {}, {false, true}};
  random_source random(seed + 1000);
  spec.seed = seed;
  spec.values = seed % 3 == 2 ? drawn_values::reals : drawn_values::integers;
  spec.misaligned = turns[seed % std::size(turns)];
  spec.side_by_side = random.one_in(2);
  spec.accumulate = random.one_in(3);
  spec.leaves_out = random.one_in(4);
  spec.zero_unused_rows = seed % 2 == 1;
  spec.alpha = static_cast<alpha_source>(random.below(3));
  spec.multiprocessor_cap = static_cast<int>(random.below(5));
  return spec;
}

/// `depth` is the most for the length that is summed over, and `breadth` for the two others.
struct size_limits {
  index_t breadth;
  index_t depth;
};

inline product_spec draw_spec(size_limits most, bool sums_over_tokens, std::uint64_t seed) {
  random_source random(seed + 2000);
  const index_t tokens = draw_length(sums_over_tokens ? most.depth : most.breadth, random);
  const index_t outputs = draw_length(most.breadth, random);
  const index_t inputs = draw_length(sums_over_tokens ? most.breadth : most.depth, random);
  const index_t groups = random.one_in(10) ? 1 : 2 + random.below(is_full_size() ? 5 : 2);
  return with_drawn_options({tokens, outputs, inputs, draw_group_sizes(tokens, groups, random)}, seed);
}

}  // namespace fusedops_test
