// The choices of every rank's tokens, and what must follow from them, by plain loops.
#pragma once

#include <algorithm>

#include "support/dtype.hpp"
#include "support/random.hpp"

namespace fusedops_test {

enum class traffic : std::uint8_t { even, first_has_no_tokens, last_gets_none, all_to_last, bad_ids, no_tokens };
inline constexpr int traffic_kinds = 6;

/// Where a received row comes from. An unused one has the token -1.
struct origin {
  int rank;
  index_t token;
};

struct routing {
  int ranks;
  index_t k;
  index_t local_experts;
  index_t capacity;
  std::vector<numbers> experts = {};  ///< [tokens, k] for each rank

  /// With `wide_ids`, one bad id is an expert if it is cut to 32 bits.
  void draw(random_source& random, traffic kind, index_t most_tokens, bool wide_ids) {
    const index_t first = kind == traffic::all_to_last ? all_experts() - local_experts : 0;
    const index_t end = kind == traffic::last_gets_none ? all_experts() - local_experts : all_experts();
    const numbers bad{-2, static_cast<double>(all_experts()), INT32_MIN, wide_ids ? 0x1p32 : INT32_MAX};
    for (int rank = 0; rank < ranks; ++rank) {
      const bool is_empty = kind == traffic::no_tokens || (kind == traffic::first_has_no_tokens && rank == 0);
      numbers& own = experts.emplace_back(is_empty ? 0 : k * (most_tokens - random.below(most_tokens / 2 + 1)));
      for (double& expert : own) {
        expert = random.one_in(9) ? -1 : static_cast<double>(first + random.below(end - first));
        if (kind == traffic::bad_ids && random.one_in(3)) expert = bad[random.below(4)];
      }
    }
  }

  [[nodiscard]] index_t all_experts() const { return ranks * local_experts; }
  [[nodiscard]] index_t tokens(int rank) const { return static_cast<index_t>(experts[rank].size()) / k; }
  [[nodiscard]] index_t expert(origin of, index_t j) const {
    return static_cast<index_t>(experts[of.rank][of.token * k + j]);
  }

  /// The rank of a choice, or -1.
  [[nodiscard]] int host(origin of, index_t j) const {
    const index_t id = of.token < 0 ? -1 : expert(of, j);
    return id >= 0 && id < all_experts() ? static_cast<int>(id / local_experts) : -1;
  }

  [[nodiscard]] bool has_bad_id(int rank) const {
    return std::any_of(experts[rank].begin(), experts[rank].end(),
                       [&](double id) { return id < -1 || id >= static_cast<double>(all_experts()); });
  }

  [[nodiscard]] std::vector<origin> bound_for(int from, int to) const {
    std::vector<origin> found;
    for (index_t token = 0; token < tokens(from); ++token) {
      bool goes = false;
      for (index_t j = 0; j < k; ++j) goes = goes || host({from, token}, j) == to;
      if (goes) found.push_back({from, token});
    }
    return found;
  }

  [[nodiscard]] std::vector<origin> arrivals(int to) const {
    std::vector<origin> all;
    for (int from = 0; from < ranks; ++from) {
      std::vector<origin> run = bound_for(from, to);
      if (capacity != 0) run.resize(capacity, {from, -1});
      all.insert(all.end(), run.begin(), run.end());
    }
    return all;
  }

  /// The row that a choice's token has at the choice's rank, or -1.
  [[nodiscard]] index_t row_of(origin of, index_t j) const {
    if (host(of, j) < 0) return -1;
    const std::vector<origin> rows = arrivals(host(of, j));
    const auto found = std::find_if(rows.begin(), rows.end(),
                                    [&](origin row) { return row.rank == of.rank && row.token == of.token; });
    return found == rows.end() ? -1 : found - rows.begin();
  }

  [[nodiscard]] numbers dropped(int from) const {
    numbers counts(ranks);
    for (int to = 0; to < ranks && capacity != 0; ++to) {
      counts[to] = std::max(static_cast<double>(bound_for(from, to).size()) - static_cast<double>(capacity), 0.0);
    }
    return counts;
  }

  /// What reaches a rank of the tokens' matrices.
  [[nodiscard]] numbers dispatched(int to, const std::vector<numbers>& x, index_t cols) const {
    numbers rows;
    for (const origin row : arrivals(to)) {
      for (index_t c = 0; c < cols; ++c) rows.push_back(row.token < 0 ? 0 : x[row.rank][row.token * cols + c]);
    }
    return rows;
  }

  /// `value(origin, j)` for the choices that are at this rank.
  template <class Value>
  [[nodiscard]] numbers choices_at(int to, double blank, Value value) const {
    numbers rows;
    for (const origin row : arrivals(to)) {
      for (index_t j = 0; j < k; ++j) rows.push_back(host(row, j) == to ? value(row, j) : blank);
    }
    return rows;
  }

  /// In `float` and in the documented order, so the result must match to the bit.
  [[nodiscard]] numbers combined(int home, const std::vector<numbers>& yr, index_t cols) const {
    std::vector<float> sums(tokens(home) * cols);
    for (index_t token = 0; token < tokens(home); ++token) {
      std::vector<bool> is_added(ranks);
      for (index_t j = 0; j < k; ++j) {
        const int from = host({home, token}, j);
        const index_t row = row_of({home, token}, j);
        if (row < 0 || is_added[from]) continue;
        is_added[from] = true;
        for (index_t c = 0; c < cols; ++c) sums[token * cols + c] += static_cast<float>(yr[from][row * cols + c]);
      }
    }
    return {sums.begin(), sums.end()};
  }

  [[nodiscard]] numbers returned_weights(int home, const std::vector<numbers>& dweights_r) const {
    numbers own(tokens(home) * k);
    for (index_t i = 0; i < tokens(home) * k; ++i) {
      const index_t row = row_of({home, i / k}, i % k);
      own[i] = row < 0 ? 0 : dweights_r[host({home, i / k}, i % k)][row * k + i % k];
    }
    return own;
  }
};

}  // namespace fusedops_test
