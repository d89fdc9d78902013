// Lets the model write, a token at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "text.hpp"

namespace trainer {

/// Draws from softmax(logits / temperature), given a `fraction` that is uniform in [0, 1).
inline token draw_token(const std::vector<bf16>& logits, float fraction) {
  constexpr float temperature = 0.8F;
  std::vector<float> weights(logits.begin(), logits.end());
  const float highest = *std::max_element(weights.begin(), weights.end());
  float total = 0;
  for (float& weight : weights) {
    total += std::exp((weight - highest) / temperature);
    weight = total;
  }
  return static_cast<token>(std::upper_bound(weights.begin(), weights.end() - 1, fraction * total) - weights.begin());
}

/// Control bytes would upset the terminal.
inline char printable(token byte) {
  const bool is_control = (byte < ' ' && byte != '\n' && byte != '\t') || byte == 127;
  return is_control ? '?' : static_cast<char>(byte);
}

/// Continues the start of the text. Bytes are written as they are, and larger tokens as numbers.
template <class Model>
std::string write_sample(device& dev, const Model& net, const text& whole, const options& chosen) {
  const random_sequence random(chosen.seed, random_sequence::use::sample);
  const index_t possible = std::min(chosen.vocabulary, index_t{1} << chosen.token_bits);
  const fo::vector_view<token> on_device = dev.zeros<token>(chosen.context);
  std::vector<token> window(whole.tokens.begin(), whole.tokens.begin() + chosen.context);
  std::string sample;
  for (index_t i = 0; i < chosen.sample_tokens; ++i) {
    dev.upload(window, on_device);
    const token next = draw_token(dev.download(slice(net.predict(on_device), 0, possible)), random.fraction(i));
    window.erase(window.begin());
    window.push_back(next);
    sample += chosen.token_bits == 8 ? std::string(1, printable(next)) : std::to_string(next) + " ";
  }
  return sample;
}

}  // namespace trainer
