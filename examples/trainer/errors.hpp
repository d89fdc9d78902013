// Any error ends the run: it is thrown, and main prints it.
#pragma once

#include <sstream>
#include <stdexcept>

namespace trainer {

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

}  // namespace trainer
