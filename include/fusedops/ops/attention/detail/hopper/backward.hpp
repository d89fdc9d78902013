// Attention's backward pass on Hopper. A block owns 128 keys of one head, and keeps their dk and dv in registers. It
// steps through the queries that see them, from the last to the first, and through each query head of the group.
//
// A warpgroup holds the transposed scores of its keys, so P and dS are first factors as they are. For dq it needs the
// dS of all 128 keys, which the two exchange in shared memory. Each then computes one patch of dq, which a feeding warp
// adds to the workspace after the key tile before this one has. That tile was drawn earlier, so it is running or done.
#pragma once

#include "../score_gradients.hpp"
#include "backward_block.hpp"
#include "products.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Block>
class backward_attender {
 public:
  FUSEDOPS_DEVICE backward_attender(const Block& block, int warp)
      : block_(block),
        warp_(warp),
        slot_(block.slot_ring()),
        ring_(block.query_ring()),
        patch_(block.patch_ring(group())) {}

  FUSEDOPS_DEVICE void run() {
    for (slot_.await_filled(); tile().sequence >= 0; slot_.await_filled()) {
      key_sums dk = {};
      key_sums dv = {};
      const attention_tile& own = tile();
      const position_range steps{uniform(own.steps.begin), uniform(own.steps.end)};
      if (steps.end > 0) {
        strip_type strip{in().band(uniform(own.queries.length), uniform(own.keys.length)), uniform(own.sequence), 0,
                         uniform(own.first) + warp_tokens * warp_, 0};
        for_each_step<Block::step_queries>(steps, uniform(own.head), in().group, [&](int first, int head) {
          strip.first_position = first;
          strip.head = head;
          step(strip, dk, dv);
        });
      }
      send(dk, dv);
    }
    await_sends();  // shared memory must outlive them
  }

 private:
  using value_type = typename Block::value_type;
  using facts = rule_facts<typename Block::inputs::rules_type>;
  /// Rules and dropout need registers, so with them a step is cut into narrower strips.
  static constexpr int strip_queries = facts::is_plain ? (facts::dropouts == 0 ? Block::step_queries : 64) : 32;
  using strip_type = score_strip<mma_lines, false, strip_queries, Block::size == panel_cols>;
  using key_sums = float[Block::size / 2];
  using rounded_strip = words<4>[strip_queries / 16];

  FUSEDOPS_DEVICE int group() const { return warp_ >> 2; }
  FUSEDOPS_DEVICE const attention_tile& tile() const { return block_.tile_in(slot_.stage()); }
  FUSEDOPS_DEVICE const auto& in() const { return block_.plan.work.in; }

  /// Steps alternate between two exchanges and their barriers, because a warpgroup can be most of a step ahead.
  FUSEDOPS_DEVICE int parity() const { return ring_.stage(); }
  FUSEDOPS_DEVICE int exchange_barrier(int of_group) const { return 1 + 2 * parity() + of_group; }

  /// Of the step's queries from `row` on. It leaves dS in the exchange.
  FUSEDOPS_DEVICE void compute_strip(strip_type strip, int row, rounded_strip& probabilities,
                                     rounded_strip& d_scores) const {
    strip.first_position += row;
    const auto offset_at = block_.terms(ring_.stage()).offsets(row);
    // Running products starve reads of shared memory, so the first offsets are read before them.
    constexpr int early = facts::is_plain ? 32 : 1;
    float early_offsets[early];
    FUSEDOPS_UNROLL
    for (int i = 0; i < early; ++i) early_offsets[i] = offset_at(i);
    const auto offset_of = [&](int i) { return i < early ? early_offsets[i % early] : offset_at(i); };

    const int first_key = panel_rows * group();
    float scores[strip_type::count];
    float gradients[strip_type::count];
    start_product<Block::size>(block_.keys(slot_.stage()).by_token(first_key),
                               block_.queries(ring_.stage()).by_token(row), scores);
    start_product<Block::size>(block_.values(slot_.stage()).by_token(first_key),
                               block_.d_outs(ring_.stage()).by_token(row), gradients);
    await_sums<1>(scores);
    to_score_gradients(in(), strip, scores, gradients, offset_of, block_.terms(ring_.stage()).deltas(row), [&] {
      // ptxas would move the wait above the exponentials, but cannot pass this one, which never waits.
      pin_sums<strip_type::count>(scores);
      ring_.await_filled();
      await_sums<0>(gradients);
    });
    round_sums<value_type>(probabilities, [&](int i) { return scores[i]; });
    round_sums<value_type>(d_scores, [&](int i) { return gradients[i]; });

    await_sends();
    block_.exchange(parity()).park(d_scores, warp_tokens * warp_, row);
  }

  FUSEDOPS_DEVICE void step(const strip_type& strip, key_sums& dk, key_sums& dv) {
    constexpr bool is_one_strip = strip_queries == Block::step_queries;
    const auto keys = block_.keys(slot_.stage());
    const auto queries = block_.queries(ring_.stage());
    const auto d_outs = block_.d_outs(ring_.stage());
    const auto exchange = block_.exchange(parity());
    rounded_strip probabilities;
    rounded_strip d_scores;
    ring_.await_filled();
    if constexpr (is_one_strip) {
      compute_strip(strip, 0, probabilities, d_scores);
    } else {
      FUSEDOPS_NO_UNROLL
      for (int row = 0; row < Block::step_queries; row += strip_queries) {
        compute_strip(strip, row, probabilities, d_scores);
        start_adding_product(probabilities, d_outs.by_column(0, row), dv);
        start_adding_product(d_scores, queries.by_column(0, row), dk);
        await_sums<0>(dk);
      }
    }
    fence_for_engines();
    signal_some<attending_threads>(exchange_barrier(1 - group()));
    if constexpr (is_one_strip) start_adding_product(probabilities, d_outs.by_column(), dv);
    sync_some<attending_threads>(exchange_barrier(group()));

    // The patches lie below each other for heads of 64, and side by side for heads of 128.
    float dq[32];
    start_product<owned_tokens>(exchange.by_column(Block::size == panel_cols ? group() : 0),
                                keys.by_column(Block::size == panel_cols ? 0 : group()), dq);
    if constexpr (is_one_strip) start_adding_product(d_scores, queries.by_column(), dk);
    await_sums<is_one_strip ? 1 : 0>(dq);
    patch_.await_free();
    dq_patches::park(dq, block_.patch(group()));
    fence_for_engines();
    patch_.filled().arrive();
    patch_.advance();
    await_sums<0>(dk);
    pin_sums<Block::size / 2>(dv);
    ring_.release_if(true, ring_.stage());
    ring_.advance();
  }

  /// The next step's exchange is free, and the warp's rows of it are its own.
  FUSEDOPS_DEVICE void send(const key_sums& dk, const key_sums& dv) {
    const attention_tile own = tile();
    slot_.release_if(true, slot_.stage());
    slot_.advance();
    const int first = own.first + warp_tokens * warp_;
    const auto send_one = [&](const key_sums& sums, float factor, const head_map& map, int panel) {
      words<4> rounded[Block::size / 16];
      round_gradient<value_type>(rounded, sums, factor, own.keys.length - first);
      if (panel == 0) await_sends();
      block_.exchange(parity()).send(rounded, warp_tokens * warp_, panel, map, own.keys, own.head, first);
    };
    send_one(dv, dropout_factor(in().rules), block_.plan.dv, 0);
    send_one(dk, in().scale, block_.plan.dk, Block::size == panel_cols ? 1 : 0);
  }

  const Block& block_;
  int warp_;  ///< of the eight
  stage_ring slot_, ring_, patch_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
