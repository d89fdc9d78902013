// A list of any element type whose bits a test sets and reads. Its tensors lie between guards.
#pragma once

#include <fusedops/device/tensor_list/tensor_list.hpp>

#include "support/device_memory.hpp"
#include "support/dtype.hpp"
#include "support/statuses.hpp"

namespace fusedops_test {

using codes = std::vector<std::uint32_t>;
using tensor_sizes = std::vector<index_t>;

inline index_t total_of(const tensor_sizes& sizes) {
  index_t total = 0;
  for (const index_t size : sizes) total += size;
  return total;
}

// Both have room for the widest type, because the compiler cannot rule that out.

inline std::uint32_t code_of(dtype type, double value) {
  std::uint64_t code = 0;
  encode(type, round_to(type, value), reinterpret_cast<char*>(&code));
  return static_cast<std::uint32_t>(code);
}

inline double value_of(dtype type, std::uint64_t code) { return decode(type, reinterpret_cast<const char*>(&code)); }

inline codes codes_of(dtype type, const numbers& values) {
  codes all(values.size());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = code_of(type, values[i]);
  return all;
}

inline void check_codes(const codes& actual, const codes& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] != expected[i]) return check_no_complaint(text("code %zu is %x, not %x", i, actual[i], expected[i]));
  }
}

class stored_bytes {
 public:
  /// All tensors' codes in a row. It also checks the guards.
  [[nodiscard]] codes read() const {
    std::vector<char> image(memory_.bytes());
    copy_bytes(image.data(), memory_.data(), memory_.bytes());
    codes all(total_of(sizes_));
    for_each_element([&](index_t i, index_t place) {
      std::memcpy(&all[i], &image[place], element_bytes_);
      std::memset(&image[place], poison, element_bytes_);
    });
    CHECK_MESSAGE((image == std::vector<char>(image.size(), poison)), "memory around the tensors was written");
    return all;
  }

 protected:
  /// Each tensor starts `shift` elements after an aligned address. Without values it stays poisoned.
  stored_bytes(const tensor_sizes& sizes, index_t element_bytes, index_t shift, const codes& values)
      : sizes_(sizes),
        element_bytes_(element_bytes),
        memory_(total_of(sizes) * element_bytes + 3 * guard * static_cast<index_t>(sizes.size())),
        table_(static_cast<index_t>(fo::tensor_list_bytes(sizes.size()))) {
    index_t end = 0;
    for (const index_t size : sizes) {
      starts_.push_back((end / guard + 2) * guard + shift * element_bytes);
      end = starts_.back() + size * element_bytes;
    }
    std::vector<char> image(memory_.bytes(), poison);
    if (!values.empty()) {
      for_each_element([&](index_t i, index_t place) { std::memcpy(&image[place], &values[i], element_bytes); });
    }
    copy_bytes(memory_.data(), image.data(), memory_.bytes());
  }

  template <class T>
  fo::tensor_list<T> build() const {
    std::vector<fo::vector_view<T>> views(sizes_.size());
    for (std::size_t i = 0; i < views.size(); ++i) {
      views[i] = fo::vector(reinterpret_cast<T*>(memory_.data() + starts_[i]), sizes_[i]);
    }
    fo::tensor_list<T> built;
    require_ok(fo::make_tensor_list(fo::context(), views.data(), views.size(), table_.data(), table_.bytes(), built));
    return built;
  }

 private:
  static constexpr index_t guard = 64;

  template <class Visit>
  void for_each_element(Visit visit) const {
    index_t i = 0;
    for (std::size_t tensor = 0; tensor < sizes_.size(); ++tensor) {
      for (index_t k = 0; k < sizes_[tensor]; ++k) visit(i++, starts_[tensor] + k * element_bytes_);
    }
  }

  tensor_sizes sizes_;
  index_t element_bytes_;
  device_memory memory_, table_;
  std::vector<index_t> starts_;
};

template <class T>
struct stored_list : stored_bytes {
  const fo::tensor_list<T> list = build<T>();

  stored_list(const tensor_sizes& sizes, index_t shift, const codes& values = {})
      : stored_bytes(sizes, sizeof(T), shift, values) {}
};

}  // namespace fusedops_test
