// Hands the library's sharding rules to Python.
//
// A request is a list of steps, each the name of a function in `fusedops::sharding` and its arguments. The first makes
// a rule, and the others change it. The answer is JSON.
#pragma once

#include <cstdlib>
#include <fusedops/dist/sharding.hpp>
#include <string>
#include <vector>

#include "plan.hpp"

namespace glue {

namespace fo = fusedops;
namespace sh = fusedops::sharding;

/// The name, and the arguments. Those that are left out are null.
struct step {
  const char* words[9];

  [[nodiscard]] bool is(std::string_view name) const { return name == words[0]; }
  [[nodiscard]] const char* text(int i) const { return words[i + 1]; }
  [[nodiscard]] fo::index_t number(int i) const { return std::strtoll(text(i), nullptr, 10); }
  [[nodiscard]] bool flag(int i) const { return number(i) != 0; }
  [[nodiscard]] fo::key_window window(int i) const {
    return {number(i), number(i + 1), flag(i + 2) ? fo::diagonal::bottom_right : fo::diagonal::top_left};
  }
  [[nodiscard]] sh::attention_form attention() const {
    return {window(0), flag(3), flag(4), flag(5), flag(6), flag(7)};
  }
};

inline sh::rule unknown_step() {
  sh::rule failed;
  failed.error = "a step is unknown";
  return failed;
}

template <class... Modes>
sh::rule first_rule(const step& s) {
  using of_leading = sh::rule (*)(std::string_view);
  const std::pair<const char*, of_leading> simple[] = {
      {"rms_norm", sh::rms_norm},     {"rms_norm_backward", sh::rms_norm_backward},
      {"layer_norm", sh::layer_norm}, {"layer_norm_backward", sh::layer_norm_backward},
      {"activate", sh::activate},     {"activate_backward", sh::activate_backward},
      {"gated", sh::gated},           {"gated_backward", sh::gated_backward},
      {"quantize", sh::quantize},     {"amax", sh::amax}};
  for (const auto& [name, make] : simple) {
    if (s.is(name)) return make(s.text(0));
  }
  const of_leading dequantize[] = {sh::dequantize<Modes>...};
  if (s.is("dequantize")) return dequantize[s.number(1)](s.text(0));
  if (s.is("softmax")) return sh::softmax(s.text(0), s.window(1));
  if (s.is("softmax_backward")) return sh::softmax_backward(s.text(0), s.window(1));
  if (s.is("cross_entropy")) return sh::cross_entropy(s.text(0), fo::reduction::none);
  if (s.is("cross_entropy_backward")) return sh::cross_entropy_backward(s.text(0), fo::reduction::none);
  if (s.is("rope")) return sh::rope(s.flag(0) ? sh::rope_positions::given : sh::rope_positions::by_index);
  if (s.is("attention")) return sh::attention(s.attention());
  if (s.is("attention_backward")) return sh::attention_backward(s.attention());
  return unknown_step();
}

/// A rule counts the values of FP4, and JAX its bytes, of which a shard cannot have half.
inline sh::rule in_bytes(sh::rule rule, std::string_view name) {
  if (rule.find_tensor(name) < 0) return unknown_step();
  auto& dimensions = rule.tensors[rule.find_tensor(name)].dimensions;
  sh::dimension& columns = dimensions[dimensions.size() - 1];
  columns.per = 2;
  int& block = rule.axes[rule.find_axis(columns.axis)].block;
  if (block == 1) block = 2;
  return rule;
}

template <class... Modes>
sh::rule changed(const sh::rule& rule, const step& s) {
  sh::rule (*const quantized[])(const sh::rule&, std::string_view) = {sh::quantized<Modes>...};
  if (s.is("quantized")) return quantized[s.number(1)](rule, s.text(0));
  if (s.is("in_bytes")) return in_bytes(rule, s.text(0));
  if (s.is("add_residual")) return sh::add_residual(rule);
  if (s.is("add_bias")) return sh::add_bias(rule, s.text(0));
  if (s.is("with_bias_grad")) return sh::with_bias_grad(rule, s.text(0));
  if (s.is("both")) return sh::both(rule, s.text(0), s.text(1));
  if (s.is("without")) return sh::without(rule, s.text(0));
  if (s.is("keep_whole")) return sh::keep_whole(rule, s.text(0), "the binding keeps it whole");
  if (s.is("with_input")) return sh::with_input(rule, s.text(0), s.text(1));
  if (s.is("with_output")) {
    return sh::with_output(rule, s.text(0), s.text(1), s.flag(2) ? sh::combine::sum : sh::combine::none);
  }
  return unknown_step();
}

/// Writes nested lists. No text in a rule has a character that needs an escape.
class json {
 public:
  std::string text;

  template <class... Values>
  void add(const Values&... values) {
    (add_one(values), ...);
  }

  template <class Fill>
  void list(const Fill& fill) {
    separate();
    text += '[';
    fill();
    text += ']';
  }

  /// A list with a list for each item.
  template <class Items, class Fill>
  void table(const Items& items, const Fill& fill) {
    list([&] {
      for (const auto& item : items) list([&] { fill(item); });
    });
  }

 private:
  void separate() {
    if (!text.empty() && text.back() != '[') text += ',';
  }
  void add_one(std::string_view words) {
    separate();
    text.append("\"").append(words).append("\"");
  }
  void add_one(char letter) { add_one(std::string_view(&letter, letter == 0 ? 0 : 1)); }
  void add_one(int number) { add_one(fo::index_t{number}); }
  void add_one(fo::index_t number) {
    separate();
    text += std::to_string(number);
  }
  void add_one(const std::vector<std::string>& all) {
    list([&] {
      for (const std::string& each : all) add_one(each);
    });
  }
};

inline void write_rule(json& out, const sh::rule& rule) {
  out.add(rule.error);
  out.table(rule.axes, [&](const sh::axis& axis) { out.add(axis.name, static_cast<int>(axis.splits), axis.block); });
  out.table(rule.tensors, [&](const sh::tensor& tensor) {
    out.add(tensor.name, int{tensor.is_output}, static_cast<int>(tensor.combines), tensor.across);
    out.table(tensor.dimensions, [&](const sh::dimension& each) { out.add(each.axis, each.inner, each.per); });
  });
}

inline void write_shardy(json& out, const sh::rule& rule, const std::vector<sh::range>& extents) {
  sh::shardy_rule printed;
  const fo::status result = sh::to_shardy(rule, extents, printed);
  out.add(result.ok() ? "" : result.message(), printed.sharding_rule);
  out.add(printed.reduction_factors, printed.need_replication_factors);
  out.table(printed.factor_sizes, [&](const auto& factor) { out.add(factor.first, factor.second); });
}

/// A step names a mode by its place in `Modes`. With steps called "extent", the answer is the rule in Shardy's
/// notation. It starts with an error or an empty text, and lasts until the thread's next call.
template <class... Modes>
const char* answer(const step* steps, int count) {
  sh::rule rule = first_rule<Modes...>(steps[0]);
  std::vector<sh::range> extents;
  for (int i = 1; i < count && rule.ok(); ++i) {
    if (steps[i].is("extent")) {
      extents.push_back({*steps[i].text(0), steps[i].number(1)});
    } else {
      rule = changed<Modes...>(rule, steps[i]);
    }
  }
  thread_local json out;
  out.text.clear();
  out.list([&] { extents.empty() ? write_rule(out, rule) : write_shardy(out, rule, extents); });
  return out.text.c_str();
}

}  // namespace glue
