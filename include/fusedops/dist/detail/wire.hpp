// The element types that ranks add up, and the checks that both adapters make.
#pragma once

#include "../communicator.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T>
constexpr wire_type wire_type_of() {
  if constexpr (std::is_integral_v<T>) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "fusedops: ranks combine only integers of 32 or 64 bits");
    return sizeof(T) == 4 ? wire_type::i32 : wire_type::i64;
  } else {
    static_assert(is_one_of<T, float, f16, bf16>, "fusedops: ranks add up only float, f16 or bf16");
    return std::is_same_v<T, float> ? wire_type::f32 : (std::is_same_v<T, f16> ? wire_type::f16 : wire_type::bf16);
  }
}

constexpr bool is_integer(wire_type type) { return type == wire_type::i32 || type == wire_type::i64; }
constexpr bool is_half(wire_type type) { return type == wire_type::f16 || type == wire_type::bf16; }
constexpr int bytes_in(wire_type type) { return type == wire_type::i64 ? 8 : (is_half(type) ? 2 : 4); }

/// Keeps the first complaint about the arguments of a collective.
class wire_checks {
 public:
  /// `most` bounds every count.
  wire_checks(const char* op, const status& of_communicator, index_t most)
      : op_(op), most_(most), result_(of_communicator) {}

  [[nodiscard]] bool ok() const { return result_.ok(); }
  [[nodiscard]] const status& result() const { return result_; }

  void buffer(const char* name, const void* data, index_t count) {
    if (!ok()) return;
    if (count < 0 || count > most_) {
      result_ = status::error(status_code::invalid_argument, op_, "%s has the size %lld, it must be in [0, %lld]", name,
                              static_cast<long long>(count), static_cast<long long>(most_));
    } else if (count > 0 && data == nullptr) {
      result_ = status::error(status_code::invalid_argument, op_, "%s is null but has the size %lld", name,
                              static_cast<long long>(count));
    }
  }

  void combination(wire_type type, reduce_op how) {
    if (ok() && how == reduce_op::max && !is_integer(type)) {
      result_ = status::error(status_code::invalid_argument, op_, "max is for integers only");
    }
  }

  template <class TransferAt>
  void transfers(int count, TransferAt& transfer_at, int ranks) {
    for (int i = 0; i < count && ok(); ++i) {
      const transfer each = transfer_at(i);
      if (each.peer < 0 || each.peer >= ranks) {
        result_ = status::error(status_code::invalid_argument, op_, "transfer %d has the peer %d, there are %d ranks",
                                i, each.peer, ranks);
      }
      buffer("send", each.send, each.send_bytes);
      buffer("receive", each.receive, each.receive_bytes);
    }
  }

 private:
  const char* op_;
  index_t most_;
  status result_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
