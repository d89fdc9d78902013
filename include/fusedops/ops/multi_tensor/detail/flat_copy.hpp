// out = factor x, between a list and one vector that holds its tensors end to end. A block has a chunk of one tensor.
#pragma once

#include "../../../device/tensor_list/piece_map.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T, class Flat, bool ToFlat>
struct flat_copy {
  using own_type = std::remove_const_t<T>;
  using flat_type = std::remove_const_t<Flat>;
  using map = std::conditional_t<ToFlat, piece_map<flat_type, own_type>, piece_map<own_type, flat_type>>;
  static constexpr int piece_size = map::piece_size;

  tensor_list<T> tensors;
  Flat* flat;
  scalar factor;

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const {
    T* own = piece.of(tensors).data;
    Flat* in_flat = flat + starts_of(table_of(tensors))[piece.tensor] + piece.first;
    const auto scale = [times = factor.get()](float x) { return exact_multiply(times, x); };
    if constexpr (ToFlat) {
      map::run(piece.size, scale, in_flat, own);
    } else {
      map::run(piece.size, scale, own, in_flat);
    }
  }
};

template <bool ToFlat, class Arch, class T, class Flat>
status run_flat_copy(const basic_context<Arch>& ctx, const tensor_list<T>& tensors, vector_view<Flat> flat,
                     const scalar& factor) {
  call op(ctx, ToFlat ? "flatten" : "unflatten", 1);
  declare_list<!ToFlat>(op, "tensors", tensors, "tensors", table_of(tensors));
  op.same_length("flat", flat.size, "the list", tensors.elements(), "in all");
  if constexpr (ToFlat) {
    op.writes_elements("flat", flat);
  } else {
    op.reads_elements("flat", flat);
  }
  op.reads_scalar("factor", factor);
  launch_list(op, table_of(tensors), flat_copy<T, Flat, ToFlat>{tensors, flat.data, factor});
  return op.result();
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
