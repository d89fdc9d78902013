// A rank's view of a quantized tensor, from the tensors that `sharding::quantized` adds to a rule.
#pragma once

#include <fusedops/scaling/quantized.hpp>

#include "rank_call.hpp"

namespace fusedops_test {

template <class Mode>
inline constexpr bool is_nvfp4 = std::is_same_v<typename Mode::options, fo::nvfp4_scaling_options>;

template <class Mode>
inline constexpr bool needs_amax_first = is_nvfp4<Mode> || std::is_same_v<Mode, fo::tensor_scaled>;

template <class Mode>
auto quantized_operand(rank_call& call, const std::string& name) {
  typename Mode::options options;
  if constexpr (std::is_same_v<Mode, fo::delayed_scaled>) options.multiplier = call.vector(name + "_multiplier").data;
  if constexpr (std::is_same_v<Mode, fo::delayed_scaled> || needs_amax_first<Mode>) {
    options.amax = call.vector(name + "_amax").data;
  }
  // The column-wise copy is rotated, as in the usual recipe.
  if constexpr (is_nvfp4<Mode>) options.hadamard = name == "yt";
  using code = std::conditional_t<is_nvfp4<Mode>, fo::e2m1, fo::e4m3>;
  return fo::quantized<Mode>(call.matrix<code>(name), call.vector<typename Mode::scale_type>(name + "_scales"),
                             options);
}

}  // namespace fusedops_test
