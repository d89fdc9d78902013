// Joins each channel's partials in a fixed order. By their number, a channel gets a few lanes, a wave or a block.
//
// A rule has a type `partial` of two or four floats, which are all zero for no elements, and `join(a, b)`.
// A source has a `rule`, the `count` of each channel's partials, and `load(channel, index)`.
// A finish has `operator()(channel, total)` and `once()`; each is called by one thread.
#pragma once

#include "../../arch/call.hpp"
#include "../realign.hpp"
#include "../team.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// [channels, count] in the workspace.
template <class Rule>
struct channel_partials {
  using rule = Rule;
  using partial = typename Rule::partial;

  float* data;
  index_t count;

  FUSEDOPS_DEVICE partial load(index_t channel, index_t index) const {
    return to_floats(load_aligned<pack<float, partial::size>>(data + (channel * count + index) * partial::size));
  }
  FUSEDOPS_DEVICE void store(index_t channel, index_t index, const partial& value) const {
    store_aligned(data + (channel * count + index) * partial::size, to_pack<float>(value));
  }
};

/// The whole block must call it. A team that is larger than a wave uses the start of shared memory.
template <class Rule>
FUSEDOPS_DEVICE typename Rule::partial join_in_team(const typename Rule::partial& own, int member, int members) {
  using partial = typename Rule::partial;
  team threads(member, members, device::shared<device::team_scratch>(0));
  return threads.reduce(own, partial{}, [](const partial& a, const partial& b) { return Rule::join(a, b); });
}

template <class Source, class Finish>
struct channel_totals_kernel {
  static constexpr int max_threads = 256;
  static constexpr int loads_at_once = 4;
  using rule = typename Source::rule;
  using partial = typename rule::partial;

  Source source;
  Finish finish;
  index_t channels;
  int team_shift;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int members = 1 << team_shift;
    const int member = device::thread_index() & (members - 1);
    const index_t channel = (block * max_threads + device::thread_index()) >> team_shift;
    const index_t count = channel < channels ? source.count : 0;
    partial total{};
    FUSEDOPS_NO_UNROLL
    for (index_t first = member; first < count; first += index_t{loads_at_once} * members) {
      partial loaded[loads_at_once]{};
      FUSEDOPS_UNROLL
      for (int i = 0; i < loads_at_once; ++i) {
        const index_t index = first + index_t{i} * members;
        if (index < count) loaded[i] = source.load(channel, index);
      }
      FUSEDOPS_UNROLL
      for (const partial& each : loaded) total = rule::join(total, each);
    }
    total = join_in_team<rule>(total, member, members);
    if (member == 0 && channel < channels) finish(channel, total);
    if (block == 0 && device::thread_index() == 0) finish.once();
  }
};

template <class Source, class Finish, class Arch>
void launch_channel_totals(call<Arch>& op, index_t channels, const Source& source, const Finish& finish) {
  using kernel = channel_totals_kernel<Source, Finish>;
  const index_t wanted = ceil_div(source.count, kernel::loads_at_once);
  const int team_shift = ceil_log2(wanted > op.facts().wave_size ? kernel::max_threads : wanted);
  const index_t blocks = larger<index_t>(ceil_div(channels << team_shift, kernel::max_threads), 1);
  const launch_shape shape{blocks, kernel::max_threads, bytes_of<device::team_scratch>};
  const kernel totals{source, finish, channels, team_shift};
  op.launch(shape, totals);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
