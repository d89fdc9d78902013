// Embedding and its gradient as lookups, which gather.hpp describes.
#pragma once

#include "../../../device/inputs_outputs.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// y[i] = table[indices[i]]
template <class T, class Output>
struct copied_rows {
  static constexpr int pack_size = pack_size_for<T>();
  static constexpr int lines = 4;
  matrix_view<const T> table;
  Output y;

  template <class Site>
  FUSEDOPS_DEVICE pack<T, pack_size> load_token(const Site& at) const {
    return load_pack(table, at);
  }
  template <class Site>
  FUSEDOPS_DEVICE none_t load_position(const Site& /*at*/) const {
    return {};
  }
  template <class Put>
  FUSEDOPS_DEVICE void write(const pack<T, pack_size>& token, none_t /*position*/, Put put) const {
    put(y, token);
  }
};

/// A position's term is its row of `source`.
template <class T, int Size>
struct summed_rows {
  static constexpr int pack_size = Size;
  static constexpr int position_packs = 1;
  static constexpr bool writes_positions = false;
  matrix_view<const T> source;

  template <class Site>
  FUSEDOPS_DEVICE pack<T, Size> load_position(const Site& at) const {
    return load_pack(source, at);
  }
  FUSEDOPS_DEVICE floats<Size> term(const pack<T, Size>& position) const { return to_floats(position); }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
