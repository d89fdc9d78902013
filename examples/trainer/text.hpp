// The text, and the batches that are cut from it on the device. Its first 90% trains, and the rest validates.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "device.hpp"
#include "files.hpp"
#include "options.hpp"
#include "random.hpp"

namespace trainer {

using token = std::int32_t;
using stored_token = std::uint16_t;

/// The losses' default `ignore_index`.
inline constexpr token no_label = -100;

/// examples/run checks the same before it builds.
inline constexpr std::size_t shortest_text = 1000;

struct text {
  std::vector<stored_token> tokens;
  std::uint64_t hash;  ///< of the file

  [[nodiscard]] index_t training_tokens() const { return static_cast<index_t>(tokens.size()) * 9 / 10; }
};

inline text read_text(const options& chosen) {
  const std::string& path = chosen.text_file;
  const std::string bytes = read_file(path);
  if (bytes.empty()) fail(path, " is empty");
  if (bytes.size() < shortest_text) {
    fail(path, " is too short: it has ", bytes.size(), " bytes, and training needs ", shortest_text);
  }

  text read{{}, hash_of(bytes)};
  if (chosen.token_bits == 8) {
    const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
    read.tokens.assign(first, first + bytes.size());
  } else {
    if (bytes.size() % 2 != 0) fail(path, " has an odd number of bytes, so it does not hold 16-bit tokens");
    read.tokens.resize(bytes.size() / 2);
    std::memcpy(read.tokens.data(), bytes.data(), bytes.size());
  }

  const stored_token highest = *std::max_element(read.tokens.begin(), read.tokens.end());
  if (highest >= chosen.vocabulary) fail(path, " has the token ", highest, ", but --vocabulary is ", chosen.vocabulary);
  if (read.training_tokens() <= chosen.context) {
    fail(path, " is too short for --context ", chosen.context, ": only ", read.training_tokens(), " tokens train");
  }
  return read;
}

/// Sequences, one after another.
struct batch {
  fo::vector_view<token> inputs;
  fo::vector_view<token> labels;  ///< the token after each input

  [[nodiscard]] batch first(index_t tokens) const { return {slice(inputs, 0, tokens), slice(labels, 0, tokens)}; }
};

struct draw_random_sequences {
  batch to;
  index_t context;
  fo::vector_view<stored_token> from;
  random_sequence random;
  const std::int64_t* step;
  index_t step_sequences;  ///< of all ranks
  index_t first_sequence;  ///< this rank's, in a step

  FUSEDOPS_DEVICE void operator()(index_t index) const {
    const index_t sequence = (*step * step_sequences) + first_sequence + (index / context);
    const stored_token* input = from.data + random.integer(sequence, from.size - context) + (index % context);
    to.inputs.data[index] = input[0];
    to.labels.data[index] = input[1];
  }
};

/// The last sequence may reach past the end. Under a causal mask, what it has there changes no other token's loss.
struct take_spaced_sequences {
  batch to;
  index_t context;
  fo::vector_view<stored_token> from;
  index_t first;
  index_t spacing;

  FUSEDOPS_DEVICE void operator()(index_t index) const {
    const index_t input = first + (index / context * spacing) + (index % context);
    const bool exists = input + 1 < from.size;
    to.inputs.data[index] = exists ? from.data[input] : 0;
    to.labels.data[index] = exists ? from.data[input + 1] : no_label;
  }
};

class dataset {
 public:
  dataset(device& dev, const text& whole, const options& chosen)
      : dev_(&dev),
        tokens_(dev.zeros<stored_token>(static_cast<index_t>(whole.tokens.size()))),
        training_tokens_(whole.training_tokens()),
        context_(chosen.context),
        step_sequences_(chosen.batch),
        windows_((tokens_.size - training_tokens_ + context_ - 1) / context_),
        spacing_(context_),
        random_(chosen.seed, random_sequence::use::batches) {
    dev.upload(whole.tokens, tokens_);
    if (chosen.validation_windows > 0 && chosen.validation_windows < windows_) {
      windows_ = chosen.validation_windows;
      spacing_ = (tokens_.size - training_tokens_) / windows_;
    }
  }

  [[nodiscard]] index_t validation_windows() const { return windows_; }
  [[nodiscard]] index_t validation_tokens() const { return labels_in(0, windows_); }

  /// `step` is read on the device, so each replay of a graph draws another batch. `to` gets a rank's share.
  void draw_training_batch(const std::int64_t* step, int rank, const batch& to) const {
    const index_t first_sequence = rank * (to.inputs.size / context_);
    dev_->for_each("draw_training_batch", to.inputs.size,
                   draw_random_sequences{to, context_, slice(tokens_, 0, training_tokens_), random_, step,
                                         step_sequences_, first_sequence});
  }

  /// Returns the number of labels. The very first input is the last training token, but no label is one.
  [[nodiscard]] index_t take_validation_batch(index_t first_window, const batch& to) const {
    const index_t first_input = training_tokens_ - 1 + (first_window * spacing_);
    dev_->for_each("take_validation_batch", to.inputs.size,
                   take_spaced_sequences{to, context_, tokens_, first_input, spacing_});
    return labels_in(first_window, to.inputs.size / context_);
  }

 private:
  [[nodiscard]] index_t labels_in(index_t first_window, index_t windows) const {
    return std::min(windows * context_, tokens_.size - training_tokens_ - (first_window * spacing_));
  }

  const device* dev_;
  fo::vector_view<stored_token> tokens_;
  index_t training_tokens_;
  index_t context_;
  index_t step_sequences_;
  index_t windows_;
  index_t spacing_;
  random_sequence random_;
};

}  // namespace trainer
