// With r the row's scale, and g the function of `up`, which is 1 where there is no `up`:
//
//   y = r f(gate) g(up)                dr = sum over the row of dy f(gate) g(up)
//   dgate = dy r f'(gate) g(up)        dup = dy r f(gate) g'(up)
//
// Each is a source for map.hpp, so the output decides who owns what.
#pragma once

#include "../../../device/map.hpp"
#include "../arguments.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

// The optional members. Of each pair, the `int` overload wins when the member exists. One that is not const is then an
// error, rather than ignored.

template <class F>
FUSEDOPS_DEVICE auto up_value(const F& f, float up, int /*preferred*/) -> decltype(const_cast<F&>(f).up_value(up)) {
  return f.up_value(up);
}
template <class F>
FUSEDOPS_DEVICE float up_value(const F& /*f*/, float up, long /*fallback*/) {
  return up;
}

template <class F>
FUSEDOPS_DEVICE auto up_slope(const F& f, float up, int /*preferred*/) -> decltype(const_cast<F&>(f).up_value(up)) {
  return f.up_slope(up);
}
template <class F>
FUSEDOPS_DEVICE float up_slope(const F& /*f*/, float /*up*/, long /*fallback*/) {
  return 1;
}

/// The operands that forward and backward share. `Up` is `none_t` for an activation that is not gated.
template <class F, class Gate, class Up>
struct activation_terms {
  using up_type = std::conditional_t<std::is_same_v<Up, none_t>, Gate, Up>;
  static constexpr bool is_gated = !std::is_same_v<Up, none_t>;
  static constexpr int pack_size = pack_size_for<element_t<Gate>, element_t<up_type>>();

  F f;
  Gate gate;
  Up up;
  vector_view<const float> row_scale;

  template <int Size>
  struct loaded {
    pack<element_t<Gate>, Size> gate;
    std::conditional_t<is_gated, pack<element_t<up_type>, Size>, none_t> up;
    float row_scale;
  };

  template <int Size>
  struct values {
    floats<Size> gate, up;
  };

  FUSEDOPS_HOST_DEVICE extents shape() const { return gate.input.shape(); }

  template <class Site>
  FUSEDOPS_DEVICE loaded<Site::size> load(const Site& at) const {
    loaded<Site::size> own{start_load(gate.input, at), {}, 1};
    if constexpr (is_gated) own.up = start_load(up.input, at);
    if (row_scale.data != nullptr && at.count > 0) own.row_scale = row_scale.data[at.row];
    return own;
  }

  /// With `SharesBias`, the lines of a cell use one load of the bias, which then must not depend on their rows.
  template <bool SharesBias = false, class Site>
  FUSEDOPS_DEVICE values<Site::size> finish(const Site& at, const loaded<Site::size>& own) const {
    values<Site::size> result{with_bias<SharesBias>(gate, at, own.gate), {}};
    if constexpr (is_gated) result.up = with_bias<SharesBias>(up, at, own.up);
    return result;
  }

  FUSEDOPS_DEVICE float factor(float up_term) const { return is_gated ? up_value(f, up_term, 0) : 1; }

 private:
  template <bool SharesBias, class Term, class Site, class Pack>
  FUSEDOPS_DEVICE static floats<Site::size> with_bias(const Term& term, const Site& at, const Pack& own) {
    floats<Site::size> sum = finish_load(term.input, at, own);
    if constexpr (Term::has_bias) {
      Site from = at;
      if constexpr (SharesBias && Site::aligned) {
        from.col = at.col < term.bias.size ? at.col : 0;
        from.count = Site::size;
      }
      const floats<Site::size> bias = to_floats(load_pack(as_row(term.bias), from));
      FUSEDOPS_UNROLL
      for (int i = 0; i < Site::size; ++i) sum[i] += bias[i];
    }
    return sum;
  }
};

template <class Terms, class Output>
struct activation_value {
  using value_type = float;
  static constexpr int pack_size = Terms::pack_size;
  // A bias does not fit beside two lines in 32 registers: ptxas would load the second only after computing the first.
  static constexpr bool shares_bias = !Terms::is_gated && decltype(Terms::gate)::has_bias;
  // Three lines leave room for a fifth block, which hides more of GELU's arithmetic. A quantizer needs a power of two.
  static constexpr bool is_lean = shares_bias && std::is_same_v<Output, matrix_output<written_t<Output>>>;
  static constexpr int lines = Terms::is_gated ? 1 : (is_lean ? 3 : (shares_bias ? 4 : 2));
  static constexpr int min_blocks = is_lean ? 5 : (shares_bias ? 4 : 0);
  Terms terms;

  FUSEDOPS_HOST_DEVICE extents shape() const { return terms.shape(); }

  template <class Site>
  FUSEDOPS_DEVICE auto load(const Site& at) const {
    return terms.load(at);
  }

  template <class Site, class Loaded>
  FUSEDOPS_DEVICE pack<float, Site::size> finish(const Site& at, const Loaded& own) const {
    auto x = terms.template finish<shares_bias>(at, own);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) x.gate[i] = terms.f.value(x.gate[i]) * (terms.factor(x.up[i]) * own.row_scale);
    return computed_pack(at, x.gate);
  }
};

/// A gated one gives a pair. Each 128 columns of a row leave a partial sum for the row scale's gradient.
template <class Terms, class Gradient>
struct activation_gradient {
  using value_type = float;
  static constexpr int pack_size = smaller(Terms::pack_size, pack_size_for<element_t<Gradient>>());
  static constexpr int lines = 1;
  static constexpr output_needs needs{0, Gradient::has_row_sums ? tile_cols : 1};
  Terms terms;
  Gradient dy;
  partial_sums row_sums = {};

  template <int Size>
  struct loaded {
    typename Terms::template loaded<Size> terms;
    pack<element_t<Gradient>, Size> dy;
  };

  FUSEDOPS_HOST_DEVICE extents shape() const { return terms.shape(); }

  template <class Site>
  FUSEDOPS_DEVICE loaded<Site::size> load(const Site& at) const {
    return {terms.load(at), start_load(dy.input, at)};
  }

  template <int Size>
  struct results {
    pack<float, Size> dgate, dup;
    float row_term;
  };

  template <class Site>
  FUSEDOPS_DEVICE auto finish(const Site& at, const loaded<Site::size>& own) const {
    const results<Site::size> all = compute(at, own);
    add_along_row(at, all.row_term);
    if constexpr (Terms::is_gated) {
      return value_pair<pack<float, Site::size>>{all.dgate, all.dup};
    } else {
      return all.dgate;
    }
  }

  template <class Site>
  FUSEDOPS_DEVICE results<Site::size> compute(const Site& at, const loaded<Site::size>& own) const {
    const auto x = terms.finish(at, own.terms);
    const floats<Site::size> dys = finish_load(dy.input, at, own.dy);
    // A site of a joined gradient goes on past the columns of `dy`.
    const auto count = static_cast<int>(clamped<index_t>(shape().cols - at.col, 0, at.count));
    floats<Site::size> dgate;
    floats<Site::size> dup;
    float row_term = 0;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) {
      const float value = terms.f.value(x.gate[i]);
      const float scaled = dys[i] * own.terms.row_scale;
      dgate[i] = scaled * terms.factor(x.up[i]) * terms.f.slope(x.gate[i]);
      dup[i] = scaled * value * up_slope(terms.f, x.up[i], 0);
      if ((Site::aligned ? 0 : i) < count) row_term = multiply_add(dys[i] * value, terms.factor(x.up[i]), row_term);
    }
    return {computed_pack(at, dgate), computed_pack(at, dup), row_term};
  }

  /// The whole wave must call it.
  template <class Site>
  FUSEDOPS_DEVICE void add_along_row([[maybe_unused]] const Site& at, [[maybe_unused]] float sum) const {
    if constexpr (Gradient::has_row_sums) {
      FUSEDOPS_UNROLL
      for (int distance = 1; distance < tile_cols / Site::size; distance *= 2) sum += shuffle_across(sum, distance);
      if (at.count > 0 && at.col < shape().cols && at.col % tile_cols == 0)
        row_sums.row(0, at.col / tile_cols)[at.row] = sum;
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
