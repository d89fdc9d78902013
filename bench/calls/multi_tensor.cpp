#include <fusedops/ops/multi_tensor/axpby.hpp>
#include <fusedops/ops/multi_tensor/check_finite.hpp>
#include <fusedops/ops/multi_tensor/flatten.hpp>
#include <fusedops/ops/multi_tensor/infinity_norm.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/multi_tensor/scale_tensors.hpp>

#include "lists.hpp"

using list = fo::tensor_list<float>;

extern "C" {

const char* l2_norm(const setting* on, const list* tensors, float* norm) {
  return report(fo::l2_norm(on->context(), *tensors, norm));
}

const char* l2_norm_per_tensor(const setting* on, const list* tensors, float* norms) {
  return report(fo::l2_norm(on->context(), *tensors, nullptr, {.per_tensor = fo::vector(norms, tensors->count())}));
}

const char* infinity_norm(const setting* on, const list* tensors, float* norm) {
  return report(fo::infinity_norm(on->context(), *tensors, norm));
}

const char* check_finite(const setting* on, const list* tensors, std::int32_t* nonfinite) {
  return report(fo::check_finite(on->context(), *tensors, nonfinite));
}

const char* unscale(const setting* on, const list* tensors, const float* factor, std::int32_t* nonfinite) {
  return report(fo::scale_tensors(on->context(), *tensors, fo::on_device(factor), *tensors, {.nonfinite = nonfinite}));
}

const char* axpby(const setting* on, const float* a, const list* x, const float* b, const list* y) {
  return report(fo::axpby(on->context(), fo::on_device(a), *x, fo::on_device(b), *y, *y));
}

const char* flatten(const setting* on, const list* tensors, bf16* flat) {
  return report(fo::flatten(on->context(), *tensors, fo::vector(flat, tensors->elements())));
}

const char* unflatten(const setting* on, const bf16* flat, const list* tensors) {
  return report(fo::unflatten(on->context(), fo::vector(flat, tensors->elements()), *tensors));
}
}
