// The entry points of an optimizer's library. Whoever includes this has named its struct `optimizer`.
#pragma once

#include <cstring>
#include <new>
#include <type_traits>
#include <vector>

#include "optimizer.hpp"

namespace glue {

static_assert(std::is_trivially_destructible_v<optimizer>, "its owner only frees the bytes");

template <class T>
fo::status make_list(const context& ctx, void* const* addresses, const index_t* sizes, std::size_t count, void* table,
                     fo::tensor_list<T>& list) {
  std::vector<fo::vector_view<T>> views(count);
  for (std::size_t i = 0; i < count; ++i) views[i] = fo::vector(static_cast<T*>(addresses[i]), sizes[i]);
  return fo::make_tensor_list(ctx, views.data(), count, table, fo::tensor_list_bytes(count), list);
}

}  // namespace glue

// NOLINTBEGIN(misc-definitions-in-headers): a library is one source file
GLUE_EXPORT std::size_t fusedops_optimizer_bytes() { return sizeof(optimizer); }

GLUE_EXPORT void fusedops_construct(void* bytes) { new (bytes) optimizer{}; }

GLUE_EXPORT std::size_t fusedops_table_bytes(std::size_t count) { return fusedops::tensor_list_bytes(count); }

/// The list 0 has the gradients, 1 the parameters, and the others the states.
GLUE_EXPORT const char* fusedops_set_list(optimizer* self, int list, void* const* addresses, const glue::index_t* sizes,
                                          std::size_t count, void* table, void* stream) {
  const glue::context ctx = glue::context_on(stream);
  return glue::message_of(list == 0 ? glue::make_list(ctx, addresses, sizes, count, table, self->grads)
                                    : glue::make_list(ctx, addresses, sizes, count, table, self->written[list - 1]));
}

GLUE_EXPORT std::size_t fusedops_step_workspace_bytes(const optimizer* self) {
  return self->workspace_bytes(glue::context{});
}

GLUE_EXPORT const char* fusedops_step(const optimizer* self, const void* packed, void* stream) {
  glue::step_arguments arguments{};
  std::memcpy(&arguments, packed, sizeof(arguments));
  glue::context ctx = glue::context_on(stream);
  ctx.set_workspace(arguments.workspace, arguments.workspace_bytes);
  return glue::message_of(self->step(ctx, arguments));
}
// NOLINTEND(misc-definitions-in-headers)
