// y[i] = weight[indices[i]]. Each thread copies one pack of a few rows.
#pragma once

#include "../../../device/elementwise.hpp"
#include "../../../device/math.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class Index, class Weight, class Output>
struct gather_rows {
  static constexpr int pack_size = pack_size_for<Weight>();
  static constexpr int lines = 4;

  const Index* indices;
  matrix_view<const Weight> weight;
  Output y;
  std::uint32_t* fault_word;

  struct gathered {
    pack<Weight, pack_size> values;
    bool is_bad;
  };

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    const auto rows = place.read([&](const auto& at) { return load(at); }, as_loaded{});
    place.each_line(rows, [&](const auto& at, const gathered& row) { finish(at, row); });
  }

  template <class Site>
  FUSEDOPS_DEVICE gathered load(Site at) const {
    const auto token = static_cast<index_t>(indices[at.count > 0 ? at.row : 0]);
    const bool is_bad = token < 0 || token >= weight.rows;
    at.row = is_bad ? 0 : token;
    at.count = is_bad ? 0 : at.count;
    return {load_pack(weight, at), is_bad};
  }

  template <class Site>
  FUSEDOPS_DEVICE void finish(const Site& at, const gathered& row) const {
    if (row.is_bad && at.count > 0 && at.col == 0 && fault_word != nullptr)
      atomic_or(fault_word, fault::index_out_of_range);
    y.store(at, row.is_bad ? filled<pack_size>(not_a_number()) : to_floats(row.values));
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
