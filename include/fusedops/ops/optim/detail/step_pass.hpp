// One pass of an optimizer over its lists: read an element of each, let the rule change them, and write them back.
// A pass may also measure what it leaves, for each tensor.
//
// A block owns a piece of one tensor, and a thread the same packs of all the lists. It reads the step and the group
// along with the tensors' addresses, and starts its first loads before it looks up the hyperparameters.
#pragma once

#include <utility>

#include "../../../device/tensor_list/tensor_totals.hpp"
#include "list_access.hpp"
#include "step_control.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// How a pass over these lists cuts its work.
template <bool Measures, class... Lists>
struct pass_shape {
  /// The shortest blocks are fastest, unless each leaves partial sums to add up.
  static constexpr int threads = Measures ? 256 : 128;
  static constexpr int batches = Measures ? 2 : 1;

  /// The most bytes that a thread loads at once.
  static constexpr int bytes_at_once = 128;

  static constexpr int size = [] {
    int widest = 1;
    ((widest = larger(widest, list_access<Lists>::widest_bytes)), ...);
    return 16 / widest;
  }();
  static constexpr int stride = threads * size;
  static constexpr int batch = [] {
    constexpr int pack_bytes = size * (... + list_access<Lists>::loaded_bytes);
    int packs = list_chunk / stride;
    while (packs > 1 && packs * pack_bytes > bytes_at_once) packs /= 2;
    return packs;
  }();
  static constexpr int piece_size = smaller(batches * batch * stride, list_chunk);
  /// Left to itself, the compiler spills a few registers of the longest rounding to fit more threads.
  static constexpr int min_blocks =
      size == 8 && (... || std::is_same_v<Lists, stochastic_list<f16>>) ? 768 / threads : 0;
};

/// The rule of a pass that only measures.
struct keep_values {
  FUSEDOPS_DEVICE auto operator()(const step_info& /*step*/) const {
    return [](auto... /*values*/) {};
  }
};

/// A measure is like a rule, but returns `count` terms. Their squares are added up, or the largest magnitude is kept.
template <class Measure, int PieceSize>
struct measuring {
  using join = typename Measure::join;
  using partials_type = piece_partials<PieceSize, Measure::count, join>;
  using totals = floats<Measure::count>;

  Measure measure;
  partials_type partials;

  FUSEDOPS_DEVICE static void gather(totals& own, const totals& terms, bool exists) {
    FUSEDOPS_UNROLL
    for (int i = 0; i < Measure::count; ++i) {
      const float term = exists ? terms[i] : 0;
      own[i] = std::is_same_v<join, add_up> ? multiply_add(term, term, own[i]) : join{}(own[i], term);
    }
  }
};

struct not_measuring {
  using totals = floats<1>;
  keep_values measure;
};

// A value for each list.

template <std::size_t Index, class T>
struct list_slot {
  T value;
};

template <class Indices, class... T>
struct list_slots;
template <std::size_t... Index, class... T>
struct list_slots<std::index_sequence<Index...>, T...> : list_slot<Index, T>... {};

template <std::size_t Index, class T>
FUSEDOPS_DEVICE const T& in_slot(const list_slot<Index, T>& all) {
  return all.value;
}

/// With `HasGrads`, the first list is unscaled and clipped as it is read.
template <class Rule, class Measuring, bool HasGrads, class Indices, class... Lists>
struct step_pass;

template <class Rule, class Measuring, bool HasGrads, std::size_t... Index, class... Lists>
struct step_pass<Rule, Measuring, HasGrads, std::index_sequence<Index...>, Lists...> {
  static constexpr bool measures = !std::is_same_v<Measuring, not_measuring>;
  using shape = pass_shape<measures, Lists...>;
  static constexpr int size = shape::size;
  static constexpr int threads = shape::threads;
  static constexpr int piece_size = shape::piece_size;
  static constexpr int min_blocks = shape::min_blocks;

  template <class... T>
  using each = list_slots<std::index_sequence<Index...>, T...>;
  using accesses = each<list_access<Lists>...>;
  using packs = each<typename list_access<Lists>::template loaded<size>...>;

  each<Lists...> lists;
  step_control control;
  Rule rule;
  Measuring gauge;

  FUSEDOPS_DEVICE void operator()(const list_piece& piece) const {
    const step_info step = control.info_for(piece.tensor);
    const accesses views{{list_access<Lists>(piece, in_slot<Index>(lists))}...};
    typename Measuring::totals totals{};
    if (control.admits(step, device::thread_index() == 0)) take(step, piece, views, totals);
    if constexpr (measures) gauge.partials.leave(piece, totals);
  }

 private:
  FUSEDOPS_DEVICE void take(const step_info& step, const list_piece& piece, const accesses& views,
                            [[maybe_unused]] typename Measuring::totals& totals) const {
    const bool is_aligned = piece.size % size == 0 && (... && in_slot<Index>(views).template is_aligned<size>());
    packs batch[shape::batch];
    const auto load_batch = [&](int first) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < shape::batch; ++i) batch[i] = load(views, aligned_site<size>(piece, first + i, is_aligned));
    };
    load_batch(0);

    const float factor = HasGrads ? control.gradient_factor() : 1;
    const auto update = rule(step);
    const auto measure = gauge.measure(step);
    const auto process = [&](const auto& at, const packs& loaded) {
      floats<size> values[] = {list_access<Lists>::values(in_slot<Index>(loaded))...};
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) {
        if constexpr (HasGrads) values[0][i] *= factor;
        update(values[Index][i]...);
      }
      ((values[Index] = in_slot<Index>(views).store(at, values[Index], occasion(piece, step, Index))), ...);
      if constexpr (measures) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < size; ++i) Measuring::gather(totals, measure(values[Index][i]...), i < at.count);
      }
    };

    if (!is_aligned) return piece.for_each_ragged_pack<size>([&](const auto& at) { process(at, load(views, at)); });
    FUSEDOPS_NO_UNROLL
    for (int first = 0;;) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < shape::batch; ++i) {
        const auto at = aligned_site<size>(piece, first + i);
        if (at.count > 0) process(at, batch[i]);
      }
      first += shape::batch;
      if (shape::batch * shape::stride == piece_size || first * shape::stride >= piece.size) break;
      load_batch(first);
    }
  }

  template <class Site>
  FUSEDOPS_DEVICE static packs load(const accesses& views, const Site& at) {
    return {{in_slot<Index>(views).load(at)}...};
  }

  FUSEDOPS_DEVICE static store_occasion occasion(const list_piece& piece, const step_info& step, int role) {
    return {step.number, role, piece.tensor, piece.first};
  }
};

template <class Rule, class Measuring, bool HasGrads, class... Lists>
using step_pass_of = step_pass<Rule, Measuring, HasGrads, std::index_sequence_for<Lists...>, Lists...>;

}  // namespace detail
FUSEDOPS_END_NAMESPACE
