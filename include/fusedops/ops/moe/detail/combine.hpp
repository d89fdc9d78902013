// y[t] = the sum over j of weights[t, j] * permuted[row(t, j)], in the order of j.
//
// A thread has one pack of a token, and loads that pack of several of its rows at once.
#pragma once

#include "../../../device/elementwise.hpp"
#include "map_reader.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T, class Output>
struct combine_rows {
  static constexpr int pack_size = pack_size_for<T>();
  static constexpr int lines = 1;

  matrix_view<const T> permuted;
  map_reader map;
  Output y;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    constexpr int batch = Place::site::aligned ? 4 : 1;
    const auto at = place.at(0);
    floats<pack_size> sum{};
    bool is_bad = false;
    FUSEDOPS_NO_UNROLL
    for (int first = 0; first < map.k(); first += batch) {
      const choice_batch<batch> own(map, at.row, at.count > 0, first);
      pack<T, pack_size> packs[batch];
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) packs[i] = load_pack(permuted, in_row(at, own.rows[i], map.is_row(own.rows[i])));
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch; ++i) {
        const float weight = map.is_row(own.rows[i]) ? own.weights[i] : 0;
        const floats<pack_size> values = to_floats(packs[i]);
        FUSEDOPS_UNROLL
        for (int c = 0; c < pack_size; ++c) sum[c] = multiply_add(weight, values[c], sum[c]);
      }
      is_bad = is_bad || own.has_bad_row(map);
    }
    y.store(at, sum);
    if (is_bad && at.col == 0) report_bad_index(map.fault_word);
  }
};

/// The names of a call and of its two matrices.
struct moe_names {
  const char* op;
  const char* tokens;
  const char* permuted;
};

template <class Op, class Width, class Arch, class T, class Y>
status run_combine(const basic_context<Arch>& ctx, const moe_names& names, matrix_view<const T> permuted,
                   const moe_row_map& map, matrix_view<const float> weights, const Y& y) {
  if constexpr (require_support<Op, Arch, T, written_t<Y>>() && require_unscaled<Y>()) {
    using formula = combine_rows<T, output_t<Y>>;
    const auto output = as_output(y);
    call op(ctx, names.op, formula::pack_size);
    operand_access::gathers(op, names.permuted, permuted);
    output.declare(op, names.tokens);
    const map_reader reader =
        declare_map(op, map, weights, names.tokens, output.shape(), names.permuted, shape_of(permuted));
    launch_elementwise<Width>(op, output.shape(), formula{permuted, reader, output});
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
