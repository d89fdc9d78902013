// What a sharding rule is made of.
#pragma once

#include "../../core/integers.hpp"
#include "detail/bounded.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace sharding {

/// Whether ranks may each take a range of an axis. Later values are stricter.
enum class split : std::uint8_t {
  freely,
  with_offset,  ///< if each rank's call is told where its range begins, as the axis's `note` says
  never,
};

/// How the ranks' values of a tensor make the unsharded one.
enum class combine : std::uint8_t {
  none,
  sum,  ///< for an input: one rank passes it, and the others pass zeros or leave it out
  max,
  max_before_cast,  ///< measure, take the max across ranks, and only then quantize, `with_known_amax`
};

/// An index of the op's formula. All dimensions that name it are split alike.
struct axis {
  char name = 0;
  split splits = split::freely;
  const char* note = "";            ///< why it is never split, or how to pass the offset
  int block = 1;                    ///< the longest scale block along it; ranges meet at multiples of it
  bool needs_whole_blocks = false;  ///< other axes continue it in memory, so even its last block must be full
};

/// Its extent is that of `axis`, divided by `per` and rounded up, and times that of `inner`.
struct dimension {
  char axis = 0;
  char inner = 0;  ///< a second axis that runs faster, or 0
  int per = 1;     ///< for scales: how many elements share one
};

struct tensor {
  detail::bounded_text name;
  bool is_output = false;
  detail::bounded_list<dimension, 8> dimensions;
  int row_dimensions = 0;  ///< how many of the first dimensions make the rows of the matrix that the op takes
  combine combines = combine::none;
  detail::bounded_text across;  ///< the axes along which ranks combine it; along others that it lacks they hold copies
};

struct rule {
  const char* op = "rule";
  detail::bounded_text leading;  ///< the axes that "..." stands for
  detail::bounded_list<axis, 16> axes;
  detail::bounded_list<tensor, 32> tensors;
  const char* error = "";  ///< the first mistake in putting the rule together

  [[nodiscard]] constexpr bool ok() const { return *error == '\0'; }

  /// The place in `axes`, or -1.
  [[nodiscard]] constexpr int find_axis(char name) const {
    for (int i = 0; i < axes.size(); ++i) {
      if (axes[i].name == name) return i;
    }
    return -1;
  }

  /// The place in `tensors`, or -1.
  [[nodiscard]] constexpr int find_tensor(std::string_view name) const {
    for (int i = 0; i < tensors.size(); ++i) {
      if (std::string_view(tensors[i].name) == name) return i;
    }
    return -1;
  }
};

/// One rank's part of an axis. Without `begin` and `end` it is all of it.
struct range {
  char axis = 0;
  index_t extent = 0;
  index_t begin = 0;
  index_t end = extent;
};

}  // namespace sharding
FUSEDOPS_END_NAMESPACE
