// The focal loss, its gradient, or both, on the flat skeleton. A block adds up its losses and leaves one partial sum.
#pragma once

#include "focal_targets.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// What the loss and its gradient are divided by.
struct focal_divisor {
  scalar normalizer;
  scalar counted_elements;  ///< 1 unless the reduction is a mean

  FUSEDOPS_DEVICE float get() const { return normalizer.get() * counted_elements.get(); }
};

struct block_losses {
  float* sums;
};

/// `Loss` is `block_losses` or a matrix, and `DLoss` a pointer to one float or a matrix. They and `DLogits` may be
/// `none_t`.
template <class T, class Targets, class DLoss, class Loss, class DLogits>
struct focal_formula {
  static constexpr int pack_size = pack_size_for<T>();
  static constexpr bool reads_dloss_matrix = !is_one_of<DLoss, none_t, const float*>;
  static constexpr int lines = Targets::are_labels && !reads_dloss_matrix ? 4 : 2;
  static constexpr bool writes_dense_losses = !Targets::are_labels && !is_one_of<Loss, none_t, block_losses>;
  /// The most that leave enough registers.
  static constexpr int min_blocks = reads_dloss_matrix ? (Targets::are_labels ? 3 : 2) : (writes_dense_losses ? 3 : 4);

  matrix_view<const T> logits;
  Targets targets;
  DLoss dloss;
  Loss loss;
  DLogits dlogits;
  focal_rule rule;
  focal_divisor divisor;
  scalar grad_scale;

  [[nodiscard]] focal_formula from(index_t row, [[maybe_unused]] index_t block) const {
    focal_formula rest{from_row(logits, row),
                       targets.from(row),
                       from_row(dloss, row),
                       from_row(loss, row),
                       from_row(dlogits, row),
                       rule,
                       divisor,
                       grad_scale};
    if constexpr (std::is_same_v<Loss, block_losses>) rest.loss.sums += block;
    return rest;
  }

  template <class Place>
  FUSEDOPS_DEVICE void operator()(const Place& place) const {
    float sum = 0;
    const auto finish = [&](const auto& at, const auto& own, factors per) {
      const auto terms =
          targets.terms(rule, at, own.targets, to_floats(own.logits), upstream(own.dloss, per.slope), per.loss);
      if constexpr (!std::is_same_v<DLogits, none_t>) as_output(dlogits).store(at, terms.gradient);
      take_losses(at, terms, sum);
    };
    place.each_line([&](const auto& at) { return load(at); }, [&] { return read_factors(); }, finish);
    if constexpr (std::is_same_v<Loss, block_losses>) {
      detail::team team = Place::whole_block();
      sum = team.sum(sum);
      if (team.is_leader()) loss.sums[place.block] = sum;
    }
  }

 private:
  template <class LoadedTargets, class LoadedDLoss>
  struct loaded {
    pack<T, pack_size> logits;
    LoadedTargets targets;
    LoadedDLoss dloss;
  };

  struct factors {
    float loss, slope;
  };

  FUSEDOPS_DEVICE factors read_factors() const {
    float scale = grad_scale.get();
    if constexpr (std::is_same_v<DLoss, const float*>) scale *= *dloss;
    const float per_loss = divide(1, divisor.get());
    return {std::is_same_v<Loss, block_losses> ? 1 : per_loss, scale * per_loss};  // a sum is divided at the end
  }

  template <class Site>
  FUSEDOPS_DEVICE auto load(const Site& at) const {
    using own_targets = decltype(targets.load(at));
    if constexpr (reads_dloss_matrix) {
      return loaded<own_targets, decltype(load_pack(dloss, at))>{load_pack(logits, at), targets.load(at),
                                                                 load_pack(dloss, at)};
    } else {
      return loaded<own_targets, none_t>{load_pack(logits, at), targets.load(at), {}};
    }
  }

  FUSEDOPS_DEVICE static floats<pack_size> upstream(none_t /*one_value*/, float scale) {
    return filled<pack_size>(scale);
  }
  template <class Pack>
  FUSEDOPS_DEVICE static floats<pack_size> upstream(const Pack& own, float scale) {
    floats<pack_size> values = to_floats(own);
    FUSEDOPS_UNROLL
    for (float& value : values.value) value *= scale;
    return values;
  }

  template <class Site>
  FUSEDOPS_DEVICE void take_losses([[maybe_unused]] const Site& at, [[maybe_unused]] weighted_terms<pack_size> terms,
                                   [[maybe_unused]] float& sum) const {
    if constexpr (std::is_same_v<Loss, block_losses>) {
      FUSEDOPS_UNROLL
      for (const float term : terms.loss.value) sum = multiply_add(term, terms.weight, sum);
    } else if constexpr (!std::is_same_v<Loss, none_t>) {
      FUSEDOPS_UNROLL
      for (float& term : terms.loss.value) term *= terms.weight;
      as_output(loss).store(at, terms.loss);
    }
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
