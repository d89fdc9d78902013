// What kernels ask of a list of rules.
#pragma once

#include "../rules.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

// A member is found by its name alone, so that one of another form is an error and is never passed over. In a class
// with two bases, a name that both have is ambiguous.
struct rule_member_names {
  int keeps, change, declare;
};
template <class Rule>
struct rule_beside_names : Rule, rule_member_names {};

template <class Class>
using keeps_member = decltype(&Class::keeps);
template <class Class>
using change_member = decltype(&Class::change);
template <class Class>
using declare_member = decltype(&Class::declare);

template <template <class> class Member, class Class, class = void>
struct names_one_member : std::false_type {};
template <template <class> class Member, class Class>
struct names_one_member<Member, Class, std::void_t<Member<Class>>> : std::true_type {};

template <class Rule>
inline constexpr bool is_derivable = std::is_class_v<Rule> && !std::is_final_v<Rule>;

template <template <class> class Member, class Rule>
inline constexpr bool has_member = std::conjunction_v<std::bool_constant<is_derivable<Rule>>,
                                                      std::negation<names_one_member<Member, rule_beside_names<Rule>>>>;

template <class Rule>
inline constexpr bool hides_scores = has_member<keeps_member, Rule>;
template <class Rule>
inline constexpr bool changes_scores = has_member<change_member, Rule>;
template <class Rule>
inline constexpr bool declares_operands = has_member<declare_member, Rule>;

template <class Rule>
struct is_bias : std::false_type {};
template <class B>
struct is_bias<score_bias<B>> : std::true_type {};

template <class Rule>
using is_dropout = std::is_same<Rule, attention_dropout>;

template <class List>
struct rule_facts;

template <class... Rules>
struct rule_facts<score_rule_list<Rules...>> {
  static constexpr int biases = (0 + ... + (is_bias<Rules>::value ? 1 : 0));
  static constexpr int dropouts = (0 + ... + (is_dropout<Rules>::value ? 1 : 0));
  /// Plain scores go from the product into the exponential by one multiply-add.
  static constexpr bool is_plain = !(... || (hides_scores<Rules> || changes_scores<Rules>));
  static constexpr bool are_all_rules =
      (... && (hides_scores<Rules> || changes_scores<Rules> || is_dropout<Rules>::value));
};

/// The first rule for which `Is` holds.
template <template <class> class Is, class First, class... Rest>
FUSEDOPS_HOST_DEVICE const auto& find_rule(const score_rule_list<First, Rest...>& rules) {
  if constexpr (Is<First>::value) {
    return rules.first;
  } else {
    return find_rule<Is>(rules.rest);
  }
}

inline void declare_rules(operands& /*call*/, score_rule_list<> /*rules*/, const score_extents& /*scores*/) {}

template <class First, class... Rest>
void declare_rules(operands& call, const score_rule_list<First, Rest...>& rules, const score_extents& scores) {
  if constexpr (declares_operands<First>) rules.first.declare(call, scores);
  declare_rules(call, rules.rest, scores);
}

struct ruled_score {
  float value;
  bool is_kept = true;
  float slope = 1;       ///< by the scaled product
  float bias_slope = 1;  ///< by the bias
};

FUSEDOPS_DEVICE ruled_score apply_rules(score_rule_list<> /*rules*/, ruled_score score, const score_site& /*at*/) {
  return score;
}

template <class First, class... Rest>
FUSEDOPS_DEVICE ruled_score apply_rules(const score_rule_list<First, Rest...>& rules, ruled_score score,
                                        const score_site& at) {
  if constexpr (hides_scores<First>) score.is_kept = rules.first.keeps(at) && score.is_kept;
  if constexpr (changes_scores<First>) {
    const changed_score changed = rules.first.change(score.value, at);
    score.value = changed.value;
    score.slope *= changed.slope;
    score.bias_slope = is_bias<First>::value ? 1 : score.bias_slope * changed.slope;
  }
  return apply_rules(rules.rest, score, at);
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
