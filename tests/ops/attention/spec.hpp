// An instantiation of attention, and one problem for it, as run-time values.
#pragma once

#include <fusedops/core/key_window.hpp>
#include <optional>

#include "support/heads_tensor.hpp"

namespace fusedops_test {

/// The last two are written as a user would: see kinds.hpp.
enum class rule : std::uint8_t { bias, alibi, soft_cap, dropout, user_mask, user_score };

/// What is fixed at compile time.
struct attention_form {
  std::string name;
  dtype type;
  index_t most_size;
  index_t most_value_size;
  std::vector<rule> rules;
  dtype bias_type = dtype::f32;

  [[nodiscard]] bool has(rule wanted) const { return std::find(rules.begin(), rules.end(), wanted) != rules.end(); }
};

struct token_run {
  index_t sample, start, length;
};

/// The queries or the keys.
struct token_side {
  index_t tokens = 0;
  std::vector<int> starts = {};
  std::vector<int> lengths = {};

  static token_side packed(const std::vector<int>& lengths, int spare_tokens = 0) {
    std::vector<int> starts{0};
    for (const int length : lengths) starts.push_back(starts.back() + length);
    return {starts.back() + spare_tokens, starts};
  }

  [[nodiscard]] bool is_packed() const { return !starts.empty(); }

  [[nodiscard]] token_run run(index_t sequence) const {
    const index_t start = is_packed() ? starts[sequence] : 0;
    const index_t room = is_packed() ? starts[sequence + 1] - start : tokens;
    return {is_packed() ? 0 : sequence, start, lengths.empty() ? room : lengths[sequence]};
  }

  [[nodiscard]] std::string description() const {
    const auto listed = [](const char* label, const std::vector<int>& values) {
      std::string list;
      for (std::size_t i = 0; i < values.size() && i < 8; ++i) list += text("%s%d", i == 0 ? label : ",", values[i]);
      return values.size() > 8 ? list + ",.." : list;
    };
    return std::to_string(tokens) + listed(" starts ", starts) + listed(" lengths ", lengths);
  }
};

/// What a bias holds besides ordinary numbers.
enum class bias_mask : std::uint8_t { none, infinite, lowest };

struct attention_spec {
  index_t sequences = 1;
  token_side queries;
  token_side keys;
  index_t heads = 1;
  index_t key_heads = 1;
  index_t size = 0;
  index_t value_size = 0;

  fo::key_window window = {};
  std::optional<float> scale = {};
  bool has_lse = true;  ///< in forward
  bool has_dlse = false;
  bool has_sinks = false;
  bool has_dsinks = false;
  bool has_bad_sequences = false;

  // For forms with the rule.
  std::array<bool, 3> bias_is_shared = {};  ///< by all sequences, queries, heads
  bool has_bias_gradient = true;
  bias_mask masking = bias_mask::none;
  float soft_cap = 2;
  float dropout = 0.25F;
  bool has_key_on_device = false;

  arrangement layout = arrangement::dense;
  bool packs_qkv = false;  ///< and their gradients. Both sides must have one shape but for their heads.
  std::string odd_tensor = {};
  heads_placement odd_place = {};
  int multiprocessor_cap = 0;
  double spread = 2;  ///< of the elements of q and k
  std::uint64_t seed = 0;

  [[nodiscard]] double scale_or_default() const { return scale ? *scale : 1 / std::sqrt(static_cast<double>(size)); }

  [[nodiscard]] token_run run(const token_side& side, index_t sequence) const {
    return has_bad_sequences ? token_run{} : side.run(sequence);
  }

  [[nodiscard]] index_t batch(const token_side& side) const { return side.is_packed() ? 1 : sequences; }
  [[nodiscard]] fo::head_extents q_shape() const { return {batch(queries), queries.tokens, heads, size}; }
  [[nodiscard]] fo::head_extents k_shape() const { return {batch(keys), keys.tokens, key_heads, size}; }
  [[nodiscard]] fo::head_extents v_shape() const { return {batch(keys), keys.tokens, key_heads, value_size}; }
  [[nodiscard]] fo::head_extents out_shape() const { return {batch(queries), queries.tokens, heads, value_size}; }
  [[nodiscard]] fo::head_extents lse_shape() const { return {1, 1, batch(queries) * heads, queries.tokens}; }
  [[nodiscard]] fo::head_extents bias_shape() const {
    return {bias_is_shared[0] ? 1 : sequences, bias_is_shared[1] ? 1 : queries.tokens, bias_is_shared[2] ? 1 : heads,
            keys.tokens};
  }

  [[nodiscard]] std::string description(const attention_form& form) const {
    const auto note = [](bool holds, const std::string& words) { return holds ? ", " + words : ""; };
    const char* const layouts[] = {"dense", "padded", "scattered"};
    const char* const masks[] = {"", " with -inf", " with lowest"};
    const fo::head_extents bias = bias_shape();
    return text("%ld sequences, queries %s, keys %s, heads %ld/%ld, size %ld/%ld, window %ld %ld %s, %s, seed %lu",
                sequences, queries.description().c_str(), keys.description().c_str(), heads, key_heads, size,
                value_size, window.left, window.right,
                window.aligned == fo::diagonal::top_left ? "top left" : "bottom right",
                layouts[static_cast<int>(layout)], seed) +
           note(multiprocessor_cap > 0, text("%d multiprocessors", multiprocessor_cap)) +
           note(scale.has_value(), text("scale %.3g", scale_or_default())) + note(has_sinks, "sinks") +
           note(has_dlse, "dlse") + note(packs_qkv, "packed QKV") + note(!odd_tensor.empty(), "odd " + odd_tensor) +
           note(form.has(rule::dropout), text("dropout %g", double{dropout})) +
           note(form.has(rule::bias),
                text("bias %ldx%ldx%ld%s", bias.batch, bias.tokens, bias.heads, masks[static_cast<int>(masking)]));
  }
};

/// Dense self-attention or cross-attention at the form's full sizes, without options.
inline attention_spec simple_spec(const attention_form& form, index_t sequences, index_t queries, index_t keys,
                                  index_t heads = 1, index_t key_heads = 1) {
  return {sequences, {queries}, {keys}, heads, key_heads, form.most_size, form.most_value_size};
}

}  // namespace fusedops_test
