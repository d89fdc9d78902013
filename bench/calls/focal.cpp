#include <fusedops/ops/loss/focal_loss.hpp>

#include "calls.hpp"

namespace {

template <class T, class Targets>
const char* with_grad(const setting* on, index_t rows, index_t cols, index_t gamma_tenths, T* logits, Targets targets,
                      const float* positives, float* loss, T* dlogits) {
  fo::focal_loss_options options;
  options.gamma = static_cast<float>(gamma_tenths) / 10;
  options.reduction = fo::reduction::sum;
  options.normalizer = fo::on_device(positives);
  options.ignore_index = -2;
  return report(fo::focal_loss_with_grad(on->context(), fo::matrix(logits, rows, cols), targets, fo::vector(loss, 1),
                                         fo::matrix(dlogits, rows, cols), options));
}

}  // namespace

extern "C" {

const char* focal_labels_bfloat16(const setting* on, index_t rows, index_t cols, index_t gamma_tenths, bf16* logits,
                                  std::int64_t* labels, float* positives, float* loss, bf16* dlogits) {
  return with_grad(on, rows, cols, gamma_tenths, logits, fo::vector(labels, rows), positives, loss, dlogits);
}

const char* focal_labels_float32(const setting* on, index_t rows, index_t cols, index_t gamma_tenths, float* logits,
                                 std::int64_t* labels, float* positives, float* loss, float* dlogits) {
  return with_grad(on, rows, cols, gamma_tenths, logits, fo::vector(labels, rows), positives, loss, dlogits);
}

const char* focal_dense_bfloat16(const setting* on, index_t rows, index_t cols, index_t gamma_tenths, bf16* logits,
                                 bf16* targets, float* positives, float* loss, bf16* dlogits) {
  return with_grad(on, rows, cols, gamma_tenths, logits, fo::matrix(targets, rows, cols), positives, loss, dlogits);
}
}
