// Halos through mailboxes that neighbours write directly. An exchange is three kernels:
//
//   1. copy the edges into the neighbours' mailboxes
//   2. one thread raises this rank's flags there, and then waits for the neighbours' flags here
//   3. copy from this rank's mailbox into the halos
//
// A rank waits only after it has sent everything, and only for a flag that stays raised. So the neighbour's kernels may
// run at any other time, as they do when processes share a GPU. Exchanges are counted on the device, so a graph
// replays.
//
// Exchanges use two slots in turn, and need no acknowledgement: a neighbour raises its flag for n + 1 after it has read
// n, and n + 2 is sent after that flag has been seen. A rank that gives up waiting loses that guarantee, so it never
// sends again, and its neighbours give up in turn.
#pragma once

#include "../../arch/peer_memory.hpp"
#include "halo_copies.hpp"

FUSEDOPS_BEGIN_NAMESPACE

// Not hidden: the public mailbox holds it.
namespace detail {

/// A rank's mailbox and those of its neighbours, as this process addresses them.
struct mailbox_addresses {
  void* own = nullptr;
  void* before = nullptr;  ///< null at an outer end
  void* after = nullptr;
  index_t slot_bytes = 0;
};

}  // namespace detail

namespace FUSEDOPS_DETAIL {

/// What neighbours tell each other when a mailbox opens.
struct mailbox_ticket {
  peer_handle handle;
  index_t capacity;  ///< negative if there is no handle
};

/// The start of a mailbox, which begins as zeros. Four slots follow it.
struct alignas(256) mailbox_header {
  /// A neighbour writes it.
  struct notice {
    std::uint32_t exchange;  ///< the flag: whose parcel the slot has
    index_t bytes;
  };

  notice notices[4];  ///< for each slot
  std::uint32_t exchanges;
  std::uint32_t has_failed;

  // A communicator takes only device memory, so opening and closing pass through these.
  mailbox_ticket own_ticket, ticket_before, ticket_after;
  std::int32_t vote;
};

struct mailbox_route {
  mailbox_addresses boxes;

  static std::size_t bytes_for(index_t slot_bytes) {
    return sizeof(mailbox_header) + 4 * static_cast<std::size_t>(slot_bytes);
  }

  FUSEDOPS_DEVICE static int slot_of(std::uint32_t exchange, int side) {
    return static_cast<int>(exchange & 1U) * 2 + side;
  }

  FUSEDOPS_DEVICE mailbox_header* own() const { return static_cast<mailbox_header*>(boxes.own); }
  FUSEDOPS_DEVICE mailbox_header* neighbour(int side) const {
    return static_cast<mailbox_header*>(side == 0 ? boxes.before : boxes.after);
  }

  FUSEDOPS_DEVICE char* outgoing(int side) const {
    if (neighbour(side) == nullptr || own()->has_failed != 0) return nullptr;
    return parcel_in(neighbour(side), slot_of(own()->exchanges + 1, 1 - side));
  }

  /// All bits set is NaN, which shows a failure to those who have no fault word.
  FUSEDOPS_DEVICE halo_parcel incoming(int side) const {
    if (neighbour(side) == nullptr) return {nullptr, 0};
    if (own()->has_failed != 0) return {nullptr, ~0U};
    return {parcel_in(own(), slot_of(own()->exchanges, side)), 0};
  }

  /// The end of a kernel need not make its writes visible to another device.
  FUSEDOPS_DEVICE void after_writing() const { fence_system(); }

 private:
  FUSEDOPS_DEVICE char* parcel_in(mailbox_header* box, int slot) const {
    return reinterpret_cast<char*>(box + 1) + slot * boxes.slot_bytes;
  }
};

struct meet_neighbours_kernel {
  static constexpr int max_threads = 32;

  mailbox_route route;
  index_t parcel_bytes;
  std::uint64_t timeout_ticks;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    mailbox_header& own = *route.own();
    if (own.has_failed == 0) {
      const std::uint32_t exchange = ++own.exchanges;
      notify(0, exchange);
      notify(1, exchange);
      const std::uint64_t start = wall_ticks();
      if (await(0, exchange, start) && await(1, exchange, start)) return;
      own.has_failed = 1;
    }
    if (fault_word != nullptr) atomic_or(fault_word, fault::peer_exchange_failed);
  }

 private:
  FUSEDOPS_DEVICE void notify(int side, std::uint32_t exchange) const {
    if (route.neighbour(side) == nullptr) return;
    mailbox_header::notice& notice = route.neighbour(side)->notices[mailbox_route::slot_of(exchange, 1 - side)];
    notice.bytes = parcel_bytes;
    store_release_system(&notice.exchange, exchange);
  }

  FUSEDOPS_DEVICE bool await(int side, std::uint32_t exchange, std::uint64_t start) const {
    if (route.neighbour(side) == nullptr) return true;
    const mailbox_header::notice& notice = route.own()->notices[mailbox_route::slot_of(exchange, side)];
    for (;;) {
      // The clock first: this process may be set aside at any point, and must look once more when it is back. The
      // difference is signed, because a GPU's clock can be set back.
      const bool is_late = static_cast<std::int64_t>(wall_ticks() - start) > static_cast<std::int64_t>(timeout_ticks);
      if (load_acquire_system(&notice.exchange) == exchange) return notice.bytes == parcel_bytes;
      if (is_late) return false;
      pause_between_polls();
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
