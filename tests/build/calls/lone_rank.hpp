// A communicator that needs no library, for calls that are only compiled.
#pragma once

#include <fusedops/dist/communicator.hpp>

#include "named_context.hpp"

struct lone_rank {
  [[nodiscard]] int rank() const { return 0; }
  [[nodiscard]] int size() const { return 1; }

  template <class... Arguments>
  fo::status all_reduce(const Arguments&... /*unused*/) const {
    return {};
  }
  template <class... Arguments>
  fo::status all_gather(const Arguments&... /*unused*/) const {
    return {};
  }
  template <class... Arguments>
  fo::status exchange(const Arguments&... /*unused*/) const {
    return {};
  }
};
