#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>

#include "host_cost.hpp"

named_calls attention_calls(const setting* on, slabs in) {
  constexpr fo::head_extents shape{1, slabs::rows, 2, 128};
  const auto at = [=](int index) { return fo::heads(in.at<bf16>(index), shape); };
  const auto lse = fo::matrix(in.at<float>(4), shape.heads, shape.tokens);
  const auto both_passes = [=] {
    const fo::status forward = fo::attention<128>(on->context(), at(0), at(1), at(2), at(3), lse);
    if (!forward.ok()) return forward;
    return fo::attention_backward<128>(on->context(), at(5), at(0), at(1), at(2), at(3), lse, at(6), at(7), at(8));
  };
  return {{"attention/and_backward", both_passes}};
}
