#include "attention.hpp"

extern "C" const char* attention_dropout_64(const setting* on, attention_case* in, index_t is_backward) {
  return run_attention<64>(on, in, is_backward, fo::attention_dropout{0.1F, {1, 0}});
}
