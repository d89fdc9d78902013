// What a context borrows: a stream, a fault word and a workspace.
#pragma once

#include <fusedops/arch/context.hpp>
#include <memory>

#include "tensor.hpp"

namespace fusedops_test {

class environment {
 public:
  fo::stream_t stream{};
  int multiprocessor_cap = 0;
  std::size_t workspace_shortfall = 0;  ///< bytes to withhold from what a call asks for

  template <class Arch = fo::arch::native>
  [[nodiscard]] fo::basic_context<Arch> context() const {
    fo::basic_context<Arch> ctx{stream};
    ctx.set_multiprocessor_cap(multiprocessor_cap);
    ctx.set_fault_word(fault_word_.pointer());
    return ctx;
  }

  /// The workspace is poisoned, misaligned and, unless a larger one was reserved, no longer than asked for.
  template <class Arch>
  void lend_workspace(fo::basic_context<Arch>& ctx, std::size_t bytes) {
    asked_bytes_ = bytes;
    if (bytes == 0) return;
    reserve_workspace(static_cast<index_t>(bytes));
    ctx.set_workspace(workspace_->pointer(), bytes - workspace_shortfall);
  }

  void reserve_workspace(index_t bytes) {
    if (workspace_ != nullptr && workspace_->size() >= bytes) return;
    workspace_ = std::make_unique<buffer<std::uint8_t>>(fo::extents{1, bytes}, numbers{}, placement{1});
  }

  [[nodiscard]] std::size_t asked_bytes() const { return asked_bytes_; }

  void expect_faults(std::uint32_t bits) const {
    INFO("fault word and workspace");
    fault_word_.expect_near({static_cast<double>(bits)}, 0);
    if (workspace_ != nullptr) workspace_->expect_guards_intact();
  }

  void expect_unchanged() const {
    INFO("fault word and workspace");
    fault_word_.expect_unchanged();
    if (workspace_ != nullptr) workspace_->expect_unchanged();
  }

 private:
  buffer<std::uint32_t> fault_word_{{1, 1}, {0}};
  std::unique_ptr<buffer<std::uint8_t>> workspace_;
  std::size_t asked_bytes_ = 0;
};

}  // namespace fusedops_test
