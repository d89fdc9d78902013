// Fills the borders of a tensor that is split along one axis, from the neighbouring ranks, through a communicator.
#pragma once

#include "detail/halo_copies.hpp"
#include "detail/rank_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Parcels in the workspace, which the communicator moves.
struct staged_halo_route {
  /// Null at an outer end.
  struct neighbour {
    char* outgoing;
    char* incoming;
  };
  neighbour before, after;

  staged_halo_route(workspace_claims& claims, int rank, int ranks, index_t parcel_bytes)
      : before{claims.take<char>(parcel_bytes), claims.take<char>(parcel_bytes)},
        after{claims.take<char>(parcel_bytes), claims.take<char>(parcel_bytes)} {
    if (rank == 0) before = {};
    if (rank == ranks - 1) after = {};
  }

  FUSEDOPS_DEVICE char* outgoing(int side) const { return side == 0 ? before.outgoing : after.outgoing; }
  FUSEDOPS_DEVICE halo_parcel incoming(int side) const { return {side == 0 ? before.incoming : after.incoming, 0}; }
  FUSEDOPS_DEVICE void after_writing() const {}
};

}  // namespace detail

/// Each row of `x` is a halo, this rank's own columns, and another halo. The first halo gets the last `halo` own
/// columns of the rank before, and the second the first ones of the rank after. The two outer halos get zeros.
///
/// x     [rows, cols] of any element type. The axes before the split one are the rows, and the others the columns.
/// halo  in columns, at most a third of them. It and the rows are the same on all ranks; the columns need not be.
///
/// It needs a workspace. Fails, and writes nothing, on a halo out of range, a null or foreign pointer, overlap, or a
/// short workspace.
template <class Arch, class Communicator, class T>
FUSEDOPS_HIDDEN status halo_exchange(const basic_context<Arch>& ctx, const Communicator& ranks, matrix_view<T> x,
                                     index_t halo) {
  using route_type = detail::staged_halo_route;
  detail::rank_call op(ctx, ranks, "halo_exchange", 1);
  const detail::halo_geometry geometry = detail::declare_halo(op, x, halo);
  const index_t bytes = geometry.parcel_bytes();
  detail::workspace_claims claims = op.claims();
  const route_type route(claims, op.rank(), op.size(), bytes);
  op.uses_workspace(claims.needed());

  op.launch(geometry.shape(), detail::send_halos_kernel<route_type>{geometry, route});
  const int before = op.rank() > 0 ? 1 : 0;
  const int after = op.rank() < op.size() - 1 ? 1 : 0;
  op.exchange(before + after, [&](int index) {
    const route_type::neighbour& other = index < before ? route.before : route.after;
    return transfer{op.rank() + (index < before ? -1 : 1), other.outgoing, bytes, other.incoming, bytes};
  });
  op.launch(geometry.shape(), detail::receive_halos_kernel<route_type>{geometry, route});
  return op.result();
}

template <class Arch, class Communicator, class T>
FUSEDOPS_HIDDEN std::size_t halo_exchange_workspace_bytes(const basic_context<Arch>& /*ctx*/, const Communicator& ranks,
                                                          matrix_view<T> x, index_t halo) {
  detail::workspace_claims claims;
  [[maybe_unused]] const detail::staged_halo_route route(claims, ranks.rank(), ranks.size(),
                                                         x.rows * halo * detail::bytes_of<T>);
  return claims.needed();
}

FUSEDOPS_END_NAMESPACE
