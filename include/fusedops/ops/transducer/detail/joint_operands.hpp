// What the joint's forward and backward share.
#pragma once

#include "../../../device/elementwise.hpp"
#include "../../../device/math.hpp"
#include "../../dropout/detail/mask.hpp"
#include "../../support.hpp"
#include "sample_table.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The same columns in another row.
template <class Site>
FUSEDOPS_DEVICE Site site_in_row(Site at, index_t row, bool exists = true) {
  at.row = row;
  at.count = exists ? at.count : 0;
  at.is_inner = at.is_inner && exists;
  return at;
}

/// A thread's pack in evenly spaced rows, its lines. Only its address moves, which spares each access a multiplication.
template <class T, class Site>
class pack_lines {
 public:
  using pack_type = pack<std::remove_const_t<T>, Site::size>;

  /// Line 0 is `row`, and each other one `pitch` rows after the one before. A view that is left out may stay unread.
  FUSEDOPS_DEVICE pack_lines(const matrix_view<T>& view, const Site& at, index_t row, int pitch = 1)
      : lines_(kept_global(view.data + (view.data == nullptr ? 0 : row * view.stride + at.col)), 0, 0,
               kept(pitch * view.stride)),
        at_(at) {
    at_.col = 0;
  }

  FUSEDOPS_DEVICE T* address(int line) const { return lines_.data + line * lines_.stride; }
  FUSEDOPS_DEVICE void move_by(index_t elements) { lines_.data += elements; }
  FUSEDOPS_DEVICE void move_by_lines(int count) { lines_.data = address(count); }

  FUSEDOPS_DEVICE pack_type load(int line, bool exists) const {
    return load_pack(lines_, site_in_row(at_, line, exists));
  }

  /// The whole wave must call it, unless the site is aligned.
  FUSEDOPS_DEVICE void store(int line, bool exists, const floats<Site::size>& values) const {
    store_pack(lines_, site_in_row(at_, line, exists), to_pack<T>(values));
  }

 private:
  matrix_view<T> lines_;
  Site at_;
};

/// The matrix with a row for each node: the output, or its gradient.
struct joint_nodes {
  const char* name;
  extents shape;
};

/// A matrix with `per_sample` rows for each sample. None can be written in place, so it is declared as gathered.
template <class T>
void declare_per_sample(call_checks& op, const char* name, matrix_view<T> view, index_t batch, index_t per_sample,
                        const char* per_sample_name, const joint_nodes& nodes) {
  op.require(view.rows == batch * per_sample, "%s has %lld rows, it must have batch x %s = %lld x %lld = %lld", name,
             view.rows, per_sample_name, batch, per_sample, batch * per_sample);
  op.require(view.cols == nodes.shape.cols, "%s has %lld columns, %s has %lld", name, view.cols, nodes.name,
             nodes.shape.cols);
  if constexpr (std::is_const_v<T>) {
    operand_access::gathers(op, name, view);
  } else {
    op.writes(name, view);
  }
}

/// f and g, or their gradients.
template <class T>
void declare_joint_sides(call_checks& op, const char* f_name, matrix_view<T> f, const char* g_name, matrix_view<T> g,
                         const transducer_layout& layout, const joint_nodes& nodes) {
  if (!op.ok()) return;
  declare_per_sample(op, f_name, f, batch_of(layout), layout.max_frames, "max_frames", nodes);
  declare_per_sample(op, g_name, g, batch_of(layout), layout.max_labels + 1, "(max_labels + 1)", nodes);
}

template <class F, class G>
constexpr bool require_alike_sides() {
  constexpr bool alike = std::is_same_v<std::remove_const_t<F>, std::remove_const_t<G>>;
  static_assert(alike, "fusedops: a transducer joint's f and g must have one dtype, and so must df and dg");
  return alike;
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
