// One call of an op: its checks, its share of the workspace, and its launches.
#pragma once

#include "../core/key_window.hpp"
#include "../core/operands.hpp"
#include "launch.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Lays arrays out in a workspace. The size query and the op run the same plan over it, so they cannot disagree.
class workspace_layout {
 public:
  /// Returns the array's offset.
  template <class T>
  std::size_t add(index_t count) {
    const std::size_t offset = used_;
    used_ += round_up(static_cast<std::size_t>(larger<index_t>(count, 0)) * sizeof(T), alignment);
    return offset;
  }

  /// Includes the slack that lets the workspace start anywhere.
  [[nodiscard]] std::size_t bytes() const { return used_ == 0 ? 0 : used_ + alignment; }

  template <class T>
  static T* locate(void* workspace, std::size_t offset) {
    if (workspace == nullptr) return nullptr;
    const std::size_t padding = round_up(address_of(workspace), alignment) - address_of(workspace);
    return reinterpret_cast<T*>(static_cast<char*>(workspace) + padding + offset);
  }

 private:
  static constexpr std::size_t alignment = 256;
  std::size_t used_ = 0;
};

/// Hands out parts of a workspace, for plans that several parties add to. With no workspace it only counts.
class workspace_claims {
 public:
  explicit workspace_claims(void* workspace = nullptr, std::size_t bytes = 0) : workspace_(workspace), bytes_(bytes) {}

  template <class T>
  T* take(index_t count) {
    const std::size_t offset = layout_.add<T>(count);
    return needed() <= bytes_ ? workspace_layout::locate<T>(workspace_, offset) : nullptr;
  }

  [[nodiscard]] std::size_t needed() const { return layout_.bytes(); }

 private:
  workspace_layout layout_;
  void* workspace_;
  std::size_t bytes_;
};

/// The checks that do not depend on the architecture.
class call_checks : public operands {
 public:
  using operands::fail;

  call_checks(const char* op, int pack_size) : operands(op, pack_size) {}

  [[nodiscard]] bool ok() const { return result_.ok(); }
  [[nodiscard]] const status& result() const { return result_; }

  [[nodiscard]] int pack_size() const { return pack_size_; }

  /// The name of an operand that rules out aligned packs, or null.
  [[nodiscard]] const char* misaligned() const { return misaligned_; }
  [[nodiscard]] bool has_misaligned_mirror() const { return misaligned_mirror_ != nullptr; }

  void reads_scalar(const char* name, const scalar& value) {
    if (value.is_on_device) reads_elements(name, vector(value.pointer, 1));
  }

  void same_shape(const char* name, extents shape, const char* model_name, extents model, const char* hint = "") {
    require_same_shape(*this, name, shape, model_name, model, hint);
  }

  void same_heads(const char* name, const head_extents& shape, const head_extents& wanted, const char* reason,
                  const char* model_name = "") {
    require(shape.batch == wanted.batch && shape.tokens == wanted.tokens && shape.heads == wanted.heads &&
                shape.size == wanted.size,
            "%s is %lld x %lld x %lld x %lld, it must be %lld x %lld x %lld x %lld %s%s", name, shape.batch,
            shape.tokens, shape.heads, shape.size, wanted.batch, wanted.tokens, wanted.heads, wanted.size, reason,
            model_name);
  }

  void check_window(const key_window& window) {
    require(smaller(window.left, window.right) >= key_window::unbounded,
            "the window is %lld keys to the left and %lld to the right; each must be at least 0, or unbounded",
            window.left, window.right);
  }

  /// `axis` is "rows" or "columns".
  void same_length(const char* name, index_t size, const char* model_name, index_t expected, const char* axis) {
    require(size == expected, "%s has %lld elements, %s has %lld %s", name, size, model_name, expected, axis);
  }

  /// An output, with a value for each row or column, that the caller may leave out.
  template <class T>
  void writes_optional(const char* name, vector_view<T> view, const char* model_name, index_t expected,
                       const char* axis) {
    if (is_given(view)) same_length(name, view.size, model_name, expected, axis);
    writes_elements(name, view);
  }

  /// NaN is in no range.
  void in_range(const char* name, double value, double low, double high) {
    require(value >= low && value <= high, "%s is %g, it must be in [%g, %g]", name, value, low, high);
  }

 protected:
  void use_workspace(void* memory, std::size_t available, std::size_t needed) {
    if (needed > available) {
      fail(status_code::workspace_too_small, "the workspace has %zu bytes, this call needs %zu", available, needed);
    }
    writes_elements("workspace", vector(static_cast<char*>(memory), static_cast<index_t>(needed)));
  }

  void check_placement(const device_facts& facts, stream_t stream, const char* target) {
    if (ok()) result_ = check_device(op_, facts, target);
    for (int i = 0; i < count_ && ok(); ++i) {
      if (!is_reachable(entries_[i].data, facts, stream)) {
        fail(status_code::wrong_device, "%s (at %p) is not memory that device %d can access", entries_[i].name,
             entries_[i].data, facts.device);
      }
    }
  }
};

/// An op declares all of its operands, then launches. After the first error, launches do nothing.
template <class Arch>
class call : public call_checks {
 public:
  call(const basic_context<Arch>& ctx, const char* op, int pack_size) : call_checks(op, pack_size), ctx_(ctx) {}

  [[nodiscard]] const basic_context<Arch>& context() const { return ctx_; }
  [[nodiscard]] const device_facts& facts() const { return facts_of(ctx_); }

  [[nodiscard]] workspace_claims claims() const { return workspace_claims(ctx_.workspace(), ctx_.workspace_bytes()); }
  void uses_workspace(std::size_t bytes) { use_workspace(ctx_.workspace(), ctx_.workspace_bytes(), bytes); }

  template <class T>
  [[nodiscard]] T* scratch(std::size_t offset) const {
    return ok() ? workspace_layout::locate<T>(ctx_.workspace(), offset) : nullptr;
  }

  std::uint32_t* uses_fault_word() {
    if (ctx_.fault_word() != nullptr) writes_elements("fault word", vector(ctx_.fault_word(), 1));
    return ctx_.fault_word();
  }

  /// Ends the declarations. True if the device may be used.
  bool ready() {
    if (!placement_checked_) check_placement(facts(), ctx_.stream(), Arch::name);
    placement_checked_ = true;
    return ok();
  }

  template <class Kernel>
  void launch(const launch_shape& shape, const Kernel& kernel) {
    if (ready()) result_ = enqueue(ctx_, op_, shape, kernel);
  }

 private:
  const basic_context<Arch>& ctx_;
  bool placement_checked_ = false;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
