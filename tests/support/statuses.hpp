// Assertions on what a call returns.
#pragma once

#include <fusedops/core/status.hpp>

#include "basics.hpp"

namespace fusedops_test {

inline void require_ok(const fo::status& result) { REQUIRE_MESSAGE(result.ok(), std::string(result.message())); }

/// The message must start with the op's name, and contain each of `mentions`.
inline void check_error(const fo::status& result, fo::status_code code, const std::string& op,
                        const std::vector<std::string>& mentions) {
  const std::string message = result.message();
  INFO("message: ", message);
  CHECK(result.code() == code);
  CHECK(message.rfind(op + ": ", 0) == 0);
  for (const std::string& mention : mentions) {
    CHECK_MESSAGE(message.find(mention, op.size()) != std::string::npos, "it does not mention ", mention);
  }
}

inline void check_invalid(const fo::status& result, const std::string& op, const std::vector<std::string>& mentions) {
  check_error(result, fo::status_code::invalid_argument, op, mentions);
}

}  // namespace fusedops_test
