// A test's tensor of heads: guarded, poisoned device memory in any axis order, and the float64 values that it was
// given. Values are always listed in the order [batch, tokens, heads, size], whatever the strides are.
#pragma once

#include <array>
#include <fusedops/core/heads.hpp>
#include <memory>

#include "problem_spec.hpp"

namespace fusedops_test {

/// The axes are 0 for the batch, 1 for the tokens and 2 for the heads. All sizes are in elements.
struct heads_placement {
  std::array<int, 3> order{0, 1, 2};  ///< from the outermost axis
  index_t offset = 0;
  std::array<index_t, 3> gaps{};     ///< after each entry of an axis
  std::array<bool, 3> broadcasts{};  ///< axes with a stride of zero, whose first entry stands for all

  /// Unless it is dense, it has any order and gaps, which keep 16-byte alignment if it is padded.
  static heads_placement drawn(arrangement layout, random_source& random) {
    heads_placement place;
    if (layout == arrangement::dense) return place;
    for (int i = 2; i > 0; --i) std::swap(place.order[i], place.order[random.below(i + 1)]);
    const index_t step = layout == arrangement::padded ? 8 : 1;
    place.offset = step * random.below(8);
    for (index_t& gap : place.gaps) gap = step * random.below(3);
    return place;
  }

  /// Entries of `axis` lie more than 2^30 elements apart, which costs address space but few pages.
  static heads_placement far_apart(int axis) {
    heads_placement place{{axis, (axis + 1) % 3, (axis + 2) % 3}};
    place.gaps[axis] = index_t{1} << 30;
    return place;
  }
};

/// What a call is given. Tests of bad arguments spoil it.
struct raw_heads {
  char* data = nullptr;
  fo::head_extents shape;
  fo::head_strides strides;
};

inline index_t count_of(const fo::head_extents& shape) { return shape.batch * shape.tokens * shape.heads * shape.size; }

inline index_t flat_index(const fo::head_extents& shape, index_t sample, index_t token, index_t head) {
  return ((sample * shape.tokens + token) * shape.heads + head) * shape.size;
}

/// The memory of one tensor, or of several that are packed along the axis of heads.
class heads_memory {
 public:
  heads_memory(const fo::head_extents& shape, index_t element_bytes, const heads_placement& place)
      : rows(lay_out(shape, element_bytes, place)), given(rows.poisoned_image()), shape_(shape) {
    rows.upload(given);
  }

 private:
  // `lay_out` fills these, so they come before `rows`.
  std::array<index_t, 3> strides_{};
  int outermost_ = 0;
  index_t element_bytes_ = 0;

 public:
  const guarded_rows rows;  ///< one for each entry of the outermost axis
  guarded_rows::image given;

  [[nodiscard]] fo::head_strides strides() const { return {strides_[0], strides_[1], strides_[2]}; }

  /// Of a head's first byte in an image.
  [[nodiscard]] index_t place_of(const std::array<index_t, 3>& at) const {
    index_t inner = 0;
    for (int axis = 0; axis < 3; ++axis) inner += axis == outermost_ ? 0 : at[axis] * strides_[axis];
    return rows.place_of(strides_[outermost_] == 0 ? 0 : at[outermost_]) + inner * element_bytes_;
  }

  [[nodiscard]] bool guards_intact(guarded_rows::image copy) const {
    for (index_t i = 0; shape_.size > 0 && i < shape_.batch * shape_.tokens * shape_.heads; ++i) {
      const index_t token = i / shape_.heads;
      const index_t place = place_of({token / shape_.tokens, token % shape_.tokens, i % shape_.heads});
      std::memset(&copy[place], poison, shape_.size * element_bytes_);
    }
    return copy == rows.poisoned_image();
  }

 private:
  row_geometry lay_out(const fo::head_extents& shape, index_t element_bytes, const heads_placement& place) {
    const index_t extents[] = {shape.batch, shape.tokens, shape.heads};
    outermost_ = place.order[0];
    element_bytes_ = element_bytes;
    row_geometry geometry{};
    index_t span = shape.size;
    for (int level = 2; level >= 0; --level) {
      const int axis = place.order[level];
      const index_t stored = place.broadcasts[axis] ? 1 : extents[axis];
      const index_t step = span + place.gaps[axis];
      strides_[axis] = place.broadcasts[axis] ? 0 : step;
      geometry = {stored, span * element_bytes, step * element_bytes, place.offset * element_bytes, 0};
      span = stored * step;
    }
    return geometry;
  }

  fo::head_extents shape_;
};

/// It starts poisoned.
class heads_tensor {
 public:
  const std::string name;
  const dtype type;
  const fo::head_extents shape;
  raw_heads view;

  heads_tensor(std::string label, dtype element, const fo::head_extents& extents, const heads_placement& place = {})
      : name(std::move(label)),
        type(element),
        shape(extents),
        memory_(std::make_shared<heads_memory>(extents, size_of(element), place)) {
    view = {memory_->rows.begin(), shape, memory_->strides()};
  }

  /// Some heads of `whole`, as q is of a packed QKV. The two share their memory and its guards.
  heads_tensor(std::string label, const heads_tensor& whole, index_t first_head, index_t heads)
      : name(std::move(label)),
        type(whole.type),
        shape{whole.shape.batch, whole.shape.tokens, heads, whole.shape.size},
        view{whole.view.data + first_head * whole.view.strides.head * size_of(type), shape, whole.view.strides},
        memory_(whole.memory_),
        first_head_(first_head) {}

  [[nodiscard]] index_t size() const { return count_of(shape); }
  [[nodiscard]] const guarded_rows& storage() const { return memory_->rows; }

  /// Of a head's first element among the values.
  [[nodiscard]] index_t index(index_t sample, index_t token, index_t head) const {
    return flat_index(shape, sample, token, head);
  }

  template <class T>
  [[nodiscard]] fo::heads_view<T> as_heads() const {
    if (view.data != nullptr && dtype_of<std::remove_const_t<T>> != type)
      throw std::logic_error(name + " is viewed as another dtype");
    return {reinterpret_cast<T*>(view.data), view.shape, view.strides};
  }

  /// What `assign` was given, as rounded and broadcast. Kernels do not change it.
  [[nodiscard]] const numbers& values() const { return values_; }
  double operator[](index_t i) const { return values_[i]; }

  /// A shorter list of values is repeated.
  void assign(const numbers& pattern) {
    const auto period = static_cast<index_t>(pattern.size());
    for_each_element([&](index_t i, index_t place) {
      encode(type, round_to(type, pattern[i < period ? i : i % period]), &memory_->given[place]);
    });
    values_ = decoded(memory_->given);
    restore();
  }

  /// Undoes what kernels wrote, in all tensors that share the memory.
  void restore() const { memory_->rows.upload(memory_->given); }

  /// What the device holds now.
  [[nodiscard]] numbers read() const { return decoded(storage().download()); }

  /// Empty if the device holds what is expected, and the guards are intact.
  [[nodiscard]] std::string complaint(const expectation& expected) const {
    guarded_rows::image now = storage().download();
    const std::string wrong = differences(decoded(now), expected);
    return memory_->guards_intact(std::move(now)) ? wrong : "memory around " + name + " was written. " + wrong;
  }

  void expect(const expectation& expected) const { check_no_complaint(complaint(expected)); }
  [[nodiscard]] bool guards_intact() const { return memory_->guards_intact(storage().download()); }

  /// For known answers: a shorter list is repeated, and `error` is allowed before the one rounding.
  void expect_near(const numbers& pattern, double error) const {
    expectation expected(size());
    for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = {pattern[i % pattern.size()], error};
    expect(expected);
  }

  [[nodiscard]] bool is_unchanged() const { return storage().download() == memory_->given; }
  void expect_unchanged() const { check_no_complaint(is_unchanged() ? "" : name + " was written"); }

  /// The first wrong element, how many there are, and the box around them. Empty if there is none.
  [[nodiscard]] std::string differences(const numbers& actual, const expectation& expected) const {
    if (actual.size() != expected.size()) return "the reference for " + name + " has another size";
    std::string first;
    index_t count = 0;
    index_t not_finite = 0;
    std::array<index_t, 4> low{};
    std::array<index_t, 4> high{};
    for (index_t i = 0; i < size(); ++i) {
      if (expected[i].admits(actual[i], type)) continue;
      const index_t head = i / shape.size;
      const index_t token = head / shape.heads;
      const std::array<index_t, 4> at{token / shape.tokens, token % shape.tokens, head % shape.heads, i % shape.size};
      if (count++ == 0) {
        low = high = at;
        first = text("%s[%ld][%ld][%ld][%ld] is %.6g, not %.6g +- %.2g", name.c_str(), at[0], at[1], at[2], at[3],
                     actual[i], expected[i].value, expected[i].error);
      }
      not_finite += std::isfinite(actual[i]) ? 0 : 1;
      for (int axis = 0; axis < 4; ++axis) {
        low[axis] = std::min(low[axis], at[axis]);
        high[axis] = std::max(high[axis], at[axis]);
      }
    }
    if (count == 0) return "";
    return first + text(
                       "; %ld of %ld wrong (%ld not finite), in samples %ld-%ld, tokens %ld-%ld, heads %ld-%ld, "
                       "columns %ld-%ld",
                       count, size(), not_finite, low[0], high[0], low[1], high[1], low[2], high[2], low[3], high[3]);
  }

 private:
  /// From the last to the first, so that what is broadcast ends up as the first entry's.
  template <class Visit>
  void for_each_element(Visit visit) const {
    const index_t element_bytes = size_of(type);
    for (index_t head = shape.batch * shape.tokens * shape.heads - 1; head >= 0; --head) {
      const index_t token = head / shape.heads;
      const index_t place =
          memory_->place_of({token / shape.tokens, token % shape.tokens, first_head_ + head % shape.heads});
      for (index_t col = 0; col < shape.size; ++col) visit(head * shape.size + col, place + col * element_bytes);
    }
  }

  [[nodiscard]] numbers decoded(const guarded_rows::image& image) const {
    numbers result(size());
    for_each_element([&](index_t i, index_t place) { result[i] = decode(type, &image[place]); });
    return result;
  }

  std::shared_ptr<heads_memory> memory_;
  index_t first_head_ = 0;
  numbers values_;
};

}  // namespace fusedops_test
