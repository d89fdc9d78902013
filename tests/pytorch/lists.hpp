// Builds the lists of lists.py.
#pragma once

#include <fusedops/ops/multi_tensor/tensor_list.hpp>

#include "calls.hpp"

using list = fo::tensor_list<float>;
static_assert(sizeof(list) <= 256, "the scripts keep a list in 256 bytes");

extern "C" [[gnu::used]] inline const char* list_bytes(const setting* /*on*/, std::size_t count, std::size_t* bytes) {
  *bytes = fo::tensor_list_bytes(count);
  return nullptr;
}

/// `tensors` is a host array of (address, size) pairs.
extern "C" [[gnu::used]] inline const char* make_list(const setting* on, const fo::vector_view<float>* tensors,
                                                      std::size_t count, void* storage, std::size_t storage_bytes,
                                                      list* made) {
  return report(fo::make_tensor_list(on->context(), tensors, count, storage, storage_bytes, *made));
}
