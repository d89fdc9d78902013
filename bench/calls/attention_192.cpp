#include "attention.hpp"

extern "C" const char* attention_192(const setting* on, attention_case* in, index_t is_backward) {
  return run_attention<192, 128>(on, in, is_backward);
}
