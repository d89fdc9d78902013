// y[t] = the sum over j of weights[t, j] * permuted[row(t, j)], in the order of j.
#pragma once

#include "token_parts.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <class T, class Output>
struct combine_rows {
  static constexpr int pack_size = pack_size_for<T>();
  static constexpr int lines = 1;
  static constexpr int min_blocks = 4;  // left to itself, the compiler saves registers by waiting for each load

  matrix_view<const T> permuted;
  map_reader map;
  Output y;
  row_halves halves;

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    constexpr int parts = row_halves::parts<typename Place::site>;
    constexpr int batch = Place::site::aligned ? 2 : 1;
    const auto at = place.at(0);
    token_choices choices(map, at.row, at.count > 0);
    floats<pack_size> sums[parts]{};
    FUSEDOPS_NO_UNROLL
    for (int first = 0; first < map.k(); first += batch) {
      const auto own = choices.load<batch>(first);
      pack<T, pack_size> packs[batch * parts];
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch * parts; ++i) {
        const int row = own.rows[i / parts];
        packs[i] = load_pack(permuted, in_row(halves.part(at, i % parts), row, map.is_row(row)));
      }
      FUSEDOPS_UNROLL
      for (int i = 0; i < batch * parts; ++i) {
        const float weight = map.is_row(own.rows[i / parts]) ? own.weights[i / parts] : 0;
        const floats<pack_size> values = to_floats(packs[i]);
        floats<pack_size>& sum = sums[i % parts];
        FUSEDOPS_UNROLL
        for (int c = 0; c < pack_size; ++c) sum[c] = multiply_add(weight, values[c], sum[c]);
      }
    }
    FUSEDOPS_UNROLL
    for (int i = 0; i < parts; ++i) y.store(halves.part(at, i), sums[i]);
    if (choices.has_bad_row(map) && at.col == 0) report_bad_index(map.fault_word);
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
    const bool aligned = choose_aligned<Width>(op, permuted.cols, formula::pack_size);
    if (!op.ok()) return op.result();
    const row_halves halves(permuted.cols, aligned);
    launch_elementwise<Width>(op, {map.rows.rows, halves.middle}, aligned, formula{permuted, reader, output, halves});
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
