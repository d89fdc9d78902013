#include <fusedops/ops/transducer/transducer_loss.hpp>

#include "transducer.hpp"

namespace {

template <class T>
const char* with_grad(const setting* on, const samples* of, index_t cols, T* logits, std::int32_t* labels, float* loss,
                      T* dlogits) {
  return report(fo::transducer_loss_with_grad(on->context(), fo::matrix(logits, of->rows, cols),
                                              fo::matrix(labels, of->batch, of->max_labels), of->layout(),
                                              fo::vector(loss, 1), fo::matrix(dlogits, of->rows, cols)));
}

}  // namespace

extern "C" {

const char* transducer_loss_float32(const setting* on, const samples* of, index_t cols, float* logits,
                                    std::int32_t* labels, float* loss, float* dlogits) {
  return with_grad(on, of, cols, logits, labels, loss, dlogits);
}

const char* transducer_loss_bfloat16(const setting* on, const samples* of, index_t cols, bf16* logits,
                                     std::int32_t* labels, float* loss, bf16* dlogits) {
  return with_grad(on, of, cols, logits, labels, loss, dlogits);
}
}
