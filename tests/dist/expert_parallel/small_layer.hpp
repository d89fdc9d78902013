// Valid arguments for all five calls, which cases then spoil or replay. Every token has an expert on every rank.
#pragma once

#include "any_ranks.hpp"
#include "own_plan.hpp"
#include "support/targets.hpp"

namespace fusedops_test {

inline const std::vector<std::string> ops_after_planning{"dispatch", "dispatch_backward", "combine",
                                                         "combine_backward"};

struct small_layer {
  static constexpr index_t tokens = 3;
  static constexpr index_t cols = 8;

  const index_t k;
  const index_t rows;
  environment env;
  own_plan own;
  buffer<std::int32_t> experts{{tokens, k}}, dropped{{1, k}}, experts_r{{rows, k}, {77}};
  buffer<bf16> x{{tokens, cols}, {1, 2, 3}}, y{{tokens, cols}};
  buffer<bf16> xr{{rows, cols}, {}, {0, 2 * cols}}, yr{{rows, cols}, {4, 5}, {0, 2 * cols}};
  buffer<float> weights{{tokens, k}, {0.5}}, dweights{{tokens, k}};
  buffer<float> weights_r{{rows, k}}, dweights_r{{rows, k}, {6}};

  small_layer(const any_ranks& ranks, index_t capacity)
      : k(ranks.size()), rows(k * (capacity == 0 ? tokens : capacity)), own(ranks, {tokens, k, k, capacity}) {
    numbers each_rank(k);
    for (index_t j = 0; j < k; ++j) each_rank[j] = static_cast<double>(j);
    experts.assign(each_rank);
    env.reserve_workspace(1 << 16);
  }

  /// `op` is without its "moe_".
  fo::status call(const std::string& op, const any_ranks& ranks) {
    auto ctx = env.context<target_32>();
    fo::moe_plan& plan = own.plan;
    if (op == "make_plan") return WITH_WORKSPACE(moe_make_plan, ranks, experts.matrix(), plan, {dropped.vector()});
    if (op == "combine") return WITH_WORKSPACE(moe_combine, ranks, yr.matrix(), plan, y.matrix());
    if (op == "combine_backward") return WITH_WORKSPACE(moe_combine_backward, ranks, x.matrix(), plan, xr.matrix());
    if (op == "dispatch") {
      return WITH_WORKSPACE(moe_dispatch, ranks, x.matrix(), plan, weights.matrix(), xr.matrix(), experts_r.matrix(),
                            weights_r.matrix());
    }
    return WITH_WORKSPACE(moe_dispatch_backward, ranks, yr.matrix(), plan, dweights_r.matrix(), y.matrix(),
                          dweights.matrix());
  }
};

}  // namespace fusedops_test
