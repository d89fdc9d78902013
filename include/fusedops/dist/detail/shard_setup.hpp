// Checks a model's tensors, divides the caller's storage, and fills it.
#pragma once

#include <new>

#include "../../device/clear.hpp"
#include "../../ops/multi_tensor/scale_tensors.hpp"
#include "rank_call.hpp"
#include "shard_contents.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The checks that the layout rests on.
template <class Tensor>
void check_shard_sizes(call_checks& op, const Tensor* tensors, std::size_t count, int states) {
  constexpr index_t most_elements = index_t{1} << 54;
  op.require(count >= 1 && count <= INT32_MAX / 2, "count is %zu, it must be in [1, %d]", count, INT32_MAX / 2);
  op.require(tensors != nullptr, "tensors is null");
  op.in_range("states", states, 0, most_shard_states);
  index_t elements = 0;
  for (std::size_t i = 0; i < count && op.ok(); ++i) {
    const Tensor& each = tensors[i];
    const bool fits = each.param.size >= 0 && each.param.size <= most_elements - elements;
    op.require(fits, "tensor %zu has the size %lld", i, each.param.size);
    op.require(each.grad.size == each.param.size, "tensor %zu has %lld elements, its gradient has %lld", i,
               each.param.size, each.grad.size);
    const int before = i == 0 ? 0 : tensors[i - 1].bucket;
    op.require(each.bucket == before || (i > 0 && each.bucket == before + 1),
               "tensor %zu is in bucket %d; buckets must start at 0 and rise by at most 1", i, each.bucket);
    if (fits) elements += each.param.size;
  }
}

/// Points `shard` into the storage of `claims`, and returns the room for its lists' tables.
template <class Tensor, class Param, class Grad, class Wire>
char* claim_shard_storage(workspace_claims& claims, const Tensor* tensors, int count,
                          shard_contents<Param, Grad, Wire>& shard) {
  constexpr int lists_of_bucket = 6;
  index_t largest_part = 0;
  std::size_t table_bytes = (2 + shard.state_count) * tensor_list_bytes(count);
  list_table pieces;
  lay_out_buckets(
      tensors, count, shard.rank, shard.ranks,
      [&](const bucket_span& span) {
        shard.elements += span.part;
        largest_part = larger(largest_part, span.part);
        table_bytes += lists_of_bucket * tensor_list_bytes(span.tensors);
      },
      [&](int /*tensor*/, const bucket_place& place) { pieces.chunks += ceil_div(place.size, list_chunk); });
  const auto norm_bytes = static_cast<index_t>(l2_norm_plan(pieces).workspace.bytes());
  shard.reduced = claims.take<Wire>(shard.elements);
  shard.values = claims.take<float>((1 + shard.state_count) * shard.elements);
  shard.staging = claims.take<char>(largest_part * shard.ranks * larger(bytes_of<Param>, bytes_of<Wire>));
  shard.norm_workspace = {claims.take<char>(norm_bytes), norm_bytes};
  shard.verdict = claims.take<shard_verdict>(1);
  return claims.take<char>(static_cast<index_t>(table_bytes));
}

/// Null, and the call fails, if the host has no memory.
template <class T>
std::unique_ptr<T[]> host_array(call_checks& op, int count) {
  std::unique_ptr<T[]> array(op.ok() ? new (std::nothrow) T[static_cast<std::size_t>(count)] : nullptr);
  if (array == nullptr) op.fail(status_code::launch_failed, "the host has no memory for %d tensors", count);
  return array;
}

/// Builds a shard whose storage has been claimed. `Call` is a `rank_call`.
template <class Call, class Tensor, class Param, class Grad, class Wire>
class shard_builder {
 public:
  shard_builder(Call& op, const Tensor* tensors, int count, shard_contents<Param, Grad, Wire>& shard, char* tables)
      : op_(op), tensors_(tensors), count_(count), shard_(shard), next_table_(tables) {}

  /// It writes to the device only once all else has succeeded.
  void build(vector_view<char> storage) {
    check_memory("param", storage, [&](int i) { return tensors_[i].param; });
    check_memory("grad", storage, [&](int i) { return tensors_[i].grad; });
    prepare_host();
    if (!op_.ok()) return;
    make_shard_lists();
    launch_clear(op_, vector(shard_.values, (1 + shard_.state_count) * shard_.elements));
    launch_clear(op_, vector(reinterpret_cast<float*>(shard_.verdict), bytes_of<shard_verdict> / bytes_of<float>));
    for (int i = 0; i < shard_.bucket_count; ++i) {
      bucket& each = shard_.buckets[i];
      make_bucket_lists(each);
      op_.run([&] { return scale_tensors(op_.context(), each.params, 1, each.staged_params); });
      op_.run([&] { return scale_tensors(op_.context(), each.staged_masters, 1, each.masters); });
    }
  }

 private:
  using bucket = shard_bucket<Param, Grad, Wire>;

  template <class ViewOf>
  auto views(int first, int count, ViewOf view_of) {
    auto all = host_array<decltype(view_of(0))>(op_, count);
    for (int i = 0; i < count && all != nullptr; ++i) all[i] = view_of(first + i);
    return all;
  }

  template <class ViewOf>
  void check_memory(const char* member, vector_view<char> storage, ViewOf view_of) {
    const auto all = views(0, count_, view_of);
    op_.run([&] {
      call of_member(op_.context(), member, 1);
      check_tensors(of_member, all.get(), count_, storage);
      return of_member.result();
    });
  }

  void prepare_host() {
    shard_.bucket_count = shard_.awaited_buckets = tensors_[count_ - 1].bucket + 1;
    shard_.buckets = host_array<bucket>(op_, shard_.bucket_count);
    shard_.places = host_array<bucket_place>(op_, count_);
    if (!op_.ok()) return;
    const auto create = [&](stream_event& event) {
      if (const char* problem = event.create()) op_.fail(status_code::launch_failed, "%s", problem);
    };
    create(shard_.crossing);
    lay_out_buckets(
        tensors_, count_, shard_.rank, shard_.ranks,
        [&](const bucket_span& span) {
          bucket& each = shard_.buckets[tensors_[span.first_tensor].bucket];
          each.span = span;
          create(each.gathered);
        },
        [&](int tensor, const bucket_place& place) { shard_.places[tensor] = place; });
  }

  template <class T, class ViewOf>
  void make_list(tensor_list<T>& list, int first, int count, ViewOf view_of) {
    const auto all = views(first, count, [&](int i) { return vector_view<T>(view_of(i)); });
    const std::size_t bytes = tensor_list_bytes(count);
    op_.run([&] { return make_tensor_list(op_.context(), all.get(), count, next_table_, bytes, list); });
    next_table_ += bytes;
  }

  void make_shard_lists() {
    const bucket_place* places = shard_.places.get();
    make_list(shard_.grads, 0, count_,
              [&](int i) { return vector(shard_.reduced + places[i].in_shard, places[i].size); });
    for (int array = 0; array <= shard_.state_count; ++array) {
      make_list(array == 0 ? shard_.masters : shard_.states[array - 1], 0, count_,
                [&](int i) { return shard_.piece_of(array, i); });
    }
  }

  void make_bucket_lists(bucket& each) {
    const bucket_place* places = shard_.places.get();
    auto* staged_grads = reinterpret_cast<Wire*>(shard_.staging);
    auto* staged_params = reinterpret_cast<Param*>(shard_.staging);
    Param* own_part = staged_params + shard_.rank * each.span.part;
    const auto make = [&](auto& list, auto view_of) {
      make_list(list, each.span.first_tensor, each.span.tensors, view_of);
    };
    make(each.grads, [&](int i) { return tensors_[i].grad; });
    make(each.staged_grads, [&](int i) { return vector(staged_grads + places[i].in_bucket, tensors_[i].grad.size); });
    make(each.params, [&](int i) { return tensors_[i].param; });
    make(each.staged_params,
         [&](int i) { return vector(staged_params + places[i].in_bucket, tensors_[i].param.size); });
    make(each.masters, [&](int i) { return shard_.piece_of(0, i); });
    make(each.staged_masters, [&](int i) { return vector(own_part + places[i].in_part, places[i].size); });
  }

  Call& op_;
  const Tensor* tensors_;
  int count_;
  shard_contents<Param, Grad, Wire>& shard_;
  char* next_table_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
