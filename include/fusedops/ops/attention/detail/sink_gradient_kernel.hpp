// d_sink = -sum of exp(sink - lse) delta, over all of a head's queries. A block has a head.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/team.hpp"
#include "problem.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct sink_gradient_kernel {
  static constexpr int max_threads = 512;

  const float* sinks;
  float* dsinks;
  query_values<float> offsets, deltas;
  int samples;
  int heads;
  bool is_plain;

  [[nodiscard]] launch_shape shape() const { return {heads, max_threads, bytes_of<device::team_scratch>}; }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const auto head = static_cast<int>(block);
    const float sink = sinks[head];
    float sum = 0;
    FUSEDOPS_NO_UNROLL
    for (int sample = 0; sample < samples; ++sample) {
      FUSEDOPS_NO_UNROLL
      for (int row = 4 * device::thread_index(); row < offsets.stride; row += 4 * max_threads) {
        const auto offset = bit_cast<floats<4>>(load_words<4>(offsets.of(sample, head, heads) + row));
        const auto delta = bit_cast<floats<4>>(load_words<4>(deltas.of(sample, head, heads) + row));
        FUSEDOPS_UNROLL
        for (int i = 0; i < 4; ++i) {
          const float exponent = is_plain ? multiply_add(sink, log2_e, offset[i]) : (sink + offset[i]) * log2_e;
          sum = multiply_add(-fast_exp2(exponent), delta[i], sum);
        }
      }
    }
    sum = block_team().sum(sum);
    if (device::thread_index() == 0) dsinks[head] = sum;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
