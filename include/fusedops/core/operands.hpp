// The memory that one call reads and writes. Declaring it is what validates it.
#pragma once

#include "footprint.hpp"
#include "heads.hpp"
#include "status.hpp"

FUSEDOPS_BEGIN_NAMESPACE

namespace FUSEDOPS_DETAIL {
struct operand_access;
}  // namespace detail

/// Collects a call's tensors, keeps the first error among them, and notes whether whole aligned packs fit them all.
///
/// Nothing that is written may overlap another operand, with one exception: a matrix may be written exactly over a
/// matrix that is read, because every op reads an element before it writes the same position.
class operands {
 public:
  /// Tensors that the kernel accesses with `load_pack` and `store_pack`.
  template <class T>
  void reads(const char* name, matrix_view<T> view) {
    add(name, view, packed | elementwise);
  }
  template <class T>
  void reads(const char* name, vector_view<T> view) {
    add(name, detail::as_row(view), packed);
  }
  template <class T>
  void writes(const char* name, matrix_view<T> view) {
    static_assert(!std::is_const_v<T>, "fusedops: an output must be a view of non-const elements");
    add(name, view, packed | elementwise | written);
  }

  /// Tensors that the kernel indexes by itself. Their alignment does not decide which kernel runs.
  template <class T>
  void reads_elements(const char* name, vector_view<T> view) {
    add(name, detail::as_row(view), 0);
  }
  template <class T>
  void reads_elements(const char* name, const heads_view<T>& view) {
    add(name, view.data, view.shape, view.strides, detail::bytes_of<T>, 0);
  }
  template <class T>
  void writes_elements(const char* name, vector_view<T> view) {
    static_assert(!std::is_const_v<T>, "fusedops: an output must be a view of non-const elements");
    add(name, detail::as_row(view), written);
  }

  /// Fails the call with `invalid_argument` and a printf-style message, unless the condition holds.
  template <class... Values>
  void require(bool condition, const char* format, Values... values) {
    if (!condition) fail(status_code::invalid_argument, format, values...);
  }

 protected:
  operands(const char* op, int pack_size) : op_(op), pack_size_(pack_size) {}

  friend struct detail::operand_access;

  static constexpr unsigned written = 1;
  static constexpr unsigned packed = 2;
  static constexpr unsigned elementwise = 4;
  static constexpr unsigned list_storage = 8;

  struct entry {
    const char* name;
    const void* data;
    detail::footprint bytes;
    int element_bytes;
    unsigned use;
    std::uint64_t result;  ///< if not zero, another operand that writes the same result may be the same memory
  };

  template <class... Values>
  void fail(status_code code, const char* format, Values... values) {
    if (!result_.ok()) return;
    if constexpr (sizeof...(Values) == 0) {
      result_ = status::error(code, op_, "%s", format);
    } else {
      result_ = status::error(code, op_, format, printable(values)...);
    }
  }

  template <class T>
  void add(const char* name, matrix_view<T> view, unsigned use, std::uint64_t result = 0) {
    add(name, view.data, {view.rows, view.cols}, view.stride, detail::bytes_of<T>, use, result);
  }

  void add(const char* name, const void* data, extents shape, index_t stride, int element_bytes, unsigned use,
           std::uint64_t result) {
    const auto address = static_cast<index_t>(detail::address_of(data));
    require(shape.rows >= 0 && shape.cols >= 0, "%s has a negative extent: %lld x %lld", name, shape.rows, shape.cols);
    require(stride >= 0, "%s has the negative row stride %lld", name, stride);
    if (!result_.ok() || shape.rows == 0 || shape.cols == 0) return;
    const double span = static_cast<double>(shape.rows) * static_cast<double>(detail::larger(stride, shape.cols));
    require(span < 0x1p56, "%s is larger than any memory: %lld x %lld with row stride %lld", name, shape.rows,
            shape.cols, stride);
    require(data != nullptr, "%s is null but has %lld x %lld elements", name, shape.rows, shape.cols);
    require((use & written) == 0 || shape.rows == 1 || stride >= shape.cols,
            "%s has row stride %lld, less than its %lld columns", name, stride, shape.cols);
    if (!result_.ok()) return;
    detail::footprint bytes{address, shape.cols * element_bytes};
    bytes.repeat(shape.rows, stride * element_bytes);
    record({name, data, bytes, element_bytes, use, result}, stride);
  }

  void add(const char* name, const void* data, const head_extents& shape, const head_strides& given, int element_bytes,
           unsigned use) {
    const head_strides strides = detail::used_strides(shape, given);
    require((shape.batch | shape.tokens | shape.heads | shape.size) >= 0,
            "%s has a negative extent: %lld x %lld x %lld x %lld", name, shape.batch, shape.tokens, shape.heads,
            shape.size);
    if (!result_.ok() || detail::is_empty(shape)) return;
    const detail::footprint::axis axes[] = {
        {shape.batch, strides.batch}, {shape.tokens, strides.token}, {shape.heads, strides.head}};
    const auto require_of_strides = [&](bool condition, const char* problem) {
      require(condition, "%s (%lld x %lld x %lld x %lld, with the strides %lld, %lld and %lld) %s", name, shape.batch,
              shape.tokens, shape.heads, shape.size, given.batch, given.token, given.head, problem);
    };
    auto elements = static_cast<double>(shape.size);
    for (const auto& axis : axes) {
      elements *= static_cast<double>(axis.count);
      require_of_strides(axis.step >= 0, "has a negative stride");
      require_of_strides(static_cast<double>(axis.count) * static_cast<double>(axis.step) + elements < 0x1p56,
                         "is larger than any memory");
    }
    require_of_strides(data != nullptr, "is null");
    if (!result_.ok()) return;
    detail::footprint bytes{static_cast<index_t>(detail::address_of(data)), shape.size * element_bytes};
    for (const auto& axis : axes) bytes.repeat(axis.count, axis.step * element_bytes);
    require_of_strides((use & written) == 0 || bytes.is_nested(),
                       "is an output, so each stride must step over all that has a smaller one");
    record({name, data, bytes, element_bytes, use, 0}, strides.batch | strides.token | strides.head);
  }

  /// `stride_bits` has every bit that one of the operand's strides has.
  void record(entry added, index_t stride_bits) {
    require((added.bytes.begin & (added.element_bytes - 1)) == 0,
            "%s is at %p, which is not aligned to its %d-byte elements", added.name, added.data, added.element_bytes);
    require(count_ < capacity, "%s is one operand too many; the limit is %d", added.name, capacity);
    if (!result_.ok()) return;
    if (is_mirrored_) added.use &= ~elementwise;
    for (int i = 0; i < count_; ++i) require_apart(entries_[i], added);
    entries_[count_++] = added;
    const int access_bytes = detail::smaller(16, pack_size_ * added.element_bytes);
    const index_t offset_bits = added.bytes.begin | stride_bits * added.element_bytes;
    if ((added.use & packed) != 0 && (offset_bits & (access_bytes - 1)) != 0) {
      (is_mirrored_ ? misaligned_mirror_ : misaligned_) = added.name;
    }
  }

  static constexpr int capacity = 48;
  const char* op_;
  int pack_size_;
  status result_;
  const char* misaligned_ = nullptr;
  const char* misaligned_mirror_ = nullptr;
  bool is_mirrored_ = false;  ///< while the operands of a transposed output are declared
  int count_ = 0;
  entry entries_[capacity];

 private:
  // Lets "%lld" print an index_t, which is `long` on some platforms.
  static long long printable(long value) { return value; }
  template <class T>
  static T printable(T value) {
    return value;
  }

  void require_apart(const entry& a, const entry& b) {
    if (((a.use | b.use) & written) == 0 || !detail::overlap(a.bytes, b.bytes)) return;
    if (a.result != 0 && a.result == b.result && a.bytes.same_as(b.bytes)) return;
    const bool may_coincide = (a.use & b.use & elementwise) != 0 && (a.use & b.use & written) == 0;
    require(may_coincide && a.bytes.same_as(b.bytes) && a.element_bytes == b.element_bytes,
            "%s (at %p) overlaps %s (at %p)%s", b.name, b.data, a.name, a.data,
            may_coincide ? "; in place, both must have the same address, stride and element size" : "");
  }
};

namespace FUSEDOPS_DETAIL {

inline void require_same_shape(operands& call, const char* name, extents shape, const char* model_name, extents model,
                               const char* hint = "") {
  call.require(shape.rows == model.rows && shape.cols == model.cols, "%s is %lld x %lld, %s is %lld x %lld%s", name,
               shape.rows, shape.cols, model_name, model.rows, model.cols, hint);
}

/// What the library's own inputs and outputs declare beyond the public members.
struct operand_access {
  /// For the result of every operand that is raised to the call's amax.
  static constexpr std::uint64_t amax_result = 1;

  /// A matrix that the kernel indexes by itself.
  template <class T>
  static void indexes(operands& call, const char* name, matrix_view<T> view, std::uint64_t result = 0) {
    call.add(name, view, std::is_const_v<T> ? 0 : operands::written, result);
  }

  /// Heads whose alignment counts. They are written unless they are const. With `in_step`, an output may have the
  /// footprint of an input; the op must then check that the two have the same strides.
  template <class T>
  static void uses(operands& call, const char* name, const heads_view<T>& view, bool in_step = false) {
    const unsigned use = (std::is_const_v<T> ? 0 : operands::written) | (in_step ? operands::elementwise : 0);
    call.add(name, view.data, view.shape, view.strides, bytes_of<T>, use | operands::packed);
  }

  /// A matrix whose packs are not read in step with the outputs, so that it can never be written in place.
  template <class T>
  static void gathers(operands& call, const char* name, matrix_view<T> view) {
    call.add(name, view, operands::packed);
  }

  /// The same for a matrix that is written.
  template <class T>
  static void scatters(operands& call, const char* name, matrix_view<T> view) {
    static_assert(!std::is_const_v<T>, "fusedops: an output must be a view of non-const elements");
    call.add(name, view, operands::packed | operands::written);
  }

  /// The table of a list. Two lists may have the same one only if they put the same `contents` there.
  static void looks_up(operands& call, const char* name, vector_view<const char> table, std::uint64_t contents) {
    const footprint bytes{static_cast<index_t>(address_of(table.data)), table.size};
    for (int i = 0; i < call.count_; ++i) {
      const operands::entry& other = call.entries_[i];
      if (other.use != operands::list_storage || table.size == 0 || !overlap(other.bytes, bytes)) continue;
      call.require(other.bytes.same_as(bytes) && other.result == contents,
                   "%s shares its storage with another list; each needs its own", name);
      return;
    }
    call.add("a list's storage", as_row(table), operands::list_storage, contents);
  }

  static void rule_out_aligned(operands& call, const char* name) { call.misaligned_ = name; }

  template <class Output>
  static void declare_mirrored(operands& call, const char* name, const Output& output) {
    call.is_mirrored_ = !call.is_mirrored_;
    output.declare(call, name);
    call.is_mirrored_ = !call.is_mirrored_;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
