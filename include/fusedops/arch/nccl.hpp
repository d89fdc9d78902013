// NCCL's header, or RCCL's, which declares the same names. Only dist/nccl.hpp includes this.
#pragma once

#include "backend.hpp"

#if defined(FUSEDOPS_HOST)
#error "fusedops: NCCL and RCCL need a GPU back end. With FUSEDOPS_HOST, use dist/mpi.hpp"
#include "fusedops/dist/nccl.hpp needs CUDA or HIP"  // stops the compiler, as in backend.hpp
#elif defined(FUSEDOPS_BACKEND_HIP)
#include <rccl/rccl.h>
#else
#include <nccl.h>
#endif

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// `ncclInProgress`, which headers before version 2.14 lack.
inline constexpr auto nccl_in_progress = static_cast<ncclResult_t>(7);

}  // namespace detail
FUSEDOPS_END_NAMESPACE
