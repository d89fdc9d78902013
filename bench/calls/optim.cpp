#include <fusedops/ops/optim/adagrad.hpp>
#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/lamb.hpp>
#include <fusedops/ops/optim/lars.hpp>
#include <fusedops/ops/optim/novograd.hpp>
#include <fusedops/ops/optim/sgd.hpp>

#include "lists.hpp"

using list = fo::tensor_list<float>;

// The hyperparameters are those of bench/harness/cases/optim.py.
constexpr double momentum = 0.9;
constexpr double weight_decay = 1e-2;

extern "C" {

const char* adamw(const setting* on, const list* grads, const list* params, const list* exp_avg, const list* exp_avg_sq,
                  std::int64_t* step, const float* lr) {
  return report(fo::adamw(on->context(), *grads, *params, *exp_avg, *exp_avg_sq, step, {.lr = fo::on_device(lr)}));
}

const char* sgd_momentum(const setting* on, const list* grads, const list* params, const list* buffer,
                         std::int64_t* step, const float* lr) {
  return report(fo::sgd(on->context(), *grads, *params, *buffer, step,
                        {.lr = fo::on_device(lr), .momentum = momentum, .weight_decay = weight_decay}));
}

const char* adagrad(const setting* on, const list* grads, const list* params, const list* sum, std::int64_t* step,
                    const float* lr) {
  return report(fo::adagrad(on->context(), *grads, *params, *sum, step, {.lr = fo::on_device(lr)}));
}

const char* lamb(const setting* on, const list* grads, const list* params, const list* exp_avg, const list* exp_avg_sq,
                 std::int64_t* step, const float* lr, const float* grad_norm) {
  return report(fo::lamb(on->context(), *grads, *params, *exp_avg, *exp_avg_sq, step,
                         {.lr = fo::on_device(lr), .control = {.grad_norm = grad_norm, .max_grad_norm = 1}}));
}

const char* lars(const setting* on, const list* grads, const list* params, const list* buffer, std::int64_t* step,
                 const float* lr) {
  return report(fo::lars(on->context(), *grads, *params, *buffer, step,
                         {.lr = fo::on_device(lr), .weight_decay = weight_decay, .trust_coefficient = 0.5}));
}

const char* novograd(const setting* on, const list* grads, const list* params, const list* exp_avg, std::int64_t* step,
                     const float* lr, float* norms) {
  return report(fo::novograd(on->context(), *grads, *params, *exp_avg, fo::vector(norms, grads->count()), step,
                             {.lr = fo::on_device(lr), .weight_decay = weight_decay}));
}
}
