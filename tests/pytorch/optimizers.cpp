#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/optim/adagrad.hpp>
#include <fusedops/ops/optim/adam.hpp>
#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/sgd.hpp>

#include "lists.hpp"

/// Shared by all optimizers. All pointers are to device memory.
struct training {
  const list *grads, *params, *first, *second;
  std::int64_t* step;
  const std::int32_t* groups;
  index_t group_count;
  const float* hyperparameters;  ///< a row of each, with a column for each group
  const float* grad_norm;
  double max_grad_norm;
  index_t maximize;

  [[nodiscard]] fo::hyperparameter row(index_t index) const {
    return fo::per_group(fo::vector(hyperparameters + index * group_count, group_count));
  }

  [[nodiscard]] fo::step_options control() const {
    fo::step_options all{grad_norm, max_grad_norm};
    all.groups = fo::vector(groups, grads->count());
    all.maximize = maximize != 0;
    return all;
  }
};

extern "C" {

const char* l2_norm(const setting* on, const list* tensors, float* norm) {
  return report(fo::l2_norm(on->context(), *tensors, norm));
}

const char* adam(const setting* on, const training* t) {
  return report(fo::adam(on->context(), *t->grads, *t->params, *t->first, *t->second, t->step,
                         {t->row(0), t->row(2), t->row(3), t->row(4), t->row(1), true, t->control()}));
}

/// With the default betas and eps, as fixed numbers.
const char* adamw(const setting* on, const training* t) {
  fo::adamw_options options{t->row(0)};
  options.weight_decay = t->row(1);
  options.control = t->control();
  return report(fo::adamw(on->context(), *t->grads, *t->params, *t->first, *t->second, t->step, options));
}

const char* sgd(const setting* on, const training* t, index_t nesterov) {
  return report(fo::sgd(on->context(), *t->grads, *t->params, *t->first, t->step,
                        {t->row(0), t->row(2), t->row(3), t->row(1), nesterov != 0, false, t->control()}));
}

const char* adagrad(const setting* on, const training* t) {
  return report(fo::adagrad(on->context(), *t->grads, *t->params, *t->first, t->step,
                            {t->row(0), t->row(2), t->row(1), t->row(3), false, t->control()}));
}
}
