// The first of two reads: an output is turned into one that only measures the amaxes that it needs, and into one that
// knows them. Both run on the same skeletons as any other output.
#pragma once

#include "../../../device/clear.hpp"
#include "../../../device/map.hpp"
#include "../../../scaling/quantized.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct row_amax_output {
  static constexpr output_needs needs{0, tile_cols};
  float* amaxes;
  index_t rows;

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const floats<Site::size>& values) const {
    const float amax = amax_across<tile_cols / Site::size>(amax_of(at, values));
    if (at.count > 0 && at.col % tile_cols == 0) {
      atomic_max(reinterpret_cast<std::uint32_t*>(amaxes + at.row), bits_in(amax));
    }
  }
};

struct rotated_amax_output {
  static constexpr output_needs needs{output_needs::long_cast, 16};
  amax_output plain;
  bool is_rotated;

  template <class Site>
  FUSEDOPS_DEVICE void store(const Site& at, const floats<Site::size>& values) const {
    plain.store(at, is_rotated ? hadamard<false>(values, at.col, plain.size.cols) : values);
  }
};

/// `measure` is `none_t` if the output needs no amax.
template <class Measure, class Write>
struct two_reads {
  Measure measure;
  Write write;
};

template <class Measure, class Write>
two_reads<Measure, Write> make_two_reads(const Measure& measure, const Write& write) {
  return {measure, write};
}

/// Takes an output apart. `ByRows` is whether rows' amaxes need the first read too.
template <bool ByRows>
struct read_splitter {
  workspace_claims& claims;
  std::uint32_t block_multiplier_cap;

  template <class Output>
  two_reads<none_t, Output> operator()(const Output& output) const {
    return {none, output};
  }

  template <class T, class Mode, bool Stochastic, bool AmaxKnown>
  auto operator()(quantizing_output<T, Mode, Stochastic, AmaxKnown> q) const {
    constexpr mode_kind kind = facts_of_mode<Mode>::kind;
    const auto knowing = [&](const float* amax) {
      q.known_amax = amax;
      return q.template as<Stochastic, true>();
    };
    if constexpr (kind == mode_kind::row && ByRows) {
      float* amaxes = claims.take<float>(q.data.rows);
      return make_two_reads(row_amax_output{amaxes, q.data.rows}, knowing(amaxes));
    } else if constexpr (kind == mode_kind::tensor && !AmaxKnown) {
      float* amax = q.options.amax != nullptr ? q.options.amax : claims.take<float>(1);
      return make_two_reads(amax_output{q.shape(), amax}, knowing(amax));
    } else if constexpr (kind == mode_kind::nvfp4 && !AmaxKnown) {
      return make_two_reads(rotated_amax_output{{q.shape(), q.options.amax}, q.is_rotated()}, knowing(q.options.amax));
    } else {
      if (kind == mode_kind::block) q.multiplier_cap = block_multiplier_cap;
      return make_two_reads(none, q);
    }
  }

  template <class First, class Second>
  auto operator()(const both_outputs<First, Second>& output) const {
    const auto first = (*this)(output.first);
    const auto second = (*this)(output.second);
    const auto write = both(first.write, second.write);
    if constexpr (std::is_same_v<decltype(first.measure), none_t>) {
      return make_two_reads(second.measure, write);
    } else if constexpr (std::is_same_v<decltype(second.measure), none_t>) {
      return make_two_reads(first.measure, write);
    } else {
      return make_two_reads(both(first.measure, second.measure), write);
    }
  }

  template <class Output>
  auto operator()(const transposed_output<Output>& output) const {
    const auto inner = (*this)(output.inner);
    using measure = decltype(inner.measure);
    if constexpr (is_one_of<measure, none_t, amax_output>) {  // the same in either direction
      return make_two_reads(inner.measure, transposed(inner.write));
    } else {
      return make_two_reads(transposed_output<measure, false>{inner.measure}, transposed(inner.write));
    }
  }

  template <class Output, class T>
  auto operator()(const summed_output<Output, T>& output) const {
    const auto inner = (*this)(output.inner);
    auto write = with_bias_grad(inner.write, output.sums, output.accumulate);
    write.claim(claims);
    return make_two_reads(inner.measure, write);
  }
};

/// Zeroes what a measuring output raises.
template <class Arch>
struct amax_clearer {
  call<Arch>& op;

  void operator()(const amax_output& output) const { launch_clear(op, vector(output.amax, 1)); }
  void operator()(const rotated_amax_output& output) const { (*this)(output.plain); }
  void operator()(const row_amax_output& output) const { launch_clear(op, vector(output.amaxes, output.rows)); }

  template <class First, class Second>
  void operator()(const both_outputs<First, Second>& output) const {
    (*this)(output.first);
    (*this)(output.second);
  }
  template <class Output>
  void operator()(const transposed_output<Output, false>& output) const {
    (*this)(output.inner);
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
