// Attention's backward pass on Hopper for heads above 128, where one gradient fills the registers. So dq, dk and dv
// have a kernel each, which computes the scores again: eight products for five. A block owns 128 tokens of its
// gradient, and steps through the tokens of the other side that they meet.
#pragma once

#include "../score_gradients.hpp"
#include "one_gradient_block.hpp"
#include "products.hpp"

#if defined(FUSEDOPS_BACKEND_CUDA)
FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Block>
class one_gradient_attender {
 public:
  FUSEDOPS_DEVICE one_gradient_attender(const Block& block, int warp)
      : block_(block), warp_(warp), summed_(block.summed_ring()), passing_(block.passing_ring()) {}

  FUSEDOPS_DEVICE void run() {
    const attention_tile& own = block_.tile();
    for (stage_ring slot = block_.slot_ring();; slot.advance()) {
      slot.await_filled();
      if (own.sequence < 0) return;
      result_sums sums = {};
      const position_range steps{uniform(own.steps.begin), uniform(own.steps.end)};
      if (steps.end > 0) {
        strip_type strip{in().band(uniform(own.queries.length), uniform(own.keys.length)), uniform(own.sequence), 0,
                         uniform(own.first) + warp_tokens * warp_, 0};
        if constexpr (Block::of_queries) read_own_terms(own, strip);
        for_each_step<Block::step_tokens>(steps, uniform(own.head), block_.group(), [&](int first, int head) {
          strip.first_position = first;
          strip.head = head;
          step(strip, sums);
        });
      }
      send(own, sums);
      await_sends();
      slot.release_if(true, 0);
    }
  }

 private:
  using value_type = typename Block::value_type;
  using strip_type = score_strip<mma_lines, Block::of_queries, Block::step_tokens>;
  using result_sums = float[Block::result_size / 2];

  FUSEDOPS_DEVICE const auto& in() const { return block_.plan.work.in; }

  FUSEDOPS_DEVICE void read_own_terms(const attention_tile& own, const strip_type& strip) {
    FUSEDOPS_UNROLL
    for (int slot = 0; slot < mma_lines::lines; ++slot) {
      const int row = own.queries.padded_start + strip.first_line + mma_lines::line(strip_type::lane(), slot);
      own_offsets_[slot] = block_.plan.work.offsets.of(own.queries.sample, own.head, in().heads)[row];
      own_deltas_[slot] = block_.plan.work.deltas.of(own.queries.sample, own.head, in().heads)[row];
    }
  }

  FUSEDOPS_DEVICE void step(const strip_type& strip, result_sums& sums) {
    const int first_row = panel_rows * (warp_ >> 2);
    const auto own_scoring = block_.own_scoring().by_token(first_row);
    const auto summed = block_.summed(summed_.stage());
    const auto passing = block_.passing(passing_.stage());
    float scores[strip_type::count];
    float gradients[strip_type::count];
    summed_.await_filled();
    if constexpr (Block::of_values) {
      passing_.await_filled();
      start_product<Block::size>(own_scoring, passing.by_token(), scores);
      for (float& unused : gradients) unused = 0;
    } else {
      start_product<Block::size>(own_scoring, summed.by_token(), scores);
      passing_.await_filled();
      start_product<Block::value_size>(block_.own_valuing().by_token(first_row), passing.by_token(), gradients);
      await_sums<0>(gradients);
    }
    await_sums<0>(scores);
    passing_.release_if(true, passing_.stage());
    passing_.advance();

    if constexpr (Block::of_queries) {
      to_score_gradients(
          in(), strip, scores, gradients, [&](int i) { return own_offsets_[mma_lines::slot(i)]; },
          [&](int i) { return own_deltas_[mma_lines::slot(i)]; });
    } else {
      const auto terms = block_.terms(summed_.stage());
      to_score_gradients(in(), strip, scores, gradients, terms.offsets(), terms.deltas());
    }
    words<4> weights[Block::step_tokens / 16];
    round_sums<value_type>(weights, [&](int i) { return Block::of_values ? scores[i] : gradients[i]; });
    start_adding_product(weights, summed.by_column(), sums);
    await_sums<0>(sums);
    summed_.release_if(true, summed_.stage());
    summed_.advance();
  }

  FUSEDOPS_DEVICE void send(const attention_tile& own, const result_sums& sums) const {
    const sequence_span span = Block::of_queries ? own.queries : own.keys;
    const int first = own.first + warp_tokens * warp_;
    words<4> rounded[Block::result_size / 16];
    round_gradient<value_type>(rounded, sums, Block::of_values ? dropout_factor(in().rules) : in().scale,
                               span.length - first);
    block_.result().send(rounded, warp_tokens * warp_, 0, block_.plan.result, span, own.head, first);
  }

  const Block& block_;
  int warp_;  ///< of the eight
  stage_ring summed_, passing_;
  floats<mma_lines::lines> own_offsets_{}, own_deltas_{};  ///< where the lines are queries
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
#endif
