// The checks of a loss's reduction, and of the size that it gives the loss.
#pragma once

#include "../../../arch/call.hpp"
#include "../options.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline void check_reduction(call_checks& op, reduction kind) {
  op.require(kind <= reduction::mean, "reduction is %d, not none, sum or mean", static_cast<int>(kind));
}

inline void check_reduced_size(call_checks& op, const char* name, index_t size) {
  op.require(size == 1, "%s has %lld elements, a sum or mean has 1", name, size);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
