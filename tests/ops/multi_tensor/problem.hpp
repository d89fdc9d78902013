// What the problems of the ops on lists share: their values, the overflow flag, and the norms.
#pragma once

#include "support/promises/lists.hpp"

namespace fusedops_test {

template <class T>
inline constexpr dtype element_of = dtype_of<std::remove_const_t<T>>;

class multi_tensor_problem : public list_problem {
 protected:
  using list_problem::list_problem;

  /// No result is near it, so it shows both an element that was left out and a gap that was written.
  static constexpr double filler = 768;

  bool takes_switch() { return use() == usage::mixed && random.one_in(2); }

  /// A result that `accumulate` joins with what is there.
  operand& result(const char* name, dtype type, bool exists, bool accumulate) {
    operand& added = output(name, role::scalar, type, exists);
    added.is_read = exists && accumulate;
    return added;
  }

  operand& list_or(const char* name, dtype type, std::initializer_list<operand*> inputs) {
    for (operand* each : inputs) {
      if (each->type != type || !takes_switch()) continue;
      each->is_written = true;
      return *each;
    }
    return list(name, type, false, true);
  }

  /// Under `usage::mixed`, one element in some of the lists is not finite.
  void draw_list(operand& target) {
    numbers values(target.size(), target.is_written ? filler : NAN);
    std::vector<index_t> places;
    for_each_element([&](index_t i) { places.push_back(i); });
    if (target.is_read) {
      for (const index_t i : places) values[i] = random.between(-3, 3);
      if (use() == usage::mixed && !places.empty() && random.one_in(4)) {
        const double specials[] = {NAN, HUGE_VAL, -HUGE_VAL};
        const index_t place = places[random.below(static_cast<index_t>(places.size()))];
        values[place] = specials[random.below(3)];
      }
    }
    target.assign(values);
  }

  void draw_if_read(operand& target, double low, double high) {
    if (target.is_read) draw(target, low, high);
  }

  void draw_flag(operand& flag) {
    if (flag.is_read) flag.assign({random.one_in(2) ? 1.0 : 0.0});
  }

  [[nodiscard]] bool has_nonfinite(const operand& tensors) const {
    bool found = false;
    for_each_element([&](index_t i) { found = found || !std::isfinite(tensors[i]); });
    return found;
  }

  static void expect_flag(const operand& flag, bool found) {
    expect_if_exists(flag, {found || (flag.is_read && flag[0] != 0) ? 1.0 : 0.0});
  }

  void expect_l2_norm(const operand& norm, const operand& tensors, bool squared) const {
    bounded_sum squares;
    for_each_element([&](index_t i) { squares += bounded(tensors[i]) * tensors[i]; });
    if (norm.is_read) squares += squared ? bounded(norm[0]) : bounded(norm[0]) * norm[0];
    expect_if_exists(norm, {squared ? squares.total() : square_root(squares.total())});
  }

  template <class Formula>
  void expect_list(const operand& out, Formula formula) const {
    expectation expected = exactly(out.values());
    for_each_element([&](index_t i) { expected[i] = formula(i); });
    out.expect(expected);
  }

  /// A single product in float, so the result is known to the bit.
  static bounded scaled(double factor, double value) { return round_to(dtype::f32, factor * value); }
};

/// Runs `call(ctx)` with a workspace that suffices for the short lists of the tests that spell out a call.
template <class Call>
fo::status with_workspace(Call call, std::size_t bytes = 4096) {
  environment env;
  fo::basic_context<target_32> ctx = env.context<target_32>();
  env.lend_workspace(ctx, bytes);
  const fo::status result = call(ctx);
  env.expect_faults(0);
  return result;
}

/// The context of those tests.
inline fo::basic_context<target_32> plain_context() { return {}; }

inline constexpr index_t huge_size = (index_t{1} << 31) + 8;

}  // namespace fusedops_test
