// y[i] = weight[indices[i]]. Each thread copies one pack.
#pragma once

#include "../../../device/elementwise.hpp"
#include "../../../device/math.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Index, class Weight, class Output>
struct gather_rows {
  static constexpr int pack_size = pack_size_for<Weight>();

  const Index* indices;
  matrix_view<const Weight> weight;
  Output y;
  std::uint32_t* fault_word;

  template <class Site>
  FUSEDOPS_DEVICE void operator()(const Site& at) const {
    Site source = at;
    source.row = at.count > 0 ? static_cast<index_t>(indices[at.row]) : 0;
    const bool is_bad = at.count > 0 && (source.row < 0 || source.row >= weight.rows);
    if (is_bad) {
      source.row = 0;
      source.count = 0;
    }
    floats<pack_size> values = to_floats(load_pack(weight, source));
    if (is_bad) {
      values = filled<pack_size>(not_a_number());
      if (at.col == 0 && fault_word != nullptr) atomic_or(fault_word, fault::index_out_of_range);
    }
    y.store(at, values);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
