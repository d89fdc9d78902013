#include <fusedops/dist/sync_batch_norm.hpp>

#include "../lone_rank.hpp"
#include "../named_context.hpp"

// Backward has only the kernels of batch_norm_backward.
fo::status call(const context<struct sync_batch_norm_composite>& ctx, matrix<bf16> x, vector<float> weight) {
  return fo::sync_batch_norm(ctx, lone_rank{}, x, weight, weight, x);
}
