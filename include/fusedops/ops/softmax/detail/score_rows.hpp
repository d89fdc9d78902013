// Which sample, head and query a row of scores is, and so which columns it sees and which row of a mask it takes.
#pragma once

#include "../../../arch/call.hpp"
#include "../../../device/rows/clipped_input.hpp"
#include "../arguments.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Divides row numbers by multiplying. A GPU's own 64-bit division is a subroutine of about a hundred instructions.
class row_divisor {
 public:
  struct result {
    index_t quotient, remainder;
  };

  FUSEDOPS_HOST_DEVICE explicit row_divisor(index_t value)
      : value_(value), inverse_(~std::uint64_t{0} / static_cast<std::uint64_t>(value)) {}

  FUSEDOPS_DEVICE result divide(index_t row) const {
    const auto high = [](std::uint64_t number) { return number >> 32; };
    const auto low = [](std::uint64_t number) { return number & 0xFFFFFFFFU; };
    const auto of = static_cast<std::uint64_t>(row);
    // Every rounding is down, so this is at most three too small.
    auto quotient = static_cast<index_t>(high(of) * high(inverse_) + high(high(of) * low(inverse_)) +
                                         high(low(of) * high(inverse_)));
    index_t remainder = row - quotient * value_;
    FUSEDOPS_NO_UNROLL
    for (; remainder >= value_; remainder -= value_) ++quotient;
    return {quotient, remainder};
  }

 private:
  index_t value_;
  std::uint64_t inverse_;
};

FUSEDOPS_HOST_DEVICE index_t queries_of(const softmax_options& options, extents shape) {
  return options.queries == 0 ? shape.rows : options.queries;
}

class score_rows {
 public:
  FUSEDOPS_HOST_DEVICE score_rows(const softmax_options& options, extents shape)
      : cols_(static_cast<int>(clamped<index_t>(shape.cols, 0, index_t{max_clipped_cols}))),
        has_window_(options.window.left >= 0 || options.window.right >= 0),
        queries_(count(queries_of(options, shape))),
        heads_(count(options.heads)) {
    const index_t faced = options.window.aligned == diagonal::top_left ? 0 : cols_ - count(queries_of(options, shape));
    first_seen_ = faced - reach(options.window.left);
    end_seen_ = faced + reach(options.window.right) + 1;
  }

  FUSEDOPS_DEVICE column_range visible(index_t row) const {
    if (!has_window_) return {0, cols_};
    const index_t query = queries_.divide(row).remainder;
    const auto within_row = [&](index_t col) { return static_cast<int>(clamped<index_t>(col, 0, cols_)); };
    return {within_row(query + first_seen_), within_row(query + end_seen_)};
  }

  /// The mask's row for this one, as a matrix in which every row is that row.
  template <class Mask>
  FUSEDOPS_DEVICE matrix_view<const Mask> mask_row(const heads_view<const Mask>& mask, index_t row) const {
    const auto [all_heads, query] = queries_.divide(row);
    const auto [sample, head] = heads_.divide(all_heads);
    // Rows past the last one come here too, and read nothing.
    return {mask.at(sample < mask.shape.batch ? sample : 0, mask.shape.tokens > 1 ? query : 0,
                    mask.shape.heads > 1 ? head : 0),
            1, cols_, 0};
  }

 private:
  // Beyond any tensor, and far from overflow even if the options are bad.
  FUSEDOPS_HOST_DEVICE static constexpr index_t far() { return index_t{1} << 60; }
  FUSEDOPS_HOST_DEVICE static index_t count(index_t given) { return clamped<index_t>(given, 1, far()); }
  FUSEDOPS_HOST_DEVICE static index_t reach(index_t keys) { return keys < 0 ? far() : smaller(keys, far()); }

  int cols_;
  bool has_window_;
  row_divisor queries_;
  row_divisor heads_;
  index_t first_seen_;  ///< by query 0, in a row without ends
  index_t end_seen_;
};

/// `name` is that of the matrix with this shape.
inline void check_softmax_options(call_checks& op, const softmax_options& options, const char* name, extents shape) {
  op.require(shape.cols <= max_clipped_cols, "the rows have %lld columns, the limit is %lld", shape.cols,
             max_clipped_cols);
  op.in_range("scale", options.scale, 1e-30, 1e30);
  op.check_window(options.window);
  op.require(options.queries >= 0 && options.heads >= 0, "queries is %lld and heads is %lld, neither may be negative",
             options.queries, options.heads);
  if (!op.ok() || shape.rows == 0) return;
  const index_t queries = queries_of(options, shape);
  op.require(options.heads > 0 && shape.rows % queries == 0 && shape.rows / queries % options.heads == 0,
             "%s has %lld rows, which are not whole samples of %lld heads x %lld queries", name, shape.rows,
             options.heads, queries);
}

/// After `check_softmax_options`.
template <class Mask>
void declare_mask(call_checks& op, const heads_view<const Mask>& mask, const softmax_options& options, extents shape) {
  if (!op.ok() || shape.rows == 0) return;
  const index_t queries = queries_of(options, shape);
  const index_t batch = shape.rows / queries / options.heads;
  const head_extents& own = mask.shape;
  const auto fits = [](index_t extent, index_t full) { return extent == 1 || extent == full; };
  op.require(
      fits(own.batch, batch) && fits(own.tokens, queries) && fits(own.heads, options.heads) && own.size == shape.cols,
      "mask is %lld x %lld x %lld x %lld, it must be %lld samples x %lld queries x %lld heads x %lld columns, or "
      "have 1 for any of the first three",
      own.batch, own.tokens, own.heads, own.size, batch, queries, options.heads, shape.cols);
  operand_access::uses(op, "mask", mask);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
