// A list and a text of fixed capacity, because C++17 has no constexpr vector or string.
#pragma once

#include <string_view>

#include "../../../core/config.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: rules are made of them.
namespace detail {

template <class T, int Capacity>
class bounded_list {
 public:
  [[nodiscard]] constexpr int size() const { return size_; }
  constexpr T& operator[](int i) { return items_[i]; }
  constexpr const T& operator[](int i) const { return items_[i]; }
  constexpr T* begin() { return items_; }
  constexpr T* end() { return items_ + size_; }
  [[nodiscard]] constexpr const T* begin() const { return items_; }
  [[nodiscard]] constexpr const T* end() const { return items_ + size_; }

  /// False if there is no room.
  constexpr bool add(const T& item) {
    if (size_ == Capacity) return false;
    items_[size_++] = item;
    return true;
  }

  constexpr void remove(int place) {
    for (int i = place + 1; i < size_; ++i) items_[i - 1] = items_[i];
    --size_;
  }

 private:
  T items_[Capacity]{};
  int size_ = 0;
};

class bounded_text {
 public:
  constexpr operator std::string_view() const { return {letters_, size_}; }
  [[nodiscard]] constexpr const char* c_str() const { return letters_; }
  [[nodiscard]] constexpr bool contains(char letter) const {
    for (std::size_t i = 0; i < size_; ++i) {
      if (letters_[i] == letter) return true;
    }
    return false;
  }

  /// False if there is no room.
  constexpr bool add(char letter) {
    if (size_ + 1 == sizeof(letters_)) return false;
    letters_[size_++] = letter;
    return true;
  }

  constexpr bool add(std::string_view more) {
    for (const char letter : more) {
      if (!add(letter)) return false;
    }
    return true;
  }

 private:
  char letters_[32]{};
  std::size_t size_ = 0;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
