// One communicator type for all cases, so that each op is compiled once: the MPI ranks, or a mirror.
#pragma once

#include <functional>

#include "../ranks.hpp"
#include "support/device_memory.hpp"

namespace fusedops_test {

class any_ranks {
 public:
  using transfers = std::vector<fo::transfer>;

  template <class Communicator>
  explicit any_ranks(const Communicator& ranks)
      : rank_(ranks.rank()), size_(ranks.size()), exchange_([&ranks](fo::stream_t stream, const transfers& all) {
          return ranks.exchange(stream, static_cast<int>(all.size()), [&](int i) { return all[i]; });
        }) {}

  /// Each peer sends what it is sent. It only enqueues copies, so a graph can hold it.
  static any_ranks mirror(int size) { return any_ranks(size); }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// The transfers of each collective so far.
  [[nodiscard]] const std::vector<transfers>& log() const { return log_; }

  [[nodiscard]] index_t bytes_last_sent() const {
    index_t bytes = 0;
    for (const fo::transfer& each : log_.back()) bytes += each.send_bytes;
    return bytes;
  }

  /// From now on, this is the first word of each collective's last message.
  void garble(std::int32_t word) { garbled_ = {word}; }

  template <class TransferAt>
  fo::status exchange(fo::stream_t stream, int count, TransferAt transfer_at) const {
    transfers& all = log_.emplace_back();
    for (int i = 0; i < count; ++i) all.push_back(transfer_at(i));
    const fo::status result = exchange_(stream, all);
    if (!garbled_.empty()) copy_bytes(all.back().receive, garbled_.data(), 4);
    return result;
  }

 private:
  explicit any_ranks(int size) : rank_(size / 2), size_(size), exchange_(reflect) {}

  static fo::status reflect([[maybe_unused]] fo::stream_t stream, const transfers& all) {
    for (const fo::transfer& each : all) {
      if (each.send_bytes != each.receive_bytes) {
        return fo::status::error(fo::status_code::communication_failed, "mirror", "the two sides differ");
      }
      if (each.send_bytes == 0) continue;
#if defined(FUSEDOPS_HOST)
      copy_bytes(each.receive, each.send, each.send_bytes);
#else
      require_success(GPU_API(MemcpyAsync)(each.receive, each.send, each.send_bytes, GPU_API(MemcpyDefault), stream));
#endif
    }
    return {};
  }

  int rank_;
  int size_;
  std::function<fo::status(fo::stream_t, const transfers&)> exchange_;
  std::vector<std::int32_t> garbled_;
  mutable std::vector<transfers> log_;
};

}  // namespace fusedops_test
