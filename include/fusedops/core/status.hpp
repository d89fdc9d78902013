// What every op returns.
#pragma once

#include <cstdarg>
#include <cstdint>
#include <cstdio>

#include "config.hpp"

FUSEDOPS_BEGIN_NAMESPACE

enum class status_code : std::uint8_t {
  ok,
  invalid_argument,
  workspace_too_small,
  wrong_device,        ///< the context or a pointer belongs to another device
  unsupported_device,  ///< no GPU, or no code for it
  launch_failed,
  communication_failed,
};

/// Success, or an error with its message. It owns the text and allocates nothing.
class [[nodiscard]] status {
 public:
  status() { text_[0] = '\0'; }

  /// An error that reads "<op>: <formatted text>".
  FUSEDOPS_PRINTF(3) static status error(status_code code, const char* op, const char* format, ...) {
    status result;
    result.code_ = code;
    const int prefix = std::snprintf(result.text_, capacity, "%.64s: ", op);
    std::va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(result.text_ + prefix, static_cast<std::size_t>(capacity - prefix), format, arguments);
    va_end(arguments);
    return result;
  }

  [[nodiscard]] bool ok() const { return code_ == status_code::ok; }
  [[nodiscard]] status_code code() const { return code_; }
  [[nodiscard]] const char* message() const { return ok() ? "ok" : text_; }

 private:
  static constexpr int capacity = 255;
  status_code code_ = status_code::ok;
  char text_[capacity];
};

/// Bits that kernels set in the context's fault word when they meet bad device data.
namespace fault {
inline constexpr std::uint32_t label_out_of_range = 1U << 0;
inline constexpr std::uint32_t index_out_of_range = 1U << 1;
inline constexpr std::uint32_t group_size_out_of_range = 1U << 2;
inline constexpr std::uint32_t sequence_out_of_range = 1U << 3;
inline constexpr std::uint32_t peer_exchange_failed = 1U << 4;
}  // namespace fault

FUSEDOPS_END_NAMESPACE
