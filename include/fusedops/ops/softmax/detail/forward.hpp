// With z = scale x + mask, which is -inf where a score is hidden, m = max(z) and s = sum(exp(z - m)):
//
//   softmax  y = exp(z - m) / s            log_softmax  y = z - m - log(s)
//
// A team owns a row. In registers it keeps the exponentials as floats, and so takes each only once. Shared memory has
// no room for floats, so there one pass finds m and s together, and the second takes the exponentials again.
#pragma once

#include "../../../device/math.hpp"
#include "../../../device/rows/row_kernel.hpp"
#include "../../support.hpp"
#include "score_rows.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

template <int Size>
FUSEDOPS_DEVICE float largest_of(float top, const floats<Size>& values) {
  FUSEDOPS_UNROLL
  for (int i = 0; i < Size; ++i) top = fmaxf(top, values[i]);  // drops NaN, which still reaches the sum
  return top;
}

template <int Size>
FUSEDOPS_DEVICE floats<Size> minus(floats<Size> values, float subtrahend) {
  FUSEDOPS_UNROLL
  for (float& value : values.value) value -= subtrahend;
  return values;
}

template <int Size>
FUSEDOPS_DEVICE float sum_of(const floats<Size>& values) {
  float sum = values[0];
  FUSEDOPS_UNROLL
  for (int i = 1; i < Size; ++i) sum += values[i];
  return sum;
}

template <bool IsLog, class Input, class Mask, class Output>
struct softmax_of_row {
  static constexpr bool has_mask = !std::is_same_v<Mask, none_t>;
  static constexpr bool adds_mask = are_floating<Mask>;

  Input input;
  matrix_view<const Mask> mask;
  const Output& output;
  column_range visible;
  float scale;

  template <class Row>
  FUSEDOPS_DEVICE void operator()(Row& row, detail::team& team) const {
    auto mask_at = mask_beside(row);
    const auto scores = [&]([[maybe_unused]] const auto& at, floats<Row::pack_size> x) {
      if constexpr (has_mask) apply_mask(x, mask_at(at));
      return x;
    };
    if constexpr (Row::held_slots > 0) {
      in_registers(row, team, scores);
    } else {
      in_two_passes(row, team, scores);
    }
  }

 private:
  // The maximum starts finite, so that scores of -inf give exp(-inf), and never -inf minus -inf.
  static constexpr float lowest = -FLT_MAX;

  /// Unless a mask is added, scores stay unscaled, and the scale joins the factor of exp2.
  FUSEDOPS_DEVICE float pending_scale() const { return adds_mask ? 1 : scale; }

  /// The difference comes first, because the maximum times the factor may overflow, or be rounded by more than exp2's
  /// range.
  FUSEDOPS_DEVICE float power(float difference) const { return fast_exp2(difference * (pending_scale() * log2_e)); }

  template <int Size>
  FUSEDOPS_DEVICE floats<Size> powers(floats<Size> differences) const {
    FUSEDOPS_UNROLL
    for (float& value : differences.value) value = power(value);
    return differences;
  }

  template <class Row>
  FUSEDOPS_DEVICE auto mask_beside([[maybe_unused]] Row& row) const {
    if constexpr (has_mask) {
      return row.template beside<false>(clipped_input<Mask>{mask, visible});
    } else {
      return none_t{};
    }
  }

  template <int Size>
  FUSEDOPS_DEVICE void apply_mask(floats<Size>& x, const pack<Mask, Size>& entries) const {
    if constexpr (adds_mask) {
      const floats<Size> terms = to_floats(entries);
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) x[i] = multiply_add(x[i], scale, terms[i]);
    } else {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) x[i] = (entries.word[i / 4] & 0xFFU << 8 * (i % 4)) != 0 ? -infinity() : x[i];
    }
  }

  /// What a hidden score gives.
  FUSEDOPS_DEVICE static float nothing() { return IsLog ? -infinity() : 0; }

  /// A function from a pack's differences from the maximum, or for softmax their exponentials, to its results.
  FUSEDOPS_DEVICE auto normalizer(float sum) const {
    const float term = sum == 0 ? 0 : (IsLog ? -logf(sum) : fast_reciprocal(sum));
    return [scale = pending_scale(), term](auto values) {
      FUSEDOPS_UNROLL
      for (float& value : values.value) value = IsLog ? multiply_add(value, scale, term) : value * term;
      return values;
    };
  }

  template <class Row, class Scores>
  FUSEDOPS_DEVICE void in_registers(Row& row, detail::team& team, Scores scores) const {
    constexpr int size = Row::pack_size;
    const auto each_slot = [&](auto visit) {
      FUSEDOPS_UNROLL
      for (int slot = 0; slot < Row::held_slots; ++slot) visit(row.walk().at(slot));
    };
    floats<size> held[Row::held_slots];
    each_slot([&](const auto& at) { held[at.slot] = filled<size>(nothing()); });
    float top = lowest;
    row.first_pass([&](const auto& at, const floats<size>& x) {
      if (!visible.touches(at)) return;
      held[at.slot] = visible.clip(at, scores(at, x), -infinity());
      top = largest_of(top, held[at.slot]);
    });
    top = team.largest(top, lowest);
    float sum = 0;
    each_slot([&](const auto& at) {
      if (at.count == 0 || !visible.touches(at)) return;
      const floats<size> differences = minus(held[at.slot], top);
      const floats<size> terms = powers(differences);
      sum += sum_of(terms);
      held[at.slot] = IsLog ? differences : terms;
    });
    sum = team.sum(sum);
    const auto normalize = normalizer(sum);
    each_slot([&](const auto& at) { held[at.slot] = normalize(held[at.slot]); });
    if (!is_finite(sum)) each_slot([&](const auto& at) { held[at.slot] = visible.clip(at, held[at.slot], nothing()); });
    row.store_slots(output, [&](const auto& at) { return held[at.slot]; });
  }

  template <class Row, class Scores>
  FUSEDOPS_DEVICE void in_two_passes(Row& row, detail::team& team, Scores scores) const {
    constexpr int size = Row::pack_size;
    float own_top = lowest;
    float own_sum = 0;
    row.first_pass([&](const auto& at, const floats<size>& x) {
      if (!visible.touches(at)) return;
      const floats<size> z = visible.clip(at, scores(at, x), -infinity());
      const float new_top = largest_of(own_top, z);
      own_sum = multiply_add(own_sum, power(own_top - new_top), sum_of(powers(minus(z, new_top))));
      own_top = new_top;
    });
    const float top = team.largest(own_top, lowest);
    const auto normalize = normalizer(team.sum(own_sum * power(own_top - top)));
    row.output_pass(output, [&](const auto& at, const floats<size>& x) {
      if (!visible.touches(at)) return filled<size>(nothing());
      const floats<size> differences = minus(scores(at, x), top);
      return visible.clip(at, normalize(IsLog ? differences : powers(differences)), nothing());
    });
  }
};

template <bool IsLog, class Input, class Mask, class Output>
struct softmax_forward {
  // Floats take so many registers that shared memory wins beyond short rows, with many packs a thread to spread its
  // fixed cost. A mask is the exception, because there each pass must wait for it.
  static constexpr row_needs needs = [] {
    row_needs own{true, formula_cost::medium, 2};
    own.has_vectors = false;
    own.most_held_packs = std::is_same_v<Mask, none_t> ? 64 : 1024;
    own.parked_packs = std::is_same_v<Mask, none_t> ? 9 : 6;
    return own;
  }();

  Input input;
  heads_view<const Mask> mask;
  Output output;
  score_rows rows;
  float scale;

  FUSEDOPS_DEVICE auto at_row(index_t row) const {
    const column_range visible = rows.visible(row);
    matrix_view<const Mask> mask_row;
    if constexpr (!std::is_same_v<Mask, none_t>) mask_row = rows.mask_row(mask, row);
    return softmax_of_row<IsLog, decltype(clipped(input, visible)), Mask, Output>{clipped(input, visible), mask_row,
                                                                                  output, visible, scale};
  }
};

template <bool IsLog, class Input, class Mask, class Y>
FUSEDOPS_HOST_DEVICE softmax_forward<IsLog, Input, Mask, output_t<Y>> bind_softmax(const masked_input<Input, Mask>& x,
                                                                                   const Y& y,
                                                                                   const softmax_options& options) {
  return {x.input, x.mask, as_output(y), score_rows(options, x.input.shape()), options.scale};
}

template <bool IsLog, class X, class Y>
FUSEDOPS_HOST_DEVICE auto bind_softmax(const X& x, const Y& y, const softmax_options& options) {
  return bind_softmax<IsLog>(masked_input<input_t<X>, none_t>{as_input(x), {}}, y, options);
}

template <class Mask>
FUSEDOPS_HOST_DEVICE constexpr bool require_mask() {
  constexpr bool is_mask = is_one_of<Mask, none_t, std::uint8_t> || are_floating<Mask>;
  static_assert(is_mask, "fusedops: a softmax mask must have the dtype bool, std::uint8_t, float, f16 or bf16");
  return is_mask;
}

template <class Width, bool IsLog, class Input, class Mask, class Output, class Arch>
status run_softmax(const basic_context<Arch>& ctx, const char* name,
                   const softmax_forward<IsLog, Input, Mask, Output>& formula, const softmax_options& options) {
  if constexpr (require_support<op::softmax, Arch, element_t<Input>, written_t<Output>>() && require_mask<Mask>() &&
                require_unscaled<Output>()) {
    call op(ctx, name, input_pack_size<Input>);
    const extents shape = formula.input.shape();
    formula.input.declare(op, "x");
    op.same_shape("y", formula.output.shape(), "x", shape);
    formula.output.declare(op, "y");
    check_softmax_options(op, options, "x", shape);
    if constexpr (!std::is_same_v<Mask, none_t>) declare_mask(op, formula.mask, options, shape);
    launch_rows<Width>(op, prepare_rows<Width>(op, formula), formula);
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
