// A quantized tensor as a source of floats: code times scale.
#pragma once

#include "../../../device/map.hpp"
#include "../../../scaling/quantized.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T, class Mode>
struct dequantized {
  using value_type = float;
  using mode = facts_of_mode<Mode>;
  using code_type = std::remove_const_t<T>;
  using scale_type = typename Mode::scale_type;
  static constexpr int pack_size = 8;
  static constexpr int lines = 4;
  static constexpr int scales_in_pack = mode::runs_down ? pack_size : 1;
  static constexpr output_needs needs{0, mode::kind == mode_kind::nvfp4 ? 16 : 1};

  quantized_tensor<T, Mode> q;

  struct loaded {
    code_pack<code_type, pack_size> codes;
    scale_type scales[scales_in_pack];
  };

  FUSEDOPS_HOST_DEVICE extents shape() const { return q.shape(); }

  template <class Site>
  FUSEDOPS_DEVICE loaded load(const Site& at) const {
    loaded own{load_codes(q.data, at), {}};
    FUSEDOPS_UNROLL
    for (int i = 0; i < scales_in_pack; ++i) {
      if (i < at.count) own.scales[i] = q.grid.at(q.scales.data, position_of_scale<Mode>(at.row, at.col + i));
    }
    return own;
  }

  template <class Site>
  FUSEDOPS_DEVICE pack<float, pack_size> finish(const Site& at, const loaded& own) const {
    floats<pack_size> values = from_codes<code_type, pack_size>(own.codes);
    FUSEDOPS_UNROLL
    for (int i = 0; i < pack_size; ++i) {
      values[i] = exact_multiply(values[i], static_cast<float>(own.scales[i % scales_in_pack]));
    }
    if constexpr (mode::kind == mode_kind::nvfp4) {
      const float of_tensor = exact_divide(*q.tensor_amax(), nvfp4_range);
      FUSEDOPS_UNROLL
      for (int i = 0; i < pack_size; ++i) values[i] = exact_multiply(values[i], of_tensor);
      if (q.options.hadamard) values = hadamard<true>(values, at.col, q.data.cols);
    }
    return computed_pack(at, values);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
