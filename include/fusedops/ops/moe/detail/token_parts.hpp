// How a thread of the element-wise skeleton works on a token: on a pack in each half of its row, for a few of its
// choices at a time. Finding a choice's row costs more instructions than moving a pack, so the two packs share that.
#pragma once

#include "../../../device/elementwise.hpp"
#include "map_reader.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Rows of `cols`, whose second half starts at `middle`. Misaligned ones are not split: their accesses cannot overlap.
struct row_halves {
  index_t cols;
  index_t middle;

  row_halves(index_t width, bool is_split)
      : cols(width), middle(is_split ? smaller(round_up(ceil_div(width, 2), 64), width) : width) {}

  template <class Site>
  static constexpr int parts = Site::aligned ? 2 : 1;

  template <class Site>
  FUSEDOPS_DEVICE Site part(Site at, int index) const {
    if (index == 0) return at;
    at.col += middle;
    at.count = at.col < cols ? at.count : 0;
    return at;
  }
};

/// Those that do not exist are `nowhere`.
template <int Count>
struct choice_batch {
  int rows[Count];
  float weights[Count];
};

class token_choices {
 public:
  FUSEDOPS_DEVICE token_choices(const map_reader& map, index_t token, bool exists)
      : rows_(only_row(map.rows, exists ? token : 0).data),
        weights_(only_row(map.weights, exists ? token : 0).data),
        count_(exists ? map.k() : 0),
        has_weights_(map.weights.data != nullptr) {}

  template <int Count>
  FUSEDOPS_DEVICE choice_batch<Count> load(int first) {
    choice_batch<Count> batch;
    FUSEDOPS_UNROLL
    for (int i = 0; i < Count; ++i) {
      const bool exists = i < count_ - first;
      batch.rows[i] = exists ? (rows_ + first)[i] : nowhere;
      batch.weights[i] = exists && has_weights_ ? (weights_ + first)[i] : 1;
      rows_needed_ = larger(rows_needed_, static_cast<std::uint32_t>(batch.rows[i]) + 1);
    }
    return batch;
  }

  /// Among those loaded so far.
  FUSEDOPS_DEVICE bool has_bad_row(const map_reader& map) const {
    return rows_needed_ > static_cast<std::uint32_t>(map.choices.size);
  }

 private:
  const std::int32_t* rows_;
  const float* weights_;
  int count_;
  bool has_weights_;
  std::uint32_t rows_needed_ = 0;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
