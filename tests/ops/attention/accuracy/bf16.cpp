#include "calls.hpp"

extern "C" const char* bfloat16(const accuracy_case<fo::bf16>* in) { return message_of(with_its_instantiation(*in)); }
