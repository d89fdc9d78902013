#include <fusedops/ops/multi_tensor/axpby.hpp>
#include <fusedops/ops/multi_tensor/check_finite.hpp>
#include <fusedops/ops/multi_tensor/flatten.hpp>
#include <fusedops/ops/multi_tensor/infinity_norm.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/multi_tensor/scale_tensors.hpp>
#include <fusedops/ops/multi_tensor/update_loss_scale.hpp>

#include "lists.hpp"

extern "C" {

const char* scale_tensors(const setting* on, const list* tensors, const float* factor, std::int32_t* nonfinite) {
  return report(fo::scale_tensors(on->context(), *tensors, fo::on_device(factor), *tensors, {nonfinite}));
}

const char* check_finite(const setting* on, const list* tensors, std::int32_t* nonfinite) {
  return report(fo::check_finite(on->context(), *tensors, nonfinite));
}

const char* axpby(const setting* on, double a, const list* x, double b, const list* y) {
  return report(fo::axpby(on->context(), a, *x, b, *y, *y));
}

const char* l2_norm(const setting* on, const list* tensors, float* norm, float* per_tensor) {
  return report(fo::l2_norm(on->context(), *tensors, norm, {fo::vector(per_tensor, tensors->count())}));
}

const char* infinity_norm(const setting* on, const list* tensors, float* norm, float* per_tensor) {
  return report(fo::infinity_norm(on->context(), *tensors, norm, {fo::vector(per_tensor, tensors->count())}));
}

const char* flatten(const setting* on, const list* tensors, fo::bf16* flat) {
  return report(fo::flatten(on->context(), *tensors, fo::vector(flat, tensors->elements())));
}

const char* unflatten(const setting* on, const fo::bf16* flat, const list* tensors, double factor) {
  return report(fo::unflatten(on->context(), fo::vector(flat, tensors->elements()), *tensors, {factor}));
}

const char* update_loss_scale(const setting* on, const std::int32_t* overflow, float* scale,
                              fo::loss_scale_state* state, double growth, double backoff, index_t interval) {
  return report(
      fo::update_loss_scale(on->context(), overflow, scale, state, {growth, backoff, static_cast<int>(interval)}));
}
}
