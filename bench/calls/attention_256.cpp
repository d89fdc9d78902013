#include "attention.hpp"

extern "C" const char* attention_256(const setting* on, attention_case* in, index_t is_backward) {
  return run_attention<256>(on, in, is_backward);
}
