// Communicators, and the ops across ranks.
#include <fusedops/dist/communicator.hpp>
#include <fusedops/dist/halo_exchange.hpp>
#include <fusedops/dist/moe/combine.hpp>
#include <fusedops/dist/moe/dispatch.hpp>
#include <fusedops/dist/moe/make_plan.hpp>
#include <fusedops/dist/mpi.hpp>
#include <fusedops/dist/optimizer_shard.hpp>
#include <fusedops/dist/peer_halo_exchange.hpp>
#include <fusedops/dist/reduce_amax.hpp>
#include <fusedops/dist/sharded_adam.hpp>
#include <fusedops/dist/sharded_lamb.hpp>
#include <fusedops/dist/sync_batch_norm.hpp>
#include <fusedops/dist/vocab_parallel_cross_entropy.hpp>
#if !defined(FUSEDOPS_HOST)
#include <fusedops/dist/nccl.hpp>
#endif

#include "pins.hpp"

namespace api::across_ranks {

static_assert(count_from_zero({fo::wire_type::f32, fo::wire_type::f16, fo::wire_type::bf16, fo::wire_type::i32,
                               fo::wire_type::i64}));
static_assert(count_from_zero({fo::reduce_op::sum, fo::reduce_op::max}));

// It has only the members that the manual asks for, so no op may come to need another.
template <class Inner>
struct forwarding {
  const Inner* inner;
  [[nodiscard]] int rank() const { return inner->rank(); }
  [[nodiscard]] int size() const { return inner->size(); }
  fo::status all_reduce(fo::stream_t stream, void* values, fo::index_t count, fo::wire_type type,
                        fo::reduce_op how) const {
    return inner->all_reduce(stream, values, count, type, how);
  }
  fo::status reduce_scatter(fo::stream_t stream, const void* all, void* own, fo::index_t own_count,
                            fo::wire_type type) const {
    return inner->reduce_scatter(stream, all, own, own_count, type);
  }
  fo::status all_gather(fo::stream_t stream, const void* own, void* all, fo::index_t own_bytes) const {
    return inner->all_gather(stream, own, all, own_bytes);
  }
  template <class TransferAt>
  fo::status exchange(fo::stream_t stream, int count, const TransferAt& transfer_at) const {
    static_assert(is<fo::transfer, decltype(transfer_at(0))>);
    return inner->exchange(stream, count, transfer_at);
  }
};
#if defined(FUSEDOPS_HOST)
using communicator = forwarding<fo::mpi_communicator>;
#else
using communicator = forwarding<fo::nccl_communicator>;
static_assert(std::is_constructible_v<fo::nccl_communicator, ncclComm_t>);
#endif
static_assert(std::is_constructible_v<fo::mpi_communicator, MPI_Comm>);

inline void norm_forward(const fo::context& ctx, const communicator& ranks, matrix_in x, vector_in weight,
                         vector_in bias, matrix_out y, const fo::batch_norm_options& options) {
  has_type<std::size_t>(fo::sync_batch_norm_workspace_bytes(ctx, ranks, x, weight, bias, y, options));
  has_type<std::size_t>(fo::sync_batch_norm_workspace_bytes(ctx, ranks, x, weight, bias, y));
  has_type<fo::status>(fo::sync_batch_norm(ctx, ranks, x, weight, bias, y, options));
  has_type<fo::status>(fo::sync_batch_norm(ctx, ranks, x, weight, bias, y));
}

inline void norm_backward(const fo::context& ctx, const communicator& ranks, matrix_in dy, matrix_in x,
                          vector_in weight, vector_in bias, floats_in mean, floats_in rstd, matrix_out dx,
                          vector_out dweight, vector_out dbias, const fo::batch_norm_backward_options& options) {
  has_type<std::size_t>(fo::sync_batch_norm_backward_workspace_bytes(ctx, ranks, dy, x, weight, bias, mean, rstd, dx,
                                                                     dweight, dbias, options));
  has_type<std::size_t>(
      fo::sync_batch_norm_backward_workspace_bytes(ctx, ranks, dy, x, weight, bias, mean, rstd, dx, dweight, dbias));
  has_type<fo::status>(
      fo::sync_batch_norm_backward(ctx, ranks, dy, x, weight, bias, mean, rstd, dx, dweight, dbias, options));
  has_type<fo::status>(fo::sync_batch_norm_backward(ctx, ranks, dy, x, weight, bias, mean, rstd, dx, dweight, dbias));
}

inline void split_vocabulary(const fo::context& ctx, const communicator& ranks, matrix_in logits,
                             const fo::vocab_shard& shard, ints_in labels, floats_out loss, floats_in dloss,
                             floats_in logsumexp, matrix_out dlogits, const fo::cross_entropy_options& options) {
  has_type<std::size_t>(
      fo::vocab_parallel_cross_entropy_workspace_bytes(ctx, ranks, logits, shard, labels, loss, options));
  has_type<std::size_t>(fo::vocab_parallel_cross_entropy_workspace_bytes(ctx, ranks, logits, shard, labels, loss));
  has_type<fo::status>(fo::vocab_parallel_cross_entropy(ctx, ranks, logits, shard, labels, loss, options));
  has_type<fo::status>(fo::vocab_parallel_cross_entropy(ctx, ranks, logits, shard, labels, loss));
  static_assert(is<fo::status, decltype(fo::vocab_parallel_cross_entropy<fo::fixed_width<128>>(
                                   ctx, ranks, logits, shard, labels, loss, options))>);
  has_type<std::size_t>(fo::vocab_parallel_cross_entropy_with_grad_workspace_bytes(ctx, ranks, logits, shard, labels,
                                                                                   loss, dlogits, options));
  has_type<std::size_t>(
      fo::vocab_parallel_cross_entropy_with_grad_workspace_bytes(ctx, ranks, logits, shard, labels, loss, dlogits));
  has_type<fo::status>(
      fo::vocab_parallel_cross_entropy_with_grad(ctx, ranks, logits, shard, labels, loss, dlogits, options));
  has_type<fo::status>(fo::vocab_parallel_cross_entropy_with_grad(ctx, ranks, logits, shard, labels, loss, dlogits));
  static_assert(is<fo::status, decltype(fo::vocab_parallel_cross_entropy_with_grad<fo::fixed_width<128>>(
                                   ctx, ranks, logits, shard, labels, loss, dlogits, options))>);
  has_type<std::size_t>(fo::vocab_parallel_cross_entropy_backward_workspace_bytes(ctx, ranks, dloss, logits, shard,
                                                                                  labels, logsumexp, dlogits, options));
  has_type<std::size_t>(fo::vocab_parallel_cross_entropy_backward_workspace_bytes(ctx, ranks, dloss, logits, shard,
                                                                                  labels, logsumexp, dlogits));
  has_type<fo::status>(
      fo::vocab_parallel_cross_entropy_backward(ctx, ranks, dloss, logits, shard, labels, logsumexp, dlogits, options));
  has_type<fo::status>(
      fo::vocab_parallel_cross_entropy_backward(ctx, ranks, dloss, logits, shard, labels, logsumexp, dlogits));
  static_assert(is<fo::status, decltype(fo::vocab_parallel_cross_entropy_backward<fo::fixed_width<128>>(
                                   ctx, ranks, dloss, logits, shard, labels, logsumexp, dlogits, options))>);
}

inline void largest(const fo::context& ctx, const communicator& ranks, floats_out amaxes) {
  has_type<fo::status>(fo::reduce_amax(ctx, ranks, amaxes));
}

inline void halos(const fo::context& ctx, const communicator& ranks, matrix_out x, fo::index_t halo,
                  const fo::peer_halo_exchange_options& options) {
  has_type<std::size_t>(fo::halo_exchange_workspace_bytes(ctx, ranks, x, halo));
  has_type<fo::status>(fo::halo_exchange(ctx, ranks, x, halo));
  fo::halo_mailbox mailbox;
  has_type<fo::status>(mailbox.open(ctx, ranks, 1024));
  has_type<bool>(mailbox.is_open());
  has_type<fo::status>(fo::peer_halo_exchange(ctx, mailbox, x, halo, options));
  has_type<fo::status>(fo::peer_halo_exchange(ctx, mailbox, x, halo));
  has_type<fo::status>(mailbox.close(ctx, ranks));
}

inline void planning(const fo::context& ctx, const communicator& ranks, const fo::moe_plan_shape& shape, void* storage,
                     ints_out host_counts, fo::matrix_view<const std::int32_t> experts,
                     const fo::moe_make_plan_options& options) {
  const std::size_t bytes = fo::moe_plan_bytes(ranks, shape);
  fo::moe_plan plan(shape, storage, bytes, host_counts);
  plan = fo::moe_plan(shape, storage, bytes);
  has_type<std::size_t>(fo::moe_make_plan_workspace_bytes(ctx, ranks, experts, plan, options));
  has_type<std::size_t>(fo::moe_make_plan_workspace_bytes(ctx, ranks, experts, plan));
  has_type<fo::status>(fo::moe_make_plan(ctx, ranks, experts, plan, options));
  has_type<fo::status>(fo::moe_make_plan(ctx, ranks, experts, plan));
  has_type<fo::index_t>(plan.received_rows());
}

inline void dispatching(const fo::context& ctx, const communicator& ranks, matrix_in x, const fo::moe_plan& plan,
                        float_matrix_in weights, matrix_out xr, fo::matrix_view<std::int32_t> experts_r,
                        float_matrix_out weights_r, matrix_in dxr, float_matrix_in dweights_r, matrix_out dx,
                        float_matrix_out dweights) {
  has_type<std::size_t>(fo::moe_dispatch_workspace_bytes(ctx, ranks, x, plan, weights, xr, experts_r, weights_r));
  has_type<fo::status>(fo::moe_dispatch(ctx, ranks, x, plan, weights, xr, experts_r, weights_r));
  static_assert(is<fo::status, decltype(fo::moe_dispatch<fo::fixed_width<128>>(ctx, ranks, x, plan, weights, xr,
                                                                               experts_r, weights_r))>);
  has_type<std::size_t>(fo::moe_dispatch_backward_workspace_bytes(ctx, ranks, dxr, plan, dweights_r, dx, dweights));
  has_type<fo::status>(fo::moe_dispatch_backward(ctx, ranks, dxr, plan, dweights_r, dx, dweights));
  static_assert(is<fo::status, decltype(fo::moe_dispatch_backward<fo::fixed_width<128>>(ctx, ranks, dxr, plan,
                                                                                        dweights_r, dx, dweights))>);
}

inline void combining(const fo::context& ctx, const communicator& ranks, matrix_in yr, const fo::moe_plan& plan,
                      matrix_out y, matrix_in dy, matrix_out dyr) {
  has_type<std::size_t>(fo::moe_combine_workspace_bytes(ctx, ranks, yr, plan, y));
  has_type<fo::status>(fo::moe_combine(ctx, ranks, yr, plan, y));
  static_assert(is<fo::status, decltype(fo::moe_combine<fo::fixed_width<128>>(ctx, ranks, yr, plan, y))>);
  has_type<std::size_t>(fo::moe_combine_backward_workspace_bytes(ctx, ranks, dy, plan, dyr));
  has_type<fo::status>(fo::moe_combine_backward(ctx, ranks, dy, plan, dyr));
  static_assert(is<fo::status, decltype(fo::moe_combine_backward<fo::fixed_width<128>>(ctx, ranks, dy, plan, dyr))>);
}

static_assert(is<fo::optimizer_shard<fo::bf16, float, float>, fo::optimizer_shard<fo::bf16, float>>);

struct sharded_training {
  fo::context ctx;
  communicator ranks;
  fo::optimizer_shard<fo::bf16, float> shard;
  std::int64_t* step;
  void make(const fo::sharded_tensor<fo::bf16, float>* tensors, std::size_t count, void* storage,
            const fo::optimizer_shard_options& options) {
    has_type<std::size_t>(fo::optimizer_shard_bytes(ranks, tensors, count, shard));
    const std::size_t storage_bytes = fo::optimizer_shard_bytes(ranks, tensors, count, shard, options);
    has_type<fo::status>(fo::make_optimizer_shard(ctx, ranks, tensors, count, storage, storage_bytes, shard, options));
    has_type<fo::status>(fo::make_optimizer_shard(ctx, ranks, tensors, count, storage, storage_bytes, shard));
  }
  void read() const {
    has_type<fo::tensor_list<const float>>(shard.grads());
    has_type<fo::tensor_list<float>>(shard.masters());
    has_type<fo::tensor_list<float>>(shard.state(0));
    has_type<const float*>(shard.grad_norm());
    has_type<const std::int32_t*>(shard.skipped());
    const fo::optimizer_piece piece = shard.piece(0);
    has_type<fo::index_t>(piece.first);
    has_type<floats_out>(piece.master);
    has_type<floats_out>(piece.states[5]);
  }

  void move(int bucket) {
    has_type<fo::status>(fo::reduce_gradients(ctx, ranks, shard, bucket));
    has_type<fo::status>(fo::gather_parameters(ctx, ranks, shard));
    has_type<fo::status>(fo::await_parameters(ctx, shard, bucket));
    has_type<fo::status>(fo::await_parameters(ctx, shard));
  }
  void by(const fo::adam_options& options) {
    has_type<fo::status>(fo::sharded_adam(ctx, ranks, shard, step, options));
    has_type<fo::status>(fo::sharded_adam(ctx, ranks, shard, step));
  }
  void by(const fo::adamw_options& options) {
    has_type<fo::status>(fo::sharded_adamw(ctx, ranks, shard, step, options));
    has_type<fo::status>(fo::sharded_adamw(ctx, ranks, shard, step));
  }
  void by(const fo::lamb_options& options) {
    has_type<std::size_t>(fo::sharded_lamb_workspace_bytes(ctx, ranks, shard, step, options));
    has_type<std::size_t>(fo::sharded_lamb_workspace_bytes(ctx, ranks, shard, step));
    has_type<fo::status>(fo::sharded_lamb(ctx, ranks, shard, step, options));
    has_type<fo::status>(fo::sharded_lamb(ctx, ranks, shard, step));
  }
  void by(fo::status (*update)(const fo::step_options&), const fo::step_options& control) {
    has_type<fo::status>(fo::sharded_step(ctx, ranks, shard, update, control));
    has_type<fo::status>(fo::sharded_step(ctx, ranks, shard, update));
  }
};

const test defaults([] {
  fo::transfer transfer;
  begins_with(transfer, member<int>(transfer.peer, 0), member<const void*>(transfer.send, nullptr),
              member<fo::index_t>(transfer.send_bytes, 0), member<void*>(transfer.receive, nullptr),
              member<fo::index_t>(transfer.receive_bytes, 0));

  fo::vocab_shard vocabulary;
  begins_with(vocabulary, member<fo::index_t>(vocabulary.first, 0), member<fo::index_t>(vocabulary.total, 0));

  fo::peer_halo_exchange_options halo;
  begins_with(halo, member<float>(halo.timeout_seconds, 30));

  fo::moe_plan_shape shape;
  begins_with(shape, member<fo::index_t>(shape.tokens, 0), member<fo::index_t>(shape.k, 0),
              member<fo::index_t>(shape.experts, 0), member<fo::index_t>(shape.capacity, 0));

  fo::moe_make_plan_options plan;
  begins_with(plan, member<ints_out>(plan.dropped, fo::none));

  fo::sharded_tensor<fo::bf16, float> tensor;
  begins_with(tensor, member<vector_out>(tensor.param), member<floats_in>(tensor.grad), member<int>(tensor.bucket, 0));

  fo::optimizer_shard_options shard;
  begins_with(shard, member<fo::stream_t>(shard.stream, nullptr), member<bool>(shard.mean, true),
              member<int>(shard.states, 2));
});

}  // namespace api::across_ranks
