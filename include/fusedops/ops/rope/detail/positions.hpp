// Finds a token's position, and checks the device data that it comes from.
#pragma once

#include "../../../device/head_packs.hpp"
#include "../../../device/token_rows.hpp"
#include "../arguments.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct token_position {
  index_t value;
  std::uint32_t faults;  ///< if there are any, the value must not be used
  bool is_padding;       ///< nor then
};

class position_finder {
 public:
  /// Declares the options' tensors. `limit` is the number of positions in the table.
  position_finder(call_checks& op, const rope_options& options, const char* name, const head_extents& shape,
                  index_t limit)
      : narrow_ids_(declared_ids(op, widths::of(options.positions).narrow, name, shape)),
        wide_ids_(declared_ids(op, widths::of(options.positions).wide, name, shape)),
        starts_(options.starts.data),
        first_positions_(options.first_positions.data),
        sequences_(options.starts.size > 0 ? options.starts.size - 1 : shape.batch),
        tokens_(shape.tokens),
        limit_(limit) {
    op.reads_elements("starts", options.starts);
    op.reads_elements("first_positions", options.first_positions);
    const bool is_packed = is_given(options.starts);
    const bool has_firsts = is_given(options.first_positions);
    const bool has_ids = is_given(widths::of(options.positions).narrow) || is_given(widths::of(options.positions).wide);
    op.require(!has_ids || !(is_packed || has_firsts), "positions cannot be combined with starts or first_positions");
    op.require(!is_packed || options.starts.size > 0, "starts is empty; it needs one entry more than the sequences");
    op.require(!is_packed || shape.batch == 1, "%s has %lld samples; with starts it must have one", name, shape.batch);
    op.require(!has_firsts || options.first_positions.size == sequences_,
               "first_positions has %lld elements, there are %lld sequences", options.first_positions.size, sequences_);
    op.require(has_ids || is_packed || has_firsts || shape.tokens <= limit,
               "%s has %lld tokens, the table has %lld positions", name, shape.tokens, limit);
  }

  FUSEDOPS_DEVICE token_position find(const token_place& at) const {
    if (narrow_ids_.data != nullptr) return checked(narrow_ids_.data[at.sample * narrow_ids_.stride + at.token]);
    if (wide_ids_.data != nullptr) return checked(wide_ids_.data[at.sample * wide_ids_.stride + at.token]);
    return starts_ != nullptr ? find_packed(at.token) : in_sequence(at.sample, at.token);
  }

  /// The searches miss a falling start among empty sequences, so the tokens also share out a look at every entry.
  FUSEDOPS_DEVICE std::uint32_t faults_in_share_of(index_t token) const {
    if (starts_ == nullptr) return 0;
    bool falls = false;
    FUSEDOPS_NO_UNROLL
    for (index_t i = token; i < sequences_; i += tokens_) falls = falls || starts_[i + 1] < starts_[i];
    return falls ? fault::sequence_out_of_range : 0;
  }

 private:
  template <class Index>
  static matrix_view<Index> declared_ids(call_checks& op, matrix_view<Index> ids, const char* name,
                                         const head_extents& shape) {
    operand_access::indexes(op, "positions", ids);
    op.require(!is_given(ids) || ((ids.rows == 1 || ids.rows == shape.batch) && ids.cols == shape.tokens),
               "positions is %lld x %lld, %s has %lld samples of %lld tokens", ids.rows, ids.cols, name, shape.batch,
               shape.tokens);
    if (ids.rows == 1) ids.stride = 0;
    return ids;
  }

  FUSEDOPS_DEVICE token_position checked(index_t position) const {
    return {position, position >= 0 && position < limit_ ? 0 : fault::index_out_of_range, false};
  }

  FUSEDOPS_DEVICE token_position in_sequence(index_t sequence, index_t index) const {
    return checked(first_positions_ != nullptr ? index + first_positions_[sequence] : index);
  }

  FUSEDOPS_DEVICE token_position find_packed(index_t token) const {
    index_t low = 0;
    index_t high = sequences_;
    std::int32_t begin = starts_[low];
    std::int32_t end = starts_[high];
    if (begin != 0 || end < 0 || end > tokens_) return {0, fault::sequence_out_of_range, false};
    if (token >= end) return {0, 0, true};
    while (high - low > 1) {
      const index_t middle = (low + high) >> 1;
      const std::int32_t start = starts_[middle];
      if (start < begin || start > end) return {0, fault::sequence_out_of_range, false};
      if (start <= token) {
        low = middle;
        begin = start;
      } else {
        high = middle;
        end = start;
      }
    }
    return in_sequence(low, token - begin);
  }

  matrix_view<const std::int32_t> narrow_ids_;
  matrix_view<const std::int64_t> wide_ids_;
  const std::int32_t* starts_;
  const std::int32_t* first_positions_;
  index_t sequences_;
  index_t tokens_;
  index_t limit_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
