#include "attention.hpp"

extern "C" const char* attention_portable_64(const setting* on, attention_case* in, index_t is_backward) {
  return run_attention<64, 64, fo::arch::sm80>(on, in, is_backward);
}

extern "C" const char* attention_portable_128(const setting* on, attention_case* in, index_t is_backward) {
  return run_attention<128, 128, fo::arch::sm80>(on, in, is_backward);
}
