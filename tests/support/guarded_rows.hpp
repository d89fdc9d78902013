// Rows of bytes in device memory, with poison before, between and after them.
#pragma once

#include <algorithm>

#include "device_memory.hpp"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace fusedops_test {

/// All in bytes, but for the counts of rows.
struct row_geometry {
  index_t rows;
  index_t row_bytes;
  index_t stride;
  index_t offset;        ///< of the first row from an aligned address
  index_t leading_rows;  ///< further rows before these, which no image covers
};

/// The host reads and writes the rows through an image of them and their guards. It leaves out most of a huge gap.
class guarded_rows {
 public:
  using image = std::vector<char>;

  explicit guarded_rows(const row_geometry& geometry)
      : geometry_(geometry),
        memory_(2 * guard + geometry.offset + span(geometry.leading_rows + geometry.rows, geometry.stride)) {
    forbid_guards(true);
  }
  guarded_rows(const guarded_rows&) = delete;
  guarded_rows& operator=(const guarded_rows&) = delete;
  ~guarded_rows() { forbid_guards(false); }

  [[nodiscard]] const device_memory& memory() const { return memory_; }
  [[nodiscard]] char* begin() const { return memory_.data() + guard + geometry_.offset; }
  [[nodiscard]] index_t leading_bytes() const { return geometry_.leading_rows * geometry_.stride; }

  [[nodiscard]] image poisoned_image() const {
    return image(front_guard() + span(geometry_.rows, image_stride()) + guard, poison);
  }
  [[nodiscard]] index_t place_of(index_t row) const { return front_guard() + row * image_stride(); }

  void upload(const image& from) const {
    for_each_run(from, [&](char* device, index_t place, index_t bytes) { copy_bytes(device, &from[place], bytes); });
  }

  [[nodiscard]] image download() const {
    image to = poisoned_image();
    for_each_run(to, [&](char* device, index_t place, index_t bytes) { copy_bytes(&to[place], device, bytes); });
    return to;
  }

  [[nodiscard]] bool guards_intact(image copy) const {
    for (index_t row = 0; row < geometry_.rows; ++row) std::memset(&copy[place_of(row)], poison, geometry_.row_bytes);
    return copy == poisoned_image();
  }

 private:
  static constexpr index_t guard = 256;

  [[nodiscard]] index_t span(index_t rows, index_t stride) const {
    return rows == 0 ? 0 : (rows - 1) * stride + geometry_.row_bytes;
  }
  [[nodiscard]] index_t front_guard() const { return geometry_.leading_rows == 0 ? guard : 0; }
  [[nodiscard]] index_t image_stride() const { return std::min(geometry_.stride, geometry_.row_bytes + 2 * guard); }

  template <class Copy>
  void for_each_run(const image& whole, Copy copy) const {
    const index_t runs = image_stride() == geometry_.stride ? 1 : geometry_.rows;
    const index_t bytes = runs == 1 ? static_cast<index_t>(whole.size()) : image_stride();
    forbid_guards(false);
    for (index_t run = 0; run < runs; ++run) {
      copy(begin() + leading_bytes() + run * geometry_.stride - front_guard(), run * bytes, bytes);
    }
    forbid_guards(true);
  }

  /// Lets AddressSanitizer catch a read outside the tensor, even one whose value is dropped.
  void forbid_guards([[maybe_unused]] bool forbidden) const {
#if defined(__SANITIZE_ADDRESS__)
    const auto mark = forbidden ? __asan_poison_memory_region : __asan_unpoison_memory_region;
    mark(memory_.data(), guard + geometry_.offset);
    mark(memory_.data() + memory_.bytes() - guard, guard);
#endif
  }

  row_geometry geometry_;
  device_memory memory_;
};

}  // namespace fusedops_test
