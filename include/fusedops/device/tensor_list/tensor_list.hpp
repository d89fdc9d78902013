// A list of tensors whose table lives on the device, so that one launch covers them all.
#pragma once

#include "../../arch/call.hpp"
#include "../pack.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: the public list holds these.
namespace detail {

/// Tensors are cut into chunks of this many elements, which are numbered through the whole list.
inline constexpr int list_chunk = 8192;

struct list_entry {
  void* data;  ///< the list's type says whether it may be written
  index_t size;
  index_t first_chunk;
};

/// What the host remembers of a table.
struct list_table {
  const list_entry* entries = nullptr;
  int count = 0;
  int device = -1;       ///< negative until the list has been built
  int bucket_shift = 0;  ///< from a chunk to its bucket
  index_t chunks = 0;
  index_t elements = 0;
  std::uint64_t sizes_hash = 0;
  std::uint64_t addresses_hash = 0;
  void* first_data = nullptr;  ///< of the first tensor that is not empty
  index_t first_size = 0;
};

/// Each tensor's first element, counted through the whole list. They follow the entries, whose search never needs them.
FUSEDOPS_HOST_DEVICE const index_t* starts_of(const list_table& table) {
  return reinterpret_cast<const index_t*>(table.entries + table.count);
}

struct alignas(8) tensor_range {
  int first;
  int count;
};

/// The chunks are cut into at most `count` equal buckets, and these are the tensors that each one touches. A search
/// of the whole table would be a dozen dependent loads, which a short block cannot hide.
FUSEDOPS_HOST_DEVICE const tensor_range* buckets_of(const list_table& table) {
  return reinterpret_cast<const tensor_range*>(starts_of(table) + table.count);
}

/// The last tensor that starts at or before the chunk. An empty one shares its start with the next, and so loses.
FUSEDOPS_DEVICE int tensor_of_chunk(const list_entry* entries, tensor_range among, index_t chunk) {
  FUSEDOPS_NO_UNROLL
  while (among.count > 1) {
    const int half = among.count / 2;
    if (entries[among.first + half].first_chunk <= chunk) among.first += half;
    among.count -= half;
  }
  return among.first;
}

inline constexpr index_t table_bytes_per_tensor = sizeof(list_entry) + sizeof(index_t) + sizeof(tensor_range);

inline vector_view<const char> bytes_of_table(const list_table& table) {
  return {reinterpret_cast<const char*>(table.entries), table.count * table_bytes_per_tensor};
}

constexpr std::uint64_t hash_with(std::uint64_t hash, std::uint64_t next) {
  const std::uint64_t mixed = (hash + next + 1) * 0x9E3779B97F4A7C15U;
  return mixed ^ (mixed >> 29);
}

struct list_insides {
  template <class List>
  FUSEDOPS_HOST_DEVICE static auto& table(List& list) {
    return list.table_;
  }
};

}  // namespace detail

/// A handle that `make_tensor_list` fills. It stays valid while the tensors and the table's storage do.
template <class T>
class tensor_list {
 public:
  using value_type = std::remove_const_t<T>;

  [[nodiscard]] int count() const { return table_.count; }
  [[nodiscard]] index_t elements() const { return table_.elements; }

 private:
  friend struct detail::list_insides;
  detail::list_table table_;
};

/// Device bytes for the table of `count` tensors, at any alignment.
FUSEDOPS_HIDDEN inline std::size_t tensor_list_bytes(std::size_t count) {
  detail::workspace_layout storage;
  storage.add<char>(static_cast<index_t>(count) * detail::table_bytes_per_tensor);
  return storage.bytes();
}

namespace FUSEDOPS_DETAIL {

template <class T>
FUSEDOPS_HOST_DEVICE const list_table& table_of(const tensor_list<T>& list) {
  return list_insides::table(list);
}

template <class T>
tensor_list<T> list_with(const list_table& table) {
  tensor_list<T> list;
  list_insides::table(list) = table;
  return list;
}

/// The entries travel as kernel arguments. Unlike a copy from host memory, that never waits and can be captured.
struct write_table_kernel {
  static constexpr int max_threads = 160;
  list_entry* to;
  index_t* starts;
  index_t first_start;
  int count;
  list_entry entries[max_threads];

  FUSEDOPS_DEVICE void operator()(index_t /*block*/) const {
    const int own = device::thread_index();
    if (own >= count) return;
    to[own] = entries[own];
    index_t start = first_start;
    for (int i = 0; i < own; ++i) start += entries[i].size;
    starts[own] = start;
  }
};

struct write_buckets_kernel {
  static constexpr int max_threads = 64;
  list_table table;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t bucket = block * max_threads + device::thread_index();
    if (bucket >= table.count) return;
    const int first = tensor_of_chunk(table.entries, {0, table.count}, bucket << table.bucket_shift);
    const int last = tensor_of_chunk(table.entries, {0, table.count}, ((bucket + 1) << table.bucket_shift) - 1);
    const_cast<tensor_range*>(buckets_of(table))[bucket] = {first, last - first + 1};
  }
};

/// The entries must be written first.
template <class Arch>
void write_buckets(call<Arch>& op, list_table& table) {
  while (index_t{table.count} << table.bucket_shift < table.chunks) ++table.bucket_shift;
  constexpr int threads = write_buckets_kernel::max_threads;
  op.launch({ceil_div(index_t{table.count}, threads), threads}, write_buckets_kernel{table});
}

/// Fails the call if a tensor is bad, or shares memory with the table or, in a list that can be written, with another.
template <class T, class Arch>
void check_tensors(call<Arch>& op, const vector_view<T>* tensors, int count, vector_view<char> storage) {
  const auto bytes_of_view = [](auto view) {
    const index_t bytes = view.size * bytes_of<typename decltype(view)::value_type>;
    return footprint{static_cast<index_t>(address_of(view.data)), bytes};
  };
  index_t lowest = INT64_MAX;
  index_t highest = 0;
  for (int i = 0; i < count && op.ok(); ++i) {
    const vector_view<T> tensor = tensors[i];
    op.require(tensor.size >= 0 && tensor.size < (index_t{1} << 56), "tensor %d has the size %lld", i, tensor.size);
    if (!op.ok() || tensor.size == 0) continue;
    op.require(tensor.data != nullptr, "tensor %d is null but has %lld elements", i, tensor.size);
    op.require(address_of(tensor.data) % sizeof(T) == 0, "tensor %d is at %p, which is not aligned to its elements", i,
               static_cast<const void*>(tensor.data));
    const footprint own = bytes_of_view(tensor);
    op.require(!overlap(own, bytes_of_view(storage)), "tensor %d overlaps storage", i);
    if (op.ok() && !is_reachable(tensor.data, op.facts(), op.context().stream())) {
      op.fail(status_code::wrong_device, "tensor %d (at %p) is not memory that device %d can access", i,
              static_cast<const void*>(tensor.data), op.facts().device);
    }
    // Allocators mostly hand out rising or falling addresses, which need no search.
    const bool is_among_earlier = own.begin < highest && own.end() > lowest;
    for (int j = 0; !std::is_const_v<T> && is_among_earlier && j < i; ++j) {
      op.require(!overlap(own, bytes_of_view(tensors[j])), "tensor %d overlaps tensor %d", i, j);
    }
    lowest = smaller(lowest, own.begin);
    highest = larger(highest, own.end());
  }
}

}  // namespace detail

/// Writes the table of `count` tensors into `storage`, which is `tensor_list_bytes(count)` bytes of device memory, and
/// makes `list` stand for them. `tensors` is a host array, and is free again when the call returns.
///
/// Tensors may be empty and have any alignment. Unless `T` is const, they must not overlap. On an error, `list` and
/// `storage` are unchanged.
template <class Arch, class T>
FUSEDOPS_HIDDEN status make_tensor_list(const basic_context<Arch>& ctx, const vector_view<T>* tensors,
                                        std::size_t count, void* storage, std::size_t storage_bytes,
                                        tensor_list<T>& list) {
  detail::call op(ctx, "make_tensor_list", 1);
  op.require(count <= INT32_MAX / 2, "%zu tensors are too many", count);
  op.require(tensors != nullptr || count == 0, "tensors is null but count is %zu", count);
  if (!op.ok()) return op.result();
  const std::size_t needed = tensor_list_bytes(count);
  op.require(storage_bytes >= needed, "storage has %zu bytes, %zu tensors need %zu", storage_bytes, count, needed);
  const auto table_memory = vector(static_cast<char*>(storage), static_cast<index_t>(needed));
  op.writes_elements("storage", table_memory);
  if (op.ready()) detail::check_tensors(op, tensors, static_cast<int>(count), table_memory);
  if (!op.ok()) return op.result();

  detail::list_table table;
  auto* entries = count > 0 ? detail::workspace_layout::locate<detail::list_entry>(storage, 0) : nullptr;
  table.entries = entries;
  table.count = static_cast<int>(count);
  table.device = ctx.device();
  for (int first = 0; first < table.count; first += detail::write_table_kernel::max_threads) {
    detail::write_table_kernel batch{};
    batch.to = entries + first;
    batch.starts = const_cast<index_t*>(detail::starts_of(table)) + first;
    batch.first_start = table.elements;
    batch.count = detail::smaller(table.count - first, detail::write_table_kernel::max_threads);
    for (int i = 0; i < batch.count; ++i) {
      const vector_view<T> tensor = tensors[first + i];
      batch.entries[i] = {const_cast<std::remove_const_t<T>*>(tensor.data), tensor.size, table.chunks};
      table.chunks += detail::ceil_div(tensor.size, detail::list_chunk);
      table.elements += tensor.size;
      table.sizes_hash = detail::hash_with(table.sizes_hash, static_cast<std::uint64_t>(tensor.size));
      table.addresses_hash = detail::hash_with(table.addresses_hash, detail::address_of(tensor.data));
      if (table.first_size == 0) {
        table.first_data = batch.entries[i].data;
        table.first_size = tensor.size;
      }
    }
    op.launch({1, batch.count}, batch);
  }
  detail::write_buckets(op, table);
  if (op.ok()) list = detail::list_with<T>(table);
  return op.result();
}

FUSEDOPS_END_NAMESPACE
