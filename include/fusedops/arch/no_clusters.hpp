// The cluster primitives for back ends whose targets have none. Plans never ask for a cluster there.
#pragma once

#include "../core/config.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

FUSEDOPS_DEVICE bool has_clusters() { return false; }
FUSEDOPS_DEVICE void announce_start_to_cluster() {}
FUSEDOPS_DEVICE void await_cluster_start() {}
FUSEDOPS_DEVICE void sync_cluster() {}
FUSEDOPS_DEVICE void store_in_block(int /*rank*/, float* /*local*/, float /*value*/) {}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
