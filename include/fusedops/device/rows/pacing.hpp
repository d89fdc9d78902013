// Keeps resident blocks to equal shares of the memory bandwidth.
//
// When memory is saturated, some multiprocessors get a fifth more of it than others. Blocks with fixed shares of the
// work then finish far apart, and the stragglers alone cannot fill the bus. Handing rows out on demand would cure that,
// but would change the order of the column sums from run to run. So no block may run ahead of a timetable set at
// what the memory can deliver, which leaves the difference to the others. Results do not depend on it.
#pragma once

#include "../../arch/backend.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The least time for a turn, in which the whole grid moves `turn_bytes`. Zero for data that may come from the cache.
inline int turn_nanoseconds(const device_facts& facts, index_t turn_bytes, index_t turns) {
  // What a streaming kernel reaches of the data sheet's figure. On an H100, 0.87 and 0.93 both cost about 3%.
  constexpr double share_of_peak = 0.90;
  if (facts.peak_bytes_per_nanosecond <= 0 || turn_bytes * turns < 4 * index_t{facts.cache_bytes}) return 0;
  return static_cast<int>(static_cast<double>(turn_bytes) / (share_of_peak * facts.peak_bytes_per_nanosecond));
}

class timetable {
 public:
  /// The first turns may start at once, while the pipeline fills.
  FUSEDOPS_DEVICE explicit timetable(int period) : next_(clock_nanoseconds() - static_cast<std::uint32_t>(period)) {}

  FUSEDOPS_DEVICE void await_turn(int period) {
    if (period == 0) return;
    // The wait is bounded even if the clock jumps.
    const auto early = static_cast<std::int32_t>(next_ - clock_nanoseconds());
    if (early > 0) sleep_nanoseconds(smaller(early, period));
    next_ += static_cast<std::uint32_t>(period);
  }

 private:
  std::uint32_t next_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
