// The collective steps that connect mailboxes and take them apart. Unlike an op, they allocate and wait.
#pragma once

#include "../../arch/copies.hpp"
#include "mailbox_route.hpp"
#include "rank_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Returns what went wrong, or null.
inline const char* unmap_neighbours(mailbox_addresses& boxes) {
  const std::size_t bytes = mailbox_route::bytes_for(boxes.slot_bytes);
  const char* before = boxes.before != nullptr ? unmap_peer(boxes.before, bytes) : nullptr;
  const char* after = boxes.after != nullptr ? unmap_peer(boxes.after, bytes) : nullptr;
  boxes.before = boxes.after = nullptr;
  return before != nullptr ? before : after;
}

template <class Arch, class Communicator>
class mailbox_setup : public rank_call<Arch, Communicator> {
 public:
  mailbox_setup(const basic_context<Arch>& ctx, const Communicator& ranks, const char* op, mailbox_addresses& boxes)
      : rank_call<Arch, Communicator>(ctx, ranks, op, 1), boxes_(boxes) {}

  /// A rank that cannot share or map still takes every step, so that all learn of it and can use the communicator.
  void open(index_t capacity, double& ticks_per_second) {
    if (!this->ready()) return;
    boxes_.slot_bytes = round_up(capacity, alignof(mailbox_header));
    mailbox_header local{};
    const char* problem = allocate_for_peers(bytes(), boxes_.own, local.own_ticket.handle);
    if (boxes_.own == nullptr) return report("cannot allocate the mailbox", problem);
    const peer_handle handle = local.own_ticket.handle;
    if (problem == nullptr) problem = query_wall_ticks_per_second(this->context().device(), ticks_per_second);
    local.own_ticket.capacity = problem == nullptr ? capacity : -1;

    copy(header(), &local, sizeof(local));
    swap_tickets();
    copy(&local, header(), sizeof(local));
    if (this->ok() && problem == nullptr && has_before()) problem = map(local.ticket_before, capacity, boxes_.before);
    if (this->ok() && problem == nullptr && has_after()) problem = map(local.ticket_after, capacity, boxes_.after);
    const bool any_has_failed = vote(problem != nullptr);
    retire_peer_handle(handle);
    if (this->ok() && !any_has_failed) return;
    close();
    report("cannot share memory", problem != nullptr ? problem : "another rank could not");
  }

  /// Memory must outlive its mappings. So after an error, when nothing is known of those, it is never freed.
  void close() {
    std::int32_t ignored = 0;
    copy(&ignored, &header()->vote, sizeof(ignored));  // waits for the kernels that write to the neighbours
    const char* problem = unmap_neighbours(boxes_);
    const bool any_is_mapped = vote(problem != nullptr);
    if (this->ok() && !any_is_mapped) problem = free_for_peers(boxes_.own, bytes());
    report("cannot release the mailbox", problem);
    boxes_ = {};
  }

 private:
  [[nodiscard]] bool has_before() const { return this->rank() > 0; }
  [[nodiscard]] bool has_after() const { return this->rank() < this->size() - 1; }
  [[nodiscard]] std::size_t bytes() const { return mailbox_route::bytes_for(boxes_.slot_bytes); }
  [[nodiscard]] mailbox_header* header() const { return static_cast<mailbox_header*>(boxes_.own); }

  void report(const char* step, const char* problem) {
    if (problem != nullptr) this->fail(status_code::communication_failed, "%s: %s", step, problem);
  }

  void copy(void* to, const void* from, std::size_t size) {
    if (this->ready()) report("cannot reach the mailbox", copy_and_wait(to, from, size, this->context().stream()));
  }

  void swap_tickets() {
    constexpr index_t size = bytes_of<mailbox_ticket>;
    this->exchange(int{has_before()} + int{has_after()}, [&](int index) {
      const bool is_before = index == 0 && has_before();
      return transfer{this->rank() + (is_before ? -1 : 1), &header()->own_ticket, size,
                      is_before ? &header()->ticket_before : &header()->ticket_after, size};
    });
  }

  const char* map(const mailbox_ticket& ticket, index_t capacity, void*& memory) const {
    if (ticket.capacity < 0) return "a neighbour could not";
    if (ticket.capacity != capacity) return "a neighbour asked for another capacity";
    return map_peer(ticket.handle, bytes(), memory);
  }

  /// Whether any rank says yes. No rank returns before all have called it.
  bool vote(bool yes) {
    std::int32_t any = yes ? 1 : 0;
    copy(&header()->vote, &any, sizeof(any));
    this->all_reduce(vector(&header()->vote, 1), reduce_op::max);
    copy(&any, &header()->vote, sizeof(any));
    return any != 0;
  }

  mailbox_addresses& boxes_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
