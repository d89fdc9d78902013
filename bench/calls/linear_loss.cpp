#include <fusedops/ops/loss/linear_cross_entropy.hpp>

#include "calls.hpp"

extern "C" const char* linear_cross_entropy_bytes(const setting* on, index_t rows, index_t width, index_t classes,
                                                  std::size_t* bytes) {
  const auto x = fo::matrix<bf16>(nullptr, rows, width);
  const auto weight = fo::matrix<bf16>(nullptr, classes, width);
  *bytes = fo::linear_cross_entropy_with_grad_workspace_bytes(
      on->context(), x, weight, fo::vector<std::int64_t>(nullptr, rows), fo::vector<float>(nullptr, 1), x, weight);
  return nullptr;
}

/// It needs more workspace than the setting has.
extern "C" const char* linear_cross_entropy_with_grad(const setting* on, index_t rows, index_t width, index_t classes,
                                                      void* workspace, std::size_t bytes, bf16* x, bf16* weight,
                                                      std::int64_t* labels, float* loss, bf16* dx, bf16* dweight) {
  fo::context ctx = on->context();
  ctx.set_workspace(workspace, bytes);
  return report(fo::linear_cross_entropy_with_grad(ctx, fo::matrix(x, rows, width), fo::matrix(weight, classes, width),
                                                   fo::vector(labels, rows), fo::vector(loss, 1),
                                                   fo::matrix(dx, rows, width), fo::matrix(dweight, classes, width)));
}
