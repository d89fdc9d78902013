#include <fusedops/dist/halo_exchange.hpp>
#include <fusedops/dist/peer_halo_exchange.hpp>
#include <fusedops/dist/reduce_amax.hpp>
#include <fusedops/dist/vocab_parallel_cross_entropy.hpp>

#include "lone_rank.hpp"
#include "named_context.hpp"

fo::status call(const context<struct reduce_amax_single>& ctx, vector<float> amaxes) {
  return fo::reduce_amax(ctx, lone_rank{}, amaxes);
}

fo::status call(const context<struct halo_exchange_staged>& ctx, matrix<bf16> x) {
  return fo::halo_exchange(ctx, lone_rank{}, x, 8);
}

fo::status call(const context<struct halo_exchange_by_peers>& ctx, fo::halo_mailbox& mailbox, matrix<float> x) {
  const fo::status opened = mailbox.open(ctx, lone_rank{}, 1024);
  const fo::status exchanged = opened.ok() ? fo::peer_halo_exchange(ctx, mailbox, x, 8) : opened;
  return exchanged.ok() ? mailbox.close(ctx, lone_rank{}) : exchanged;
}

fo::status call(const context<struct vocab_parallel_composite>& ctx, matrix<bf16> logits, vector<std::int64_t> labels,
                vector<float> loss) {
  return fo::vocab_parallel_cross_entropy_with_grad(ctx, lone_rank{}, logits, {0, logits.cols}, labels, loss, logits);
}

fo::status call(const context<struct vocab_parallel_backward>& ctx, vector<float> dloss, matrix<float> logits,
                vector<std::int32_t> labels, vector<float> logsumexp) {
  return fo::vocab_parallel_cross_entropy_backward(ctx, lone_rank{}, dloss, logits, {0, logits.cols}, labels, logsumexp,
                                                   logits);
}
