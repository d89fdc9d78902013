// How the layers' tests split an axis among the ranks, place their tensors, and compare results across ranks.
#pragma once

#include <algorithm>

#include "../ranks.hpp"
#include "support/environment.hpp"
#include "support/random.hpp"
#include "support/targets.hpp"

namespace fusedops_test {

struct share {
  index_t first;
  index_t count;
};

/// Uneven, in multiples of `step`. In half the draws some rank has nothing. All ranks must draw alike.
inline share draw_share(random_source& random, index_t total, const fo::mpi_communicator& ranks, index_t step = 1) {
  std::vector<index_t> cuts{0, total};
  for (int i = 1; i < ranks.size(); ++i) cuts.push_back(random.below(total / step + 1) * step);
  if (random.one_in(2) && ranks.size() > 1) cuts.back() = cuts[random.below(ranks.size())];
  std::sort(cuts.begin(), cuts.end());
  return {cuts[ranks.rank()], cuts[ranks.rank() + 1] - cuts[ranks.rank()]};
}

/// For what differs between the ranks.
inline random_source own_random(std::uint64_t seed) { return random_source(1000 * seed + 1 + world().rank()); }

/// Dense, with gaps that keep the alignment, or misaligned.
inline placement draw_placement(random_source& random, index_t cols) {
  const index_t kind = random.below(3);
  if (kind == 0) return {};
  return kind == 1 ? placement{0, cols + 16} : placement{random.below(8), cols + random.below(8)};
}

/// The share's entries of the middle axis of [any, `total`, `inner`].
template <class Value>
std::vector<Value> part_of(const std::vector<Value>& whole, index_t total, const share& own, index_t inner = 1) {
  std::vector<Value> part;
  for (index_t i = 0; i < static_cast<index_t>(whole.size()); ++i) {
    const index_t position = i / inner % total;
    if (position >= own.first && position < own.first + own.count) part.push_back(whole[i]);
  }
  return part;
}

inline numbers rounded(dtype type, numbers values) {
  for (double& value : values) value = round_to(type, value);
  return values;
}

/// The values of all ranks, one after the other. It does not go through the communicator under test.
inline numbers concatenated(const numbers& own, MPI_Comm ranks) {
  int size = 0;
  MPI_Comm_size(ranks, &size);
  const auto count = static_cast<int>(own.size());
  std::vector<int> counts(size);
  std::vector<int> starts(size + 1);
  MPI_Allgather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, ranks);
  for (int i = 0; i < size; ++i) starts[i + 1] = starts[i] + counts[i];
  numbers all(starts.back());
  MPI_Allgatherv(own.data(), count, MPI_DOUBLE, all.data(), counts.data(), starts.data(), MPI_DOUBLE, ranks);
  return all;
}

inline void check_same_on_all(const tensor& result, MPI_Comm ranks = MPI_COMM_WORLD) {
  const numbers own = result.read();
  const numbers all = concatenated(own, ranks);
  CHECK((own.empty() || std::memcmp(own.data(), all.data(), own.size() * sizeof(double)) == 0));
}

/// Only counts the collectives.
inline failing_communicator counting_communicator() { return failing_communicator(-1); }

}  // namespace fusedops_test
