// An output that may be quantized.
#pragma once

#include <fusedops/scaling/quantized.hpp>
#include <type_traits>

#include "runtime.hpp"

namespace glue {

using fo::e2m1;
using fo::e4m3;
using fo::e4m3_fnuz;
using fo::e5m2;
using fo::e5m2_fnuz;

template <class Mode>
inline constexpr bool is_nvfp4 = std::is_same_v<typename Mode::options, fo::nvfp4_scaled<>::options>;

/// The frameworks count the bytes of FP4, and fusedops its values.
template <class Mode, class T, class Scale>
auto quantized(const tensor<T>& codes, const tensor<Scale>& scales, index_t cols, typename Mode::options options = {}) {
  constexpr index_t per_byte = std::is_same_v<const T, const e2m1> ? 2 : 1;
  return fo::quantized<Mode>(fo::matrix(codes.data, codes.rows(), cols, per_byte * codes.strides[2]), scales.vector(),
                             options);
}

/// `use` gives its function the output for fusedops. `state` is the multiplier of delayed scaling, or the amax of the
/// modes that have one for the whole tensor.
template <class T, class Mode = fo::unscaled>
struct result {
  output<T> codes;
  output<typename Mode::scale_type> scales;
  output<float> amax;

  template <class Write>
  fo::status use(const pass& how, index_t cols, const input<float>& state, const Write& write) const {
    if constexpr (std::is_same_v<Mode, fo::delayed_scaled>) {
      const fo::status cleared = how.runs() ? clear(how.ctx, amax.data) : fo::status{};
      return cleared.ok() ? write(quantized<Mode>(codes, scales, cols, {state.data, amax.data})) : cleared;
    } else if constexpr (std::is_same_v<Mode, fo::tensor_scaled> || is_nvfp4<Mode>) {
      return write(fo::with_known_amax(quantized<Mode>(codes, scales, cols), state.data));
    } else {
      return write(quantized<Mode>(codes, scales, cols));
    }
  }
};

template <class T>
struct result<T, fo::unscaled> {
  output<T> values;
  output<float> unused[2];

  template <class Write>
  fo::status use(const pass& /*how*/, index_t /*cols*/, const input<float>& /*state*/, const Write& write) const {
    return write(values.matrix());
  }
};

}  // namespace glue
