// The free variables of docs/transducer.md.
#pragma once

#include "common.hpp"

namespace samples::transducer_page {

struct page : any_page {
  std::int32_t *frame_lengths, *label_lengths;
  fo::index_t batch, max_frames, max_labels;
  fo::random_key key;
  bf16_matrix f, g, y, logits, dy, df, dg;
  int_matrix labels;
  float_vector loss;
};

}  // namespace samples::transducer_page
