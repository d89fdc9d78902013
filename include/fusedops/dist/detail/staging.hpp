// Host memory through which one collective passes, for a transport that knows neither streams nor 16-bit floats.
#pragma once

#include <memory>
#include <new>

#include "../../arch/copies.hpp"
#include "wire.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// After the first error, every step does nothing.
class staging {
 public:
  staging(const char* op, stream_t stream, const status& so_far = {}) : op_(op), stream_(stream), result_(so_far) {}

  [[nodiscard]] bool ok() const { return result_.ok(); }
  [[nodiscard]] const status& result() const { return result_; }

  void fail(const char* problem) {
    if (ok() && problem != nullptr) result_ = status::error(status_code::communication_failed, op_, "%s", problem);
  }

  /// Left unset.
  template <class T = char>
  std::unique_ptr<T[]> allocate(index_t count) {
    if (!ok()) return nullptr;
    std::unique_ptr<T[]> memory(new (std::nothrow) T[static_cast<std::size_t>(count)]);
    if (memory == nullptr) fail("the host has no memory to pass the data through");
    return memory;
  }

  void copy(void* to, const void* from, index_t bytes) {
    if (ok()) fail(copy_and_wait(to, from, static_cast<std::size_t>(bytes), stream_));
  }

  /// The bytes of an element on the host, where 16-bit floats are float, so that their sum is rounded once.
  static index_t host_bytes(wire_type type) { return larger(bytes_in(type), bytes_of<float>); }

  std::unique_ptr<char[]> download(const void* values, index_t count, wire_type type) {
    auto host = allocate(count * host_bytes(type));
    copy(host.get(), values, count * bytes_in(type));
    if (ok() && type == wire_type::f16) convert<f16, float>(host.get(), count);
    if (ok() && type == wire_type::bf16) convert<bf16, float>(host.get(), count);
    return host;
  }

  /// Spoils `host`.
  void upload(void* values, char* host, index_t count, wire_type type) {
    if (ok() && type == wire_type::f16) convert<float, f16>(host, count);
    if (ok() && type == wire_type::bf16) convert<float, bf16>(host, count);
    copy(values, host, count * bytes_in(type));
  }

 private:
  /// In place, and so from the end if elements grow.
  template <class From, class To>
  static void convert(char* memory, index_t count) {
    for (index_t done = 0; done < count; ++done) {
      const index_t i = sizeof(To) > sizeof(From) ? count - 1 - done : done;
      From from{};
      std::memcpy(static_cast<void*>(&from), memory + i * bytes_of<From>, sizeof(From));
      const To to(static_cast<float>(from));
      std::memcpy(memory + i * bytes_of<To>, &to, sizeof(To));
    }
  }

  const char* op_;
  stream_t stream_;
  status result_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
