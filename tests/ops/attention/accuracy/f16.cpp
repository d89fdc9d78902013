#include "calls.hpp"

extern "C" const char* float16(const accuracy_case<fo::f16>* in) { return message_of(with_its_instantiation(*in)); }
