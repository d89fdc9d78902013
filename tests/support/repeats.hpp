// Device memory that repeats a short pattern, for tensors too large to keep a float64 copy of.
#pragma once

#include <algorithm>

#include "bounded.hpp"
#include "device_memory.hpp"

namespace fusedops_test {

/// Whether each byte equals the one `period` before it.
inline bool repeats(const char* memory, index_t bytes, index_t period) {
  constexpr index_t piece = index_t{1} << 26;
  std::vector<char> copy(std::min(bytes, piece + period));
  for (index_t first = 0; first + period < bytes; first += piece) {
    const index_t compared = std::min(piece, bytes - first - period);
    copy_bytes(copy.data(), memory + first, compared + period);
    if (std::memcmp(copy.data(), copy.data() + period, compared) != 0) return false;
  }
  return true;
}

inline numbers read_values(dtype type, const char* memory, index_t count) {
  std::vector<char> copy(count * size_of(type));
  copy_bytes(copy.data(), memory, count * size_of(type));
  numbers values(count);
  for (index_t i = 0; i < count; ++i) values[i] = decode(type, &copy[i * size_of(type)]);
  return values;
}

template <class T>
class repeating_buffer {
 public:
  explicit repeating_buffer(index_t count, const numbers& pattern = {NAN}) : memory_(count * element_bytes) {
    std::vector<char> start(pattern.size() * element_bytes);
    for (std::size_t i = 0; i < pattern.size(); ++i) encode(dtype_of<T>, pattern[i], &start[i * element_bytes]);
    auto filled = static_cast<index_t>(start.size());
    copy_bytes(memory_.data(), start.data(), filled);
    for (; filled < memory_.bytes(); filled *= 2) {
      copy_bytes(memory_.data() + filled, memory_.data(), std::min(filled, memory_.bytes() - filled));
    }
  }

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(memory_.data()); }
  [[nodiscard]] index_t size() const { return memory_.bytes() / element_bytes; }
  [[nodiscard]] fo::vector_view<T> vector() const { return fo::vector(data(), size()); }
  [[nodiscard]] fo::matrix_view<T> matrix(index_t cols) const { return fo::matrix(data(), size() / cols, cols); }

  /// All elements from `first` on must repeat `pattern`, to within `error` and one rounding.
  void expect(const numbers& pattern, double error, index_t first = 0) const {
    const auto period = static_cast<index_t>(pattern.size());
    const char* from = memory_.data() + first * element_bytes;
    const numbers start = read_values(dtype_of<T>, from, period);
    for (index_t i = 0; i < period; ++i) {
      CHECK_MESSAGE(bounded(pattern[i], error).admits(start[i], dtype_of<T>), start[i], " is not ", pattern[i]);
    }
    CHECK(repeats(from, (size() - first) * element_bytes, period * element_bytes));
  }

 private:
  static constexpr index_t element_bytes = sizeof(T);
  device_memory memory_;
};

}  // namespace fusedops_test
