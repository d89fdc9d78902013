// The element-wise formulas on lists. A block has a piece of one tensor, and `piece_map` deals it out.
#pragma once

#include "../../../device/tensor_list/piece_map.hpp"
#include "../../../device/tensor_list/tensor_totals.hpp"
#include "nonfinite_flag.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// out = factor x. The flag and the sum of x^2 take an instruction an element each, which is less than a second kernel
/// would cost to compile.
template <class In, class Out>
struct scale_formula {
  using map = piece_map<Out, std::remove_const_t<In>>;
  static constexpr int piece_size = map::piece_size;

  tensor_list<In> in;
  scalar factor;
  tensor_list<Out> out;
  nonfinite_flag flag;
  piece_partials<piece_size> squares;  ///< may be null

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const {
    const float times = factor.get();
    float amax = 0;
    floats<1> sum{};
    const auto scale = [&](float x) {
      amax = larger_magnitude(amax, x);
      sum[0] = multiply_add(x, x, sum[0]);
      return exact_multiply(times, x);
    };
    map::run(piece.size, scale, piece.of(out).data, piece.of(in).data);
    flag.raise_unless_finite(amax);
    if (squares.of_piece != nullptr) squares.leave(piece, sum);
  }
};

/// out = a x + b y
template <class X, class Y, class Out>
struct axpby_formula {
  using map = piece_map<Out, std::remove_const_t<X>, std::remove_const_t<Y>>;
  static constexpr int piece_size = map::piece_size;

  scalar a;
  tensor_list<X> xs;
  scalar b;
  tensor_list<Y> ys;
  tensor_list<Out> out;
  nonfinite_flag flag;
  bool checks_x;
  bool checks_y;

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const {
    const float x_times = a.get();
    const float y_times = b.get();
    float x_amax = 0;
    float y_amax = 0;
    const auto combine = [&](float x, float y) {
      x_amax = larger_magnitude(x_amax, x);
      y_amax = larger_magnitude(y_amax, y);
      return multiply_add(x_times, x, y_times * y);
    };
    map::run(piece.size, combine, piece.of(out).data, piece.of(xs).data, piece.of(ys).data);
    flag.raise_unless_finite(larger_magnitude(checks_x ? x_amax : 0, checks_y ? y_amax : 0));
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
