// AdamW with bf16 parameters and gradients, in each way of keeping their small updates.
#include <fusedops/ops/optim/adamw.hpp>

#include "calls.hpp"

using floats = fo::tensor_list<float>;
using halves = fo::tensor_list<bf16>;

extern "C" {

/// `lr` and `weight_decay` have a value for each of two groups.
const char* adamw_master_groups(const setting* on, const halves* grads, const halves* params, const floats* masters,
                                const floats* exp_avg, const floats* exp_avg_sq, std::int64_t* step, const float* lr,
                                const float* weight_decay, const std::int32_t* groups) {
  return report(fo::adamw(on->context(), *grads, fo::with_master(*params, *masters), *exp_avg, *exp_avg_sq, step,
                          {.lr = fo::per_group({lr, 2}),
                           .weight_decay = fo::per_group({weight_decay, 2}),
                           .control = {.groups = fo::vector(groups, grads->count())}}));
}

const char* adamw_remainder(const setting* on, const halves* grads, const halves* params,
                            const fo::tensor_list<std::int16_t>* remainders, const floats* exp_avg,
                            const floats* exp_avg_sq, std::int64_t* step, const float* lr) {
  return report(fo::adamw(on->context(), *grads, fo::with_remainder(*params, *remainders), *exp_avg, *exp_avg_sq, step,
                          {.lr = fo::on_device(lr)}));
}

const char* adamw_stochastic(const setting* on, const halves* grads, const halves* params, const halves* exp_avg,
                             const halves* exp_avg_sq, std::int64_t* step, const float* lr) {
  const fo::random_key key{1};
  return report(fo::adamw(on->context(), *grads, fo::stochastic(*params, key), fo::stochastic(*exp_avg, key),
                          fo::stochastic(*exp_avg_sq, key), step, {.lr = fo::on_device(lr)}));
}
}
