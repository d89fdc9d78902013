// The halo exchange of halo_exchange.hpp without a communicator: kernels write straight into the neighbours' memory.
// The ranks are processes of one machine, and their GPUs can reach each other or are the same one.
#pragma once

#include "detail/mailbox_setup.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {
struct mailbox_access;
}  // namespace detail

/// Device memory that a rank's two neighbours write to. One serves any number of tensors, in calls that are ordered.
///
/// All ranks call `open` and `close` together. Both wait for the context's stream, and no graph can hold them.
class halo_mailbox {
 public:
  halo_mailbox() = default;
  halo_mailbox(const halo_mailbox&) = delete;
  halo_mailbox& operator=(const halo_mailbox&) = delete;

  /// Without `close` the neighbours may still have the memory mapped, so it stays allocated until the process ends.
  FUSEDOPS_HIDDEN ~halo_mailbox() { detail::unmap_neighbours(boxes_); }

  /// Allocates about four times `capacity`: the most bytes that a call sends to one neighbour, the same on all ranks.
  /// If any rank cannot share its memory or map a neighbour's, all get `communication_failed` and stay closed.
  template <class Arch, class Communicator>
  FUSEDOPS_HIDDEN status open(const basic_context<Arch>& ctx, const Communicator& ranks, index_t capacity) {
    detail::mailbox_setup setup(ctx, ranks, "halo_mailbox::open", boxes_);
    setup.require(!is_open(), "the mailbox is open already");
    setup.require(capacity >= 0 && capacity < index_t{1} << 56, "capacity is %lld, it must be in [0, 2^56)", capacity);
    if (!setup.ok()) return setup.result();
    capacity_ = capacity;
    device_ = ctx.device();
    setup.open(capacity, ticks_per_second_);
    return setup.result();
  }

  /// Frees the memory, once every rank has finished with it. The stream must be ordered after the last exchange. It
  /// does nothing to a mailbox that is not open.
  template <class Arch, class Communicator>
  FUSEDOPS_HIDDEN status close(const basic_context<Arch>& ctx, const Communicator& ranks) {
    detail::mailbox_setup setup(ctx, ranks, "halo_mailbox::close", boxes_);
    if (is_open()) require_device(setup, ctx.device());
    if (is_open() && setup.ready()) setup.close();
    return setup.result();
  }

  [[nodiscard]] bool is_open() const { return boxes_.own != nullptr; }

 private:
  friend struct detail::mailbox_access;

  FUSEDOPS_HIDDEN void require_device(detail::call_checks& op, int device) const {
    if (device == device_) return;
    op.fail(status_code::wrong_device, "the mailbox is on device %d, the context is for device %d", device_, device);
  }

  detail::mailbox_addresses boxes_;
  index_t capacity_ = 0;
  int device_ = 0;
  double ticks_per_second_ = 0;
};

struct peer_halo_exchange_options {
  float timeout_seconds = 30;  ///< how long a kernel waits for the neighbours, at most a day
};

namespace FUSEDOPS_DETAIL {

struct mailbox_access {
  template <class Arch>
  static void exchange(call<Arch>& op, const halo_mailbox& mailbox, const halo_geometry& x, float timeout_seconds) {
    op.in_range("timeout_seconds", timeout_seconds, 0, 86400);
    op.require(mailbox.is_open(), "the mailbox is not open");
    mailbox.require_device(op, op.context().device());
    op.require(x.parcel_bytes() <= mailbox.capacity_, "a halo has %lld bytes, the mailbox's capacity is %lld",
               x.parcel_bytes(), mailbox.capacity_);
    std::uint32_t* fault_word = op.uses_fault_word();
    if (!op.ready()) return;

    const mailbox_route route{mailbox.boxes_};
    const auto timeout_ticks = static_cast<std::uint64_t>(timeout_seconds * mailbox.ticks_per_second_);
    op.launch(x.shape(), send_halos_kernel<mailbox_route>{x, route});
    op.launch({1, 1}, meet_neighbours_kernel{route, x.parcel_bytes(), timeout_ticks, fault_word});
    op.launch(x.shape(), receive_halos_kernel<mailbox_route>{x, route});
  }
};

}  // namespace detail

/// `x` and `halo` are as in `halo_exchange`. It only launches kernels, so a graph can hold it.
///
/// If a neighbour does not come in time, or sends another number of bytes, the call sets `fault::peer_exchange_failed`
/// and fills the inner halos with set bits, which are NaN. So do all later calls, at once, until the mailbox is closed.
///
/// Fails, and writes nothing, as `halo_exchange` does, or if the mailbox is closed or too small.
template <class Arch, class T>
FUSEDOPS_HIDDEN status peer_halo_exchange(const basic_context<Arch>& ctx, const halo_mailbox& mailbox, matrix_view<T> x,
                                          index_t halo, const peer_halo_exchange_options& options = {}) {
  detail::call op(ctx, "peer_halo_exchange", 1);
  detail::mailbox_access::exchange(op, mailbox, detail::declare_halo(op, x, halo), options.timeout_seconds);
  return op.result();
}

FUSEDOPS_END_NAMESPACE
