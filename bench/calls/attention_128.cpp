#include "attention.hpp"

extern "C" const char* attention_128(const setting* on, attention_case* in, index_t is_backward) {
  return run_attention<128>(on, in, is_backward);
}
