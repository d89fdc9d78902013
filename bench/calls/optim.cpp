#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/l2_norm.hpp>

#include "calls.hpp"

using list = fo::tensor_list<float>;
static_assert(sizeof(list) <= 256, "the harness keeps a list in 256 bytes");

extern "C" {

/// `tensors` is a host array of (address, size) pairs.
const char* make_list(const setting* on, const fo::vector_view<float>* tensors, std::size_t count, void* storage,
                      std::size_t storage_bytes, list* made) {
  return report(fo::make_tensor_list(on->context(), tensors, count, storage, storage_bytes, *made));
}

const char* l2_norm(const setting* on, const list* tensors, float* norm) {
  return report(fo::l2_norm(on->context(), *tensors, norm));
}

const char* adamw(const setting* on, const list* grads, const list* params, const list* exp_avg, const list* exp_avg_sq,
                  std::int64_t* step, const float* lr) {
  return report(fo::adamw(on->context(), *grads, *params, *exp_avg, *exp_avg_sq, step, {.lr = fo::on_device(lr)}));
}
}
