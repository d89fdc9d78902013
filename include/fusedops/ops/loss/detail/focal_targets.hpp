// The two forms of the focal loss's targets: a matrix, and a label for each row.
//
// `load(site)` starts reading what a pack needs, and `terms` gives its losses times `per_loss`, and its slopes times
// `upstream`. Both are zero for elements that do not count, whatever those and the factors hold.
#pragma once

#include "../../../device/flat_kernel.hpp"
#include "focal_rule.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// The losses still lack the factor `weight`, which then costs one multiplication for their sum.
template <int Size>
struct weighted_terms {
  floats<Size> loss, gradient;
  float weight;
};

template <class T>
struct dense_targets {
  static constexpr bool are_labels = false;
  matrix_view<const T> matrix;

  [[nodiscard]] dense_targets from(index_t row) const { return {from_row(matrix, row)}; }

  template <class Site>
  FUSEDOPS_DEVICE pack<T, Site::size> load(const Site& at) const {
    return load_pack(matrix, at);
  }

  template <class Site, int Size>
  FUSEDOPS_DEVICE weighted_terms<Size> terms(const focal_rule& rule, const Site& at, const pack<T, Size>& loaded,
                                             const floats<Size>& x, const floats<Size>& upstream,
                                             float per_loss) const {
    focal_terms<Size> own = rule.of_targets(x, to_floats(loaded));
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) own.slope[i] *= upstream[i];
    if constexpr (!Site::aligned) fill_from(own.loss, at.count, 0);
    return {own.loss, own.slope, per_loss};
  }
};

/// Nearly all packs hold only negatives. They get past the other cases with one test before the arithmetic, and one
/// after it. A wave that has both kinds still does the arithmetic once.
template <class Label>
struct label_targets {
  static constexpr bool are_labels = true;
  const Label* labels;
  index_t ignore_index;
  index_t background_index;
  int cols;
  int classes;
  bool marks_every_pack;  ///< rows have padding, or a pack may span more than two
  std::uint32_t* fault_word;

  [[nodiscard]] label_targets from(index_t row) const {
    label_targets rest = *this;
    rest.labels += row;
    return rest;
  }

  /// Zero if the pack starts and ends in rows of background. A word, because predicates are too few to wait in.
  template <class Site>
  FUSEDOPS_DEVICE std::uint32_t load(const Site& at) const {
    const auto first = static_cast<index_t>(*at.entry_for(labels, 0));
    const auto last = static_cast<index_t>(*at.entry_for(labels, Site::size - 1));
    const auto differences = static_cast<std::uint64_t>((first ^ background_index) | (last ^ background_index));
    return static_cast<std::uint32_t>(differences >> 32) | static_cast<std::uint32_t>(differences) |
           (marks_every_pack ? 1U : 0U);
  }

  template <class Site, int Size>
  FUSEDOPS_DEVICE weighted_terms<Size> terms(const focal_rule& rule, const Site& at, std::uint32_t may_have_marks,
                                             floats<Size> x, const floats<Size>& upstream, float per_loss) const {
    marks marked{};
    if (may_have_marks != 0 || at.count < Size) {
      marked = marks_of(at);
      if (marked.positive != 0) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < Size; ++i) x[i] = has(marked.positive, i) ? -x[i] : x[i];
      }
    }
    focal_terms<Size> own = rule.of_negatives(x);
    if ((marked.positive | marked.unused) == 0) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) own.slope[i] *= rule.negative_weight * upstream[i];
      return {own.loss, own.slope, rule.negative_weight * per_loss};
    }
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) {
      own.loss[i] *= has(marked.positive, i) ? rule.positive_weight * per_loss : rule.negative_weight * per_loss;
      own.slope[i] *=
          has(marked.positive, i) ? -rule.positive_weight * upstream[i] : rule.negative_weight * upstream[i];
    }
    if (marked.unused != 0) {
      FUSEDOPS_UNROLL
      for (int i = 0; i < Size; ++i) {
        const float filler = has(marked.positive, i) ? not_a_number() : 0;
        own.loss[i] = has(marked.unused, i) ? filler : own.loss[i];
        own.slope[i] = has(marked.unused, i) ? filler : own.slope[i];
      }
    }
    return {own.loss, own.slope, 1};
  }

 private:
  /// A bit for each element of a pack. The classes of a row with a bad label have both.
  struct marks {
    unsigned positive, unused;
  };

  FUSEDOPS_DEVICE static bool has(unsigned bits, int i) { return (bits >> i & 1) != 0; }

  template <class Site>
  FUSEDOPS_DEVICE marks marks_of(const Site& at) const {
    const auto bits_before = [](int place) { return (1U << clamped(place, 0, Site::size)) - 1; };
    marks marked{0, bits_before(Site::size)};
    if (at.count == 0) return marked;
    const Label* next = at.entry_for(labels, 0);
    FUSEDOPS_NO_UNROLL
    for (int row_start = -at.col_in_row(); row_start < at.count; row_start += cols) {
      const auto label = static_cast<index_t>(*next++);
      const unsigned in_classes = bits_before(row_start + classes) - bits_before(row_start);
      if (label == ignore_index) continue;
      if (label == background_index) {
        marked.unused -= in_classes;
      } else if (label >= 0 && label < classes) {
        const auto place = static_cast<unsigned>(row_start + static_cast<int>(label));
        marked.unused -= in_classes;
        marked.positive |= place < Site::size ? 1U << place : 0;
      } else {
        marked.positive |= in_classes;
        if (row_start >= 0 && fault_word != nullptr) atomic_or(fault_word, fault::label_out_of_range);
      }
    }
    return marked;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
