// The run-time options of attention. Forward and backward take the same object.
#pragma once

#include <optional>

#include "../../core/heads.hpp"
#include "../../core/key_window.hpp"

FUSEDOPS_BEGIN_NAMESPACE

/// Where the sequences lie among the tokens of the queries, or of the keys. With neither member, each sample is one
/// whole sequence. Tokens outside every sequence are padding: they are never read, and their results are zero.
struct sequence_layout {
  /// [sequences + 1], rising from 0. The sequences are then packed into the tokens of a batch of one.
  vector_view<const std::int32_t> starts{};
  /// [sequences]. How many tokens are in use, from the start of each sample or packed sequence.
  vector_view<const std::int32_t> lengths{};
};

struct attention_options {
  key_window window{};
  std::optional<float> scale{};  ///< positive; 1 / sqrt(head size) by default
  sequence_layout queries{};
  sequence_layout keys{};
  vector_view<const float> sinks{};  ///< [heads]: a score that joins each row's softmax, and has no value

  // Forward ignores these.
  vector_view<float> dsinks{};      ///< [heads]
  matrix_view<const float> dlse{};  ///< the gradient that reaches `lse`, as from `merge_attention_backward`
};

FUSEDOPS_END_NAMESPACE
