// to = from, between fp32 values in two forms of storage. A thread owns the same packs of both.
#pragma once

#include "list_access.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class From, class To>
struct conversion {
  static constexpr int size = pack_size_for<float>();
  static constexpr int packs = 4;
  static constexpr int piece_size = packs * size * list_threads;

  From from;
  To to;

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const {
    using source = list_access<From>;
    const source in(piece, from);
    const list_access<To> out(piece, to);
    if (!in.template is_aligned<size>() || !out.template is_aligned<size>() || piece.size % size != 0) {
      return piece.for_each_ragged_pack<size>([&](const auto& at) { out.store(at, source::values(in.load(at)), {}); });
    }
    typename source::template loaded<size> loaded[packs];
    FUSEDOPS_UNROLL
    for (int i = 0; i < packs; ++i) loaded[i] = in.load(aligned_site<size>(piece, i));
    FUSEDOPS_UNROLL
    for (int i = 0; i < packs; ++i) out.store(aligned_site<size>(piece, i), source::values(loaded[i]), {});
  }
};

/// `model` has the name of `from`.
template <class Arch, class From, class To>
status convert(const basic_context<Arch>& ctx, const char* name, const model_list& model, const From& from,
               const char* to_name, const To& to) {
  call op(ctx, name, 1);
  list_access<From>::declare(op, model.name, from, model);
  list_access<To>::declare(op, to_name, to, model);
  launch_list(op, model.table, conversion<From, To>{from, to});
  return op.result();
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
