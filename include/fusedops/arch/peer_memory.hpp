// Device memory that other processes map, and what kernels need to signal through it. Each back end supplies the same
// names, and cuda/ documents them.
#pragma once

#include "backend.hpp"

#if defined(FUSEDOPS_HOST)
#include "host/peer_memory.hpp"
#elif defined(FUSEDOPS_BACKEND_HIP)
#include "hip/peer_memory.hpp"
#else
#include "cuda/peer_memory.hpp"
#endif
