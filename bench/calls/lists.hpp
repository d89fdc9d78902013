// Builds the lists of bench/harness/lists.py.
#pragma once

#include <fusedops/ops/multi_tensor/tensor_list.hpp>

#include "calls.hpp"

static_assert(sizeof(fo::tensor_list<float>) <= 256, "the harness keeps a list in 256 bytes");

template <class T>
const char* make_list_of(const setting* on, const void* tensors, std::size_t count, void* storage,
                         std::size_t storage_bytes, void* made) {
  return report(fo::make_tensor_list(on->context(), static_cast<const fo::vector_view<T>*>(tensors), count, storage,
                                     storage_bytes, *static_cast<fo::tensor_list<T>*>(made)));
}

extern "C" [[gnu::used]] inline const char* list_bytes(const setting* /*on*/, std::size_t count, std::size_t* bytes) {
  *bytes = fo::tensor_list_bytes(count);
  return nullptr;
}

/// `tensors` is a host array of (address, size) pairs. A handle is the same for all types of one size.
extern "C" [[gnu::used]] inline const char* make_list(const setting* on, index_t element_bytes, const void* tensors,
                                                      std::size_t count, void* storage, std::size_t storage_bytes,
                                                      void* made) {
  const auto make = element_bytes == 4   ? make_list_of<float>
                    : element_bytes == 2 ? make_list_of<bf16>
                                         : make_list_of<std::uint8_t>;
  return make(on, tensors, count, storage, storage_bytes, made);
}
