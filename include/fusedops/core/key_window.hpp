// Causal and sliding-window masks, for attention and softmax.
#pragma once

#include "integers.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Which query and key face each other when there are not equally many: the first two, or the last two.
enum class diagonal : std::uint8_t { bottom_right, top_left };

/// A query sees the key that it faces, `left` keys before it and `right` keys after it.
struct key_window {
  static constexpr index_t unbounded = -1;

  index_t left = unbounded;
  index_t right = unbounded;
  diagonal aligned = diagonal::bottom_right;
};

inline constexpr key_window causal{key_window::unbounded, 0, diagonal::top_left};
inline constexpr key_window causal_bottom_right{key_window::unbounded, 0, diagonal::bottom_right};

FUSEDOPS_END_NAMESPACE
