// Your own optimizer, with everything that the built-in ones have.
#pragma once

#include "detail/step_call.hpp"

FUSEDOPS_BEGIN_NAMESPACE

// Not hidden: a public function returns it.
namespace detail {

template <class... Lists>
struct state_lists {
  template <class Use, class... Earlier>
  status pass_to(const Use& use, const Earlier&... earlier) const {
    return use(earlier...);
  }
};

template <class First, class... Rest>
struct state_lists<First, Rest...> {
  First first;
  state_lists<Rest...> rest;

  template <class Use, class... Earlier>
  status pass_to(const Use& use, const Earlier&... earlier) const {
    return rest.pass_to(use, earlier..., first);
  }
};

}  // namespace detail

/// Up to six lists of states, each plain or `stochastic`.
FUSEDOPS_HIDDEN inline detail::state_lists<> states() { return {}; }

template <class First, class... Rest>
detail::state_lists<First, Rest...> states(const First& first, const Rest&... rest) {
  return {first, states(rest...)};
}

/// One step of `rule`, a trivially copyable object with these members:
///
///   void declare(rule_checks& checks) const                       declares each hyperparameter
///   FUSEDOPS_DEVICE auto operator()(const step_info& step) const  derives the constants for one tensor, and returns
///                                                                 a function of (float g, float& p, float& state...)
///
/// grads    only read; `g` is unscaled and clipped
/// params   a list with the same sizes, or one of the forms in parameters.hpp. Each list has its own floating dtype.
/// step     on the device: the number of steps so far, 0 at first. The call adds 1 unless it skips.
///
/// The function may also be called with zeros that stand for no element, so it must have no other effect.
///
/// Fails, and writes nothing, on lists that differ or were not built, one list in two roles, null or foreign pointers,
/// or options out of range. Tensors of different lists must not overlap. A tensor whose group is out of range stays as
/// it is, and sets `fault::index_out_of_range`.
template <class Arch, class Rule, class Grad, class Params, class... States>
FUSEDOPS_HIDDEN status optimizer_step(const basic_context<Arch>& ctx, const Rule& rule, const tensor_list<Grad>& grads,
                                      const Params& params, const detail::state_lists<States...>& all_states,
                                      std::int64_t* step, const step_options& options = {}) {
  static_assert(sizeof...(States) <= 6, "fusedops: an optimizer has at most six lists of states");
  const char* const names[] = {"state 0", "state 1", "state 2", "state 3", "state 4", "state 5"};
  return all_states.pass_to([&](const States&... each) {
    return detail::take_step(ctx, "optimizer_step", names, rule, step, options, grads, params, each...);
  });
}

FUSEDOPS_END_NAMESPACE
