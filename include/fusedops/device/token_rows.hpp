// Numbers the tokens of all samples in one run, so that a block can take any few of them.
#pragma once

#include "../arch/backend.hpp"
#include "../core/heads.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

struct token_place {
  index_t sample;
  index_t token;
};

class token_rows {
 public:
  /// Of a shape that has passed its checks and is not empty.
  explicit token_rows(const head_extents& shape)
      : count_(shape.batch * shape.tokens),
        tokens_(shape.tokens),
        per_sample_(count_ <= INT32_MAX ? static_cast<std::uint32_t>(tokens_) : 1) {}

  FUSEDOPS_HOST_DEVICE index_t count() const { return count_; }

  /// `row` is below `count()`.
  FUSEDOPS_DEVICE token_place place_of(index_t row) const {
    const index_t sample = count_ <= INT32_MAX ? per_sample_.quotient(static_cast<std::uint32_t>(row)) : row / tokens_;
    return {sample, row - sample * tokens_};
  }

 private:
  index_t count_;
  index_t tokens_;
  divisor per_sample_;
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
