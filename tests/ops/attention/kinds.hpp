// Instantiations of attention. A test file lists some, and every case that it includes runs on them.
#pragma once

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>

#include "problem.hpp"
#include "support/targets.hpp"

namespace fusedops_test {

/// Hides every seventh score, and all of every thirteenth query.
struct striped_mask {
  FUSEDOPS_DEVICE static bool keeps(const fo::score_site& at) {
    return at.query % 13 != 5 && (3 * at.query + 5 * at.key + at.head + 2 * at.sequence) % 7 != 0;
  }
};

/// A parabola, whose slope at zero is read from memory. A member may be a template.
struct bent_score {
  fo::vector_view<const float> gains;

  template <class Site>
  [[nodiscard]] FUSEDOPS_DEVICE fo::changed_score change(float score, const Site& at) const {
    const float gain = gains.data[at.head];
    return {score * (score * 0.0625F + gain), score * 0.125F + gain};
  }

  void declare(fo::operands& call, const fo::score_extents& scores) const {
    call.require(gains.size == scores.heads, "there are %lld gains for %lld heads", gains.size, scores.heads);
    call.reads_elements("gains", gains);
  }
};

template <rule Rule, class Bias>
auto rule_of(const attention_problem& made) {
  if constexpr (Rule == rule::bias) {
    return fo::bias(made.bias.as_heads<const Bias>(), made.d_bias.as_heads<Bias>());
  } else if constexpr (Rule == rule::alibi) {
    return fo::alibi{attention_problem::vector_of<const float>(made.slopes)};
  } else if constexpr (Rule == rule::soft_cap) {
    return fo::soft_cap{made.spec.soft_cap};
  } else if constexpr (Rule == rule::dropout) {
    return fo::attention_dropout{made.spec.dropout, made.key()};
  } else if constexpr (Rule == rule::user_mask) {
    return striped_mask{};
  } else {
    return bent_score{attention_problem::vector_of<const float>(made.gains)};
  }
}

/// `rules` is one list, or nothing.
template <class Arch, class T, int Size, int ValueSize, class... List>
fo::status call_attention(const attention_problem& made, pass which, environment& env, const List&... rules) {
  auto ctx = env.context<Arch>();
  const auto q = made.q.as_heads<const T>();
  const auto k = made.k.as_heads<T>();
  const auto v = made.v.as_heads<const T>();
  const auto forward = [&](const auto&... arguments) {
    env.lend_workspace(ctx, fo::attention_workspace_bytes<Size, ValueSize>(ctx, arguments...));
    return fo::attention<Size, ValueSize>(ctx, arguments...);
  };
  const auto backward = [&](const auto&... arguments) {
    env.lend_workspace(ctx, fo::attention_backward_workspace_bytes<Size, ValueSize>(ctx, arguments...));
    return fo::attention_backward<Size, ValueSize>(ctx, arguments...);
  };
  if (which == pass::forward) {
    return forward(q, k, v, rules..., made.out.as_heads<T>(), attention_problem::rows_of<float>(made.lse),
                   made.options());
  }
  return backward(made.dout.as_heads<const T>(), q, k, v, rules..., made.saved_out.as_heads<T>(),
                  attention_problem::rows_of<float>(made.saved_lse), made.dq.as_heads<T>(), made.dk.as_heads<T>(),
                  made.dv.as_heads<T>(), made.options());
}

template <rule... Rules>
struct rules {};

inline std::string name_of(const std::vector<rule>& list) {
  const char* const names[] = {" bias", " alibi", " soft_cap", " dropout", " user_mask", " user_score"};
  std::string joined;
  for (const rule each : list) joined += names[static_cast<int>(each)];
  return joined;
}

template <class Arch, class T, int Size, int ValueSize = Size, class Bias = T, rule... Rules>
attention_kind kind(rules<Rules...> /*list*/ = {}) {
  const auto call = [](const attention_problem& made, pass which, environment& env) {
    if constexpr (sizeof...(Rules) == 0) {
      return call_attention<Arch, T, Size, ValueSize>(made, which, env);
    } else {
      return call_attention<Arch, T, Size, ValueSize>(made, which, env, fo::score_rules(rule_of<Rules, Bias>(made)...));
    }
  };
  const std::string name = text("%s %s %d/%d", Arch::name, dtype_of<T> == dtype::f16 ? "f16" : "bf16", Size, ValueSize);
  return {{name + name_of({Rules...}), dtype_of<T>, Size, ValueSize, {Rules...}, dtype_of<Bias>}, call};
}

#if defined(FUSEDOPS_HOST)
#elif defined(__HIP__)
using native = fo::arch::native;
using portable = native;
#else
using native = fo::arch::native;
// Under it, Hopper takes the portable kernels for aligned tensors too.
using portable = fo::arch::sm80;
#endif

/// Each test file defines it.
const std::vector<attention_kind>& attention_kinds();

/// Each kind is a subcase, so `--subcase='*bf16 64*'` picks some.
inline void for_each_kind(const std::function<void(const attention_kind&)>& test) {
  for (const attention_kind& each : attention_kinds()) {
    SUBCASE(each.name.c_str()) { test(each); }
  }
}

inline void for_each_plain_kind(const std::function<void(const attention_kind&)>& test) {
  for_each_kind([&](const attention_kind& each) {
    if (each.rules.empty()) test(each);
  });
}

}  // namespace fusedops_test
