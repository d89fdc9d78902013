// Attention's forward pass on Hopper. A block owns 128 queries of one head, and steps through the keys that they see.
//
// A warpgroup starts the scores of one step together with the values of the step before, and then computes the softmax.
// The two warpgroups fall into turns by themselves, so that one's softmax meets the other's products.
#pragma once

#include "../online_softmax.hpp"
#include "forward_block.hpp"
#include "products.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Block>
class forward_attender {
 public:
  FUSEDOPS_DEVICE forward_attender(const Block& block, int warp)
      : block_(block), warp_(warp), slot_(block.slot_ring()), key_(block.key_ring()), value_(block.value_ring()) {}

  FUSEDOPS_DEVICE void run() {
    for (slot_.await_filled(); tile().sequence >= 0; slot_.await_filled()) {
      softmax_type softmax;
      float sums[Block::value_size / 2] = {};
      if (uniform(tile().steps.end) > 0) {
        attend(softmax, sums);
      } else {
        release_sent_slot();
      }
      send(softmax, sums);
      sent_slot_ = slot_.stage();
      slot_.advance();
      if constexpr (Block::slots == 1) release_sent_slot();
    }
    await_sends();  // shared memory must outlive them
  }

 private:
  using value_type = typename Block::value_type;
  using softmax_type = online_softmax<mma_lines, typename Block::inputs>;
  using strip_type = score_strip<mma_lines, true, Block::step_keys, Block::value_size <= 128>;
  using weights_type = words<4>[Block::step_keys / 16];

  FUSEDOPS_DEVICE int group() const { return warp_ >> 2; }
  FUSEDOPS_DEVICE const attention_tile& tile() const { return block_.tile_in(slot_.stage()); }
  FUSEDOPS_DEVICE const auto& in() const { return block_.plan.work.in; }

  FUSEDOPS_DEVICE void attend(softmax_type& softmax, float (&sums)[Block::value_size / 2]) {
    const attention_tile& own = tile();
    strip_type strip{in().band(uniform(own.queries.length), uniform(own.keys.length)), uniform(own.sequence),
                     uniform(own.head), uniform(own.first) + warp_tokens * warp_,
                     uniform(own.steps.begin) * Block::step_keys};
    const int last_position = (uniform(own.steps.end) - 1) * Block::step_keys;
    weights_type weights;
    typename softmax_type::per_line shrink{};
    {
      float scores[strip_type::count];
      start_scores(scores);
      await_sums<0>(scores);
      release(key_);
      softmax.absorb(in(), strip, scores);
      round_sums<value_type>(weights, [&](int i) { return scores[i]; });
    }
    release_sent_slot();
    FUSEDOPS_NO_UNROLL
    while (strip.first_position < last_position) {
      strip.first_position += Block::step_keys;
      float scores[strip_type::count];
      start_scores(scores);
      start_values(shrink, weights, sums);
      await_sums<1>(scores);
      release(key_);
      shrink = softmax.absorb(in(), strip, scores);
      await_sums<0>(sums);
      release(value_);
      round_sums<value_type>(weights, [&](int i) { return scores[i]; });
    }
    start_values(shrink, weights, sums);
    await_sums<0>(sums);
    release(value_);
  }

  FUSEDOPS_DEVICE void start_scores(float (&scores)[strip_type::count]) const {
    key_.await_filled();
    start_product<Block::size>(block_.queries(slot_.stage()).by_token(panel_rows * group()),
                               block_.keys(key_.stage()).by_token(), scores);
  }

  FUSEDOPS_DEVICE void start_values(const typename softmax_type::per_line& shrink, const weights_type& weights,
                                    float (&sums)[Block::value_size / 2]) const {
    pin_sums<Block::value_size / 2>(sums);
    if (holds_in_any_lane(shrink[0] != 1 || shrink[1] != 1)) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Block::value_size / 2; ++i) sums[i] *= shrink[mma_lines::slot(i)];
    }
    value_.await_filled();
    start_adding_product(weights, block_.values(value_.stage()).by_column(), sums);
  }

  /// Only products have read the stage, so one lane answers for the warp.
  FUSEDOPS_DEVICE static void release(stage_ring& ring) {
    ring.release_if(strip_type::lane() == 0, ring.stage());
    ring.advance();
  }

  /// With two slots this comes a step into the next tile, when the engine has long read the results.
  FUSEDOPS_DEVICE void release_sent_slot() {
    await_sends();
    slot_.release_if(sent_slot_ >= 0, larger(sent_slot_, 0));
    sent_slot_ = -1;
  }

  FUSEDOPS_DEVICE void send(const softmax_type& softmax, const float (&sums)[Block::value_size / 2]) const {
    const attention_tile own = tile();
    const query_values<float>& lse = block_.plan.work.lse;
    const int first = own.first + warp_tokens * warp_;
    floats<2> factor;
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < 2; ++slot) {
      const int query = first + mma_lines::line(strip_type::lane(), slot);
      const finished_row row = softmax.finish(in(), own.head, slot);
      const bool exists = query < own.queries.length;
      factor[slot] = exists ? row.factor : 0;
      if (lse.data != nullptr && query < own.queries.storage && mma_lines::first(strip_type::lane()) == 0) {
        lse.of(own.queries.sample, own.head, in().heads)[own.queries.start + query] = exists ? row.lse : -infinity();
      }
    }
    words<4> rounded[Block::value_size / 16];
    round_sums<value_type>(rounded, [&](int i) { return sums[i] * factor[mma_lines::slot(i)]; });
    FUSEDOPS_UNROLL
    for (int i = 0; i < Block::value_size / 4; ++i) {  // 0 times a value that is not finite must not reach padding
      if (factor[i % 2] == 0) rounded[i / 4].word[i % 4] = 0;
    }
    typename Block::out_tile{block_.queries(slot_.stage()).place}.send(rounded, warp_tokens * warp_, 0, block_.plan.out,
                                                                       own.queries, own.head, first);
  }

  const Block& block_;
  int warp_;  ///< of the eight
  stage_ring slot_, key_, value_;
  int sent_slot_ = -1;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
