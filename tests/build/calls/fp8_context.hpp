// The context and the types of FP8 products. With HIP they need a named target, which target_test.py defines.
#pragma once

#include <fusedops/scaling/quantized.hpp>

#include "named_context.hpp"

#if defined(FP8_TARGET)
using fp8_arch = fo::arch::FP8_TARGET;
#elif defined(__CUDACC__)
using fp8_arch = fo::arch::native;
#else
using fp8_arch = fo::arch::gfx942;
#endif

template <class Name>
using fp8_context = context<Name, fp8_arch>;

using e4m3 = fo::native_e4m3<fp8_arch>;
using e5m2 = fo::native_e5m2<fp8_arch>;

template <class T, class Mode>
using codes = fo::quantized_view<const T, Mode>;
