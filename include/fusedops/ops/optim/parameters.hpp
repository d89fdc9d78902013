// The ways in which an optimizer's parameters and states can be stored, besides a plain list.
#pragma once

#include "../../device/philox.hpp"
#include "../../device/tensor_list/tensor_list.hpp"

FUSEDOPS_BEGIN_NAMESPACE

// Not hidden: public functions return these.
namespace detail {

/// `source` is read and updated, and `copy` receives what it then holds.
template <class Source, class T>
struct copied_list {
  Source source;
  tensor_list<T> copy;
  bool source_is_master;  ///< for the names in messages
};

/// The two halves of fp32 values. Both types are const in a list that is only read.
template <class Upper, class Lower>
struct split_list {
  tensor_list<Upper> upper;
  tensor_list<Lower> lower;
};

template <class T>
struct stochastic_list {
  tensor_list<T> list;
  random_key key;
};

}  // namespace detail

/// Updates the fp32 `masters`, and writes them, rounded, to `params`.
template <class T>
detail::copied_list<tensor_list<float>, T> with_master(const tensor_list<T>& params,
                                                       const tensor_list<float>& masters) {
  return {masters, params, true};
}

/// fp32 values in two halves: a value's bits are `(param << 16) + remainder`, so `params` has it rounded to nearest,
/// with ties away from zero. Remainders of zero are a valid start.
FUSEDOPS_HIDDEN inline detail::split_list<bf16, std::int16_t> with_remainder(
    const tensor_list<bf16>& params, const tensor_list<std::int16_t>& remainders) {
  return {params, remainders};
}

/// Rounds the new values of a 16-bit list up or down at random, so that small updates count on average. The random
/// bits follow from `key`, the step, the list's role, the tensor and the element, so one key serves a whole run.
template <class T>
detail::stochastic_list<T> stochastic(const tensor_list<T>& list, const random_key& key) {
  static_assert(detail::is_one_of<T, f16, bf16>, "fusedops: only a list of f16 or bf16 is rounded stochastically");
  return {list, key};
}

/// Also writes the new `params`, which may be in any of the forms above, to `copy`. A copy in FP8 has no scale, and
/// saturates.
template <class Params, class T>
detail::copied_list<Params, T> with_copy(const Params& params, const tensor_list<T>& copy) {
  return {params, copy, false};
}

FUSEDOPS_END_NAMESPACE
