// lse = log(exp(lse_a) + exp(lse_b)), and out = w_a out_a + w_b out_b with w = exp(lse_n - lse); and its gradients.
//
// A team of up to 32 lanes has one head of one token. A block has a few heads of several tokens, because heads are
// neighbours in the outputs and tokens are in the log-sum-exps. A team lies in one wave, so a wave's barrier is all
// that it takes to write a log-sum-exp over one that its lanes have read.
#pragma once

#include "../../../device/head_packs.hpp"
#include "../../../device/math.hpp"
#include "../../../device/tile_grid.hpp"
#include "../../../device/token_rows.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// A part whose log-sum-exp is -inf saw no key. Its terms are left out, not multiplied by zero: they may be NaN.
struct merge_weights {
  float a, b;
  bool has_a, has_b;
  float lse;

  FUSEDOPS_DEVICE static merge_weights of(float lse_a, float lse_b) {
    const bool has_a = lse_a != -infinity();
    const bool has_b = lse_b != -infinity();
    const bool is_a_larger = lse_a > lse_b;
    const float ratio = has_a || has_b ? fast_exp(is_a_larger ? lse_b - lse_a : lse_a - lse_b) : 0;
    const float large = fast_reciprocal(1 + ratio);
    const float small = ratio * large;
    return {is_a_larger ? large : small, is_a_larger ? small : large, has_a, has_b,
            multiply_add(fast_log2(1 + ratio), ln_2, is_a_larger ? lse_a : lse_b)};
  }
};

/// A lane's share of a head: `Packs` packs at a time, one team's width apart.
template <int Size, int Packs>
struct merge_lane {
  token_place at;
  index_t head;
  index_t lse_row;
  index_t size;  ///< 0 in a lane that only joins its wave's barrier and shuffles
  index_t first;
  int lanes;
  bool exists;
  bool is_leader;

  template <class T>
  struct packs {
    head_pack<T, Size> pack[Packs];
  };

  FUSEDOPS_DEVICE index_t channel(int i) const { return first + index_t{i} * Size * lanes; }

  /// Moves on to the next packs, if there are any.
  FUSEDOPS_DEVICE bool advance() {
    first = channel(Packs);
    return first < size;
  }

  /// Packs that do not exist are zeros.
  template <class T>
  FUSEDOPS_DEVICE packs<T> load(const heads_view<const T>& from) const {
    packs<T> loaded;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Packs; ++i) {
      if (channel(i) < size) loaded.pack[i] = head_pack<T, Size>::load(from.at(at.sample, at.token, head) + channel(i));
    }
    return loaded;
  }

  template <class T>
  FUSEDOPS_DEVICE void store(const heads_view<T>& to, int i, const floats<Size>& values) const {
    if (channel(i) < size) head_pack<T, Size>::rounded(values).store(to.at(at.sample, at.token, head) + channel(i));
  }

  template <class T>
  FUSEDOPS_DEVICE T& entry_of(const matrix_view<T>& lse) const {
    return lse.data[lse_row * lse.stride + at.token];
  }
};

template <class Formula, int Size, int Packs>
struct merge_kernel {
  static constexpr int max_threads = 256;
  static constexpr int min_blocks = Formula::min_blocks;

  Formula formula;
  head_extents shape;
  token_rows rows;
  int lane_shift;  ///< a team has 2^lane_shift lanes
  int head_shift;  ///< a block has 2^head_shift heads, which divides their number
  tile_grid grid;

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const int lanes = 1 << lane_shift;
    const int lane = device::thread_index() & (lanes - 1);
    const int team = device::thread_index() >> lane_shift;
    const index_t row = grid.row(block, team >> head_shift);
    const index_t head = grid.col(block, team & ((1 << head_shift) - 1));
    const bool exists = row < rows.count();
    const token_place at = rows.place_of(exists ? row : 0);
    formula(merge_lane<Size, Packs>{at, head, at.sample * shape.heads + head, exists ? shape.size : 0,
                                    index_t{lane} * Size, lanes, exists, exists && lane == 0});
  }
};

template <class A, class B>
struct merge_parts {
  heads_view<const A> out_a;
  matrix_view<const float> lse_a;
  heads_view<const B> out_b;
  matrix_view<const float> lse_b;

  template <class Lane>
  FUSEDOPS_DEVICE merge_weights weights_for(const Lane& lane) const {
    return merge_weights::of(lane.exists ? lane.entry_of(lse_a) : 0, lane.exists ? lane.entry_of(lse_b) : 0);
  }
};

template <class A, class B, class Out>
struct merge_forward {
  static constexpr int pack_size = pack_size_for<A, B, Out>();
  static constexpr int min_blocks = 4;

  merge_parts<A, B> parts;
  heads_view<Out> out;
  matrix_view<float> lse;

  template <int Size, int Packs>
  FUSEDOPS_DEVICE void operator()(merge_lane<Size, Packs> lane) const {
    // The first packs are on their way before anything waits for the weights.
    auto a = lane.load(parts.out_a);
    auto b = lane.load(parts.out_b);
    const merge_weights weights = parts.weights_for(lane);
    device::sync_wave();
    if (lane.is_leader) lane.entry_of(lse) = weights.lse;
    while (true) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Packs; ++i) {
        const floats<Size> from_a = a.pack[i].values();
        const floats<Size> from_b = b.pack[i].values();
        floats<Size> sum;
        FUSEDOPS_UNROLL
        for (int j = 0; j < Size; ++j) {
          sum[j] = weights.has_a ? weights.a * from_a[j] : 0;
          if (weights.has_b) sum[j] = multiply_add(weights.b, from_b[j], sum[j]);
        }
        lane.store(out, i, sum);
      }
      if (!lane.advance()) break;
      a = lane.load(parts.out_a);
      b = lane.load(parts.out_b);
    }
  }
};

/// dout_n = w_n dout, and dlse_n = w_n dlse +- w_a w_b <dout, out_a - out_b>, which needs no merged output.
template <class Grad, class A, class B, class GradA, class GradB>
struct merge_backward {
  static constexpr int pack_size = pack_size_for<Grad, A, B, GradA, GradB>();
  static constexpr int min_blocks = 2;

  heads_view<const Grad> dout;
  matrix_view<const float> dlse;
  merge_parts<A, B> parts;
  heads_view<GradA> dout_a;
  matrix_view<float> dlse_a;
  heads_view<GradB> dout_b;
  matrix_view<float> dlse_b;

  template <int Size, int Packs>
  FUSEDOPS_DEVICE void operator()(merge_lane<Size, Packs> lane) const {
    auto upstream = lane.load(dout);
    auto a = lane.load(parts.out_a);
    auto b = lane.load(parts.out_b);
    const float from_lse = lane.is_leader && dlse.data != nullptr ? lane.entry_of(dlse) : 0;
    const merge_weights weights = parts.weights_for(lane);
    float dot = 0;
    while (true) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Packs; ++i) {
        const floats<Size> gradient = upstream.pack[i].values();
        const floats<Size> from_a = a.pack[i].values();
        const floats<Size> from_b = b.pack[i].values();
        FUSEDOPS_UNROLL
        for (int j = 0; j < Size; ++j) dot = multiply_add(gradient[j], from_a[j] - from_b[j], dot);
        lane.store(dout_a, i, scaled(gradient, weights.a, weights.has_a));
        lane.store(dout_b, i, scaled(gradient, weights.b, weights.has_b));
      }
      if (!lane.advance()) break;
      upstream = lane.load(dout);
      a = lane.load(parts.out_a);
      b = lane.load(parts.out_b);
    }
    device::sync_wave();
    for (int distance = 1; distance < lane.lanes; distance *= 2) dot += shuffle_across(dot, distance);
    if (!lane.is_leader) return;
    const float shift = weights.has_a && weights.has_b ? weights.a * weights.b * dot : 0;
    lane.entry_of(dlse_a) = weights.has_a ? multiply_add(weights.a, from_lse, shift) : 0;
    lane.entry_of(dlse_b) = weights.has_b ? multiply_add(weights.b, from_lse, -shift) : 0;
  }

  template <int Size>
  FUSEDOPS_DEVICE static floats<Size> scaled(floats<Size> values, float weight, bool counts) {
    FUSEDOPS_UNROLL
    for (int j = 0; j < Size; ++j) values[j] = counts ? weight * values[j] : 0;
    return values;
  }
};

template <int Size, int Packs, class Arch, class Formula>
void launch_merge_kernel(call<Arch>& op, const head_extents& shape, const Formula& formula) {
  using kernel = merge_kernel<Formula, Size, Packs>;
  constexpr int most_head_shift = 2;
  const token_rows rows(shape);
  const int lane_shift = ceil_log2(smaller<index_t>(ceil_div(shape.size, Size * Packs), 32));
  const int head_shift = smaller(ceil_log2(shape.heads & -shape.heads), most_head_shift);
  for_each_grid(op, {rows.count(), shape.heads}, kernel::max_threads >> (lane_shift + head_shift), 1 << head_shift,
                [&](index_t blocks, const tile_grid& grid) {
                  op.launch({blocks, kernel::max_threads}, kernel{formula, shape, rows, lane_shift, head_shift, grid});
                });
}

template <class Arch, class Formula>
void launch_merge(call<Arch>& op, const head_extents& shape, const Formula& formula) {
  if (!op.ready() || shape.batch == 0 || shape.tokens == 0 || shape.heads == 0) return;
  if (op.misaligned() == nullptr && shape.size % Formula::pack_size == 0) {
    launch_merge_kernel<Formula::pack_size, 2>(op, shape, formula);
  } else {
    launch_merge_kernel<1, 8>(op, shape, formula);
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
