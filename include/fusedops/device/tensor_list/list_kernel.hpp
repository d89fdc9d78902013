// The multi-tensor skeleton: a block takes a piece of one tensor, which it finds in the table's prefix sum.
//
// A formula has `operator()(const list_piece&)`, and `piece_size`, which divides the chunk size. It may have
// `min_blocks`, and `threads` in place of `list_threads`, which `piece_map` assumes.
#pragma once

#include "../pack_access.hpp"
#include "tensor_list.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

inline constexpr int list_threads = 256;

template <class Formula, class = void>
inline constexpr int list_threads_of = list_threads;
template <class Formula>
inline constexpr int list_threads_of<Formula, std::void_t<decltype(Formula::threads)>> = Formula::threads;

/// The elements [first, first + size) of one tensor, in every list of a call.
struct list_piece {
  index_t block;
  int tensor;
  index_t first;
  int size;
  int threads;  ///< of the block: a constant, as formulas are inlined

  template <class T>
  FUSEDOPS_DEVICE matrix_view<T> of(const tensor_list<T>& list) const {
    return {static_cast<T*>(table_of(list).entries[tensor].data) + first, 1, size, 0};
  }

  /// Calls `visit(site)` for the thread's packs. Whether they are aligned is decided here, for each piece, from the
  /// views that `visit` uses. `Unroll` suits a visit that only loads: its loads then overlap.
  template <int Size, int Unroll, class Visit, class... T>
  FUSEDOPS_DEVICE void for_each_pack(Visit visit, const matrix_view<T>&... views) const {
    const int step = threads * Size;
    const int own = device::thread_index() * Size;
    if (size % Size == 0 && (... && is_aligned_for<pack<std::remove_const_t<T>, Size>>(views.data))) {
      FUSEDOPS_NO_UNROLL
      for (int start = 0; start < size; start += Unroll * step) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < Unroll; ++i) {
          visit(site_at<Size, true>(0, true, start + i * step + own, size, 0, 0));
        }
      }
    } else {
      for_each_ragged_pack<Size>(visit);
    }
  }

  /// The same for a piece of any size and alignment. Whole waves visit together.
  template <int Size, class Visit>
  FUSEDOPS_DEVICE void for_each_ragged_pack(Visit visit) const {
    const int lane = device::thread_index() & (device::wave_size() - 1);
    FUSEDOPS_NO_UNROLL
    for (int col = device::thread_index() * Size; col - lane * Size < size; col += threads * Size) {
      // Otherwise the compiler carries several addresses for each list, and this rare loop decides the occupancy.
      visit(site_at<Size, false>(0, true, kept(col), size, lane, device::wave_size()));
    }
  }
};

template <class Formula>
struct list_kernel {
  static constexpr int max_threads = list_threads_of<Formula>;
  static constexpr int min_blocks = min_blocks_of<Formula>;
  static constexpr int pieces_per_chunk = list_chunk / Formula::piece_size;

  Formula formula;
  const list_entry* entries;
  const tensor_range* buckets;
  int bucket_shift;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t chunk = block / pieces_per_chunk;
    const int tensor = tensor_of_chunk(entries, buckets[chunk >> bucket_shift], chunk);
    const index_t first = (block - entries[tensor].first_chunk * pieces_per_chunk) * Formula::piece_size;
    const index_t rest = entries[tensor].size - first;
    if (first >= 0 && rest > 0)  // a stale handle's buckets could lead before the tensor
      formula(
          list_piece{block, tensor, first, static_cast<int>(smaller<index_t>(rest, Formula::piece_size)), max_threads});
  }
};

template <class Formula, class Arch>
void launch_list(call<Arch>& op, const list_table& table, const Formula& formula, int shared_bytes = 0) {
  op.launch({table.chunks * list_kernel<Formula>::pieces_per_chunk, list_threads_of<Formula>, shared_bytes},
            list_kernel<Formula>{formula, table.entries, buckets_of(table), table.bucket_shift});
}

/// Requires that the list match `model` tensor for tensor, and returns its first tensor. The host keeps no other, but
/// that is enough to catch one list given in two roles.
template <class T, class Arch>
vector_view<T> check_list(call<Arch>& op, const char* name, const tensor_list<T>& list, const char* model_name,
                          const list_table& model) {
  const list_table& table = table_of(list);
  op.require(table.device >= 0, "%s was not built by make_tensor_list", name);
  if (op.ok() && table.device != op.facts().device) {
    op.fail(status_code::wrong_device, "%s is a list on device %d, the context is for device %d", name, table.device,
            op.facts().device);
  }
  op.require(table.count == model.count, "%s has %d tensors, %s has %d", name, table.count, model_name, model.count);
  op.require(table.sizes_hash == model.sizes_hash, "%s and %s differ in their tensors' sizes (%lld and %lld in all)",
             name, model_name, table.elements, model.elements);
  operand_access::looks_up(op, name, bytes_of_table(table), table.addresses_hash);
  return {static_cast<T*>(table.first_data), table.first_size};
}

/// Declares a list that shares no memory with an output.
template <bool Written, class T, class Arch>
void declare_list(call<Arch>& op, const char* name, const tensor_list<T>& list, const char* model_name,
                  const list_table& model) {
  const vector_view<T> first = check_list(op, name, list, model_name, model);
  if constexpr (Written) {
    op.writes_elements(name, first);
  } else {
    op.reads_elements(name, first);
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
