// The entry points of a library. Whoever includes this has named its struct `call`.
#pragma once

#include <cstring>

#include "runtime.hpp"

namespace glue {

/// Without `addresses`, all tensors get null.
inline fo::status make_pass(const void* plan, void* const* addresses, void* stream, std::size_t* workspace_bytes) {
  plan_header header{};
  std::memcpy(&header, plan, sizeof(header));
  if (header.struct_bytes != sizeof(call)) {
    return fo::status::error(fo::status_code::invalid_argument, "glue", "the plan has %lld bytes, its struct has %zu",
                             static_cast<long long>(header.struct_bytes), sizeof(call));
  }
  call arguments{};
  std::memcpy(&arguments, static_cast<const char*>(plan) + sizeof(header), sizeof(call));
  for (std::int64_t i = 0; i < header.tensors; ++i) {
    char* place = reinterpret_cast<char*>(&arguments) + i * std::int64_t{sizeof(tensor<char>)};
    std::uintptr_t address = 0;
    std::memcpy(&address, place, sizeof(address));
    if (address != 0) address = addresses == nullptr ? 0 : reinterpret_cast<std::uintptr_t>(*addresses++);
    std::memcpy(place, &address, sizeof(address));
  }
  pass how{context_on(stream), workspace_bytes};
  if (header.workspace_bytes != 0) how.ctx.set_workspace(*addresses, static_cast<std::size_t>(header.workspace_bytes));
  return arguments(how);
}

}  // namespace glue

// NOLINTBEGIN(misc-definitions-in-headers): a library is one source file
GLUE_EXPORT const char* fusedops_run(const void* plan, void* const* addresses, void* stream) {
  return glue::message_of(glue::make_pass(plan, addresses, stream, nullptr));
}

GLUE_EXPORT const char* fusedops_workspace_bytes(const void* plan, int device, std::size_t* bytes) {
  *bytes = 0;
  const fusedops::status chosen = device < 0 ? fusedops::status{} : glue::set_device(device);
  return glue::message_of(chosen.ok() ? glue::make_pass(plan, nullptr, nullptr, bytes) : chosen);
}
// NOLINTEND(misc-definitions-in-headers)
