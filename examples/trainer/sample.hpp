// Lets the model write, a byte at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "model.hpp"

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

/// Continues from `context`, which is one window long.
template <class Model>
std::string write_sample(device& dev, const Model& net, std::vector<token> context, const options& chosen) {
  const random_sequence random(chosen.seed, random_sequence::use::sample);
  const fo::matrix_view<token> one_row = dev.zeros<token>(1, chosen.window);
  std::string sample;
  for (index_t i = 0; i < chosen.sample_bytes; ++i) {
    dev.upload(context, flat(one_row));
    const token next = draw_token(dev.download(flat(net.forward(one_row))), random.fraction(i));
    context.erase(context.begin());
    context.push_back(next);
    sample += printable(next);
  }
  return sample;
}

}  // namespace trainer
