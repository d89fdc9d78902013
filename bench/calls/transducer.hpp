// The samples of a transducer case, as bench/harness/cases/transducer.py passes them.
#pragma once

#include <fusedops/ops/transducer/arguments.hpp>

#include "calls.hpp"

struct samples {
  index_t batch;
  index_t max_frames;
  index_t max_labels;
  index_t rows;
  index_t packed;
  const std::int32_t* frame_lengths;
  const std::int32_t* label_lengths;

  [[nodiscard]] fo::transducer_layout layout() const {
    return {fo::vector(frame_lengths, batch), fo::vector(label_lengths, batch), max_frames, max_labels, packed != 0};
  }
  [[nodiscard]] index_t f_rows() const { return batch * max_frames; }
  [[nodiscard]] index_t g_rows() const { return batch * (max_labels + 1); }
};
