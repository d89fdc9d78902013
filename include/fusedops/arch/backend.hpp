// Picks the back end. Each supplies the same names: a runtime (host side) and intrinsics (device side).
// cuda/ documents them.
#pragma once

#include "../core/config.hpp"

#if defined(FUSEDOPS_HOST)
#include "host/intrinsics.hpp"
#include "host/narrow_intrinsics.hpp"
#include "host/runtime.hpp"
#elif defined(FUSEDOPS_BACKEND_HIP)
#include "hip/intrinsics.hpp"
#include "hip/narrow_intrinsics.hpp"
#include "hip/runtime.hpp"
#elif defined(FUSEDOPS_BACKEND_CUDA)
#include "cuda/intrinsics.hpp"
#include "cuda/narrow_intrinsics.hpp"
#include "cuda/runtime.hpp"
#else
#error "fusedops: compile this file as CUDA or HIP, or pass -DFUSEDOPS_HOST and link -lboost_context to run on the CPU"
// A missing header is the one error after which every compiler stops, so the message above is not buried.
#include "fusedops needs CUDA, HIP or FUSEDOPS_HOST"
#endif
