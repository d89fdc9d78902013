#include <fusedops/ops/loss/focal_loss.hpp>

#include "calls.hpp"

namespace {

fo::focal_loss_options options_of(double alpha, double gamma, index_t reduction) {
  return {static_cast<float>(alpha), static_cast<float>(gamma), static_cast<fo::reduction>(reduction)};
}

}  // namespace

extern "C" {

const char* per_element(const setting* on, index_t rows, index_t cols, double alpha, double gamma, float* dloss,
                        float* logits, float* targets, float* loss, float* dlogits) {
  const auto matrix = [&](float* data) { return fo::matrix(data, rows, cols); };
  const fo::focal_loss_options options = options_of(alpha, gamma, 0);
  const fo::status forward = fo::focal_loss(on->context(), matrix(logits), matrix(targets), matrix(loss), options);
  if (!forward.ok()) return report(forward);
  return report(
      fo::focal_loss_backward(on->context(), matrix(dloss), matrix(logits), matrix(targets), matrix(dlogits), options));
}

const char* reduced_with_labels(const setting* on, index_t rows, index_t cols, double alpha, double gamma,
                                index_t reduction, float* logits, std::int64_t* labels, float* loss, float* dlogits) {
  return report(fo::focal_loss_with_grad(on->context(), fo::matrix(logits, rows, cols), fo::vector(labels, rows),
                                         fo::vector(loss, 1), fo::matrix(dlogits, rows, cols),
                                         options_of(alpha, gamma, reduction)));
}
}
