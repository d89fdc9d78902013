// A problem on lists of tensors: `rows` of them, with up to `cols` elements each.
//
// A list is one flat operand. The gaps between its tensors hold ordinary values, which a kernel that strays changes.
#pragma once

#include <fusedops/device/tensor_list/tensor_list.hpp>

#include "variant.hpp"

namespace fusedops_test {

class list_problem : public problem {
 public:
  struct span {
    index_t first, size;
  };

  std::vector<span> spans;

 protected:
  /// Under `usage::mixed` the tensors are ragged, some are empty, and only some are aligned.
  list_problem(const problem_spec& spec, int list_count) : problem(spec) {
    for (index_t i = 0; i < rows; ++i) {
      const bool is_ragged = use() == usage::mixed && i != rows / 2;
      const index_t size = !is_ragged ? cols : random.one_in(5) ? 0 : 1 + random.below(cols);
      spans.push_back({flat_size_ + (is_ragged && random.one_in(2) ? random.below(8) : 0), size});
      flat_size_ = (spans.back().first + size) / 8 * 8 + 8;
    }
    const fo::extents table{1, static_cast<index_t>(fo::tensor_list_bytes(rows))};
    for (int i = 0; i < list_count; ++i) {
      tables_.push_back(std::make_unique<buffer<std::uint8_t>>(table, numbers{}, placement{i}));
    }
  }

  operand& list(const char* name, dtype type, bool is_read, bool is_written) {
    operand& added = input(name, role::free_vector, type, {1, flat_size_}, is_read || is_written);
    added.is_read = is_read;
    added.is_written = is_written;
    return added;
  }

  /// Keeps the first error in `result`. `T` may be const.
  template <class T, class Context>
  fo::tensor_list<T> build(const Context& ctx, const operand& flat, int table, fo::status& result) const {
    std::vector<fo::vector_view<T>> views;
    views.reserve(spans.size());
    for (const span& each : spans) {
      views.push_back({each.size == 0 ? nullptr : flat.data<std::remove_const_t<T>>() + each.first, each.size});
    }
    fo::tensor_list<T> built;
    const buffer<std::uint8_t>& storage = *tables_[table];
    if (result.ok())
      result = fo::make_tensor_list(ctx, views.data(), views.size(), storage.pointer(), storage.size(), built);
    return built;
  }

  template <class Visit>
  void for_each_element(Visit visit) const {
    for (const span& each : spans) {
      for (index_t i = each.first; i < each.first + each.size; ++i) visit(i);
    }
  }

  void expect_tables_in_bounds() const {
    for (const auto& table : tables_) table->expect_guards_intact();
  }

 private:
  index_t flat_size_ = 0;
  std::vector<std::unique_ptr<buffer<std::uint8_t>>> tables_;
};

}  // namespace fusedops_test
