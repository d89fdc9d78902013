// All that a run needs to go on, as bytes. docs/trainer.md defines the format, which later releases must still open.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "curve.hpp"
#include "files.hpp"
#include "options.hpp"

namespace trainer {

/// Batches, dropout and the learning rate follow from the settings and the step, which is the curve's length.
struct checkpoint {
  std::string settings;  ///< a line of "name value" for each
  loss_curve curve;
  // One parameter after another.
  std::vector<float> weights;
  std::vector<float> first_moments;
  std::vector<float> second_moments;
};

inline constexpr std::string_view checkpoint_magic = "FOTRAIN\n";
inline constexpr std::uint64_t checkpoint_version = 1;

/// In the order of the file.
template <class Checkpoint, class Visit>
void for_each_array(Checkpoint& saved, const Visit& visit) {
  visit(saved.settings);
  visit(saved.curve.training);
  visit(saved.curve.validated_steps);
  visit(saved.curve.validation);
  visit(saved.weights);
  visit(saved.first_moments);
  visit(saved.second_moments);
}

inline std::string encode(const checkpoint& saved) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  std::uint64_t file_bytes = 4 * word;  // the magic, the version, this number and the checksum
  for_each_array(saved, [&](const auto& array) { file_bytes += word + bytes_in(array).size(); });

  std::string bytes(checkpoint_magic);
  bytes.reserve(file_bytes);
  const auto add_word = [&](std::uint64_t value) { bytes.append(reinterpret_cast<const char*>(&value), word); };
  add_word(checkpoint_version);
  add_word(file_bytes);
  for_each_array(saved, [&](const auto& array) {
    add_word(array.size());
    bytes += bytes_in(array);
  });
  add_word(hash_of(bytes));
  return bytes;
}

inline bool is_consistent(const checkpoint& saved) {
  const std::vector<std::int64_t>& steps = saved.curve.validated_steps;
  return saved.first_moments.size() == saved.weights.size() && saved.second_moments.size() == saved.weights.size() &&
         saved.curve.validation.size() == steps.size() &&
         std::adjacent_find(steps.begin(), steps.end(), std::greater_equal<>()) == steps.end() &&
         (steps.empty() || (steps.front() >= 1 && steps.back() <= saved.curve.steps()));
}

/// `name` is for messages.
inline checkpoint decode(const std::string_view bytes, const std::string& name) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  std::string_view rest = bytes;
  const auto take_word = [&] {
    if (rest.size() < word) fail(name, " is truncated: it has only ", bytes.size(), " bytes");
    std::uint64_t value = 0;
    std::memcpy(&value, rest.data(), word);
    rest.remove_prefix(word);
    return value;
  };

  if (bytes.substr(0, word) != checkpoint_magic.substr(0, bytes.size())) fail(name, " is not a trainer's checkpoint");
  take_word();
  const std::uint64_t version = take_word();
  if (version == 0) fail(name, " is corrupt: there is no version 0");
  if (version > checkpoint_version) {
    fail(name, " has version ", version, ", and this trainer reads up to ", checkpoint_version, "; use a newer one");
  }
  const std::uint64_t file_bytes = take_word();
  if (bytes.size() != file_bytes) {
    fail(name, bytes.size() < file_bytes ? " is truncated" : " is corrupt", ": it has ", bytes.size(),
         " bytes, and should have ", file_bytes);
  }
  const std::uint64_t checksum = hash_of(bytes.substr(0, bytes.size() - word));
  if (std::memcmp(&checksum, &bytes[bytes.size() - word], word) != 0) fail(name, " is corrupt: its checksum is wrong");

  checkpoint saved;
  for_each_array(saved, [&](auto& array) {
    const std::uint64_t count = take_word();
    if (count > rest.size() / sizeof(array[0])) fail(name, " is corrupt: an array reaches past its end");
    array.resize(count);
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(array.data()), count * sizeof(array[0])));
  });
  if (rest.size() != word || !is_consistent(saved)) fail(name, " is corrupt: its arrays do not fit together");
  return saved;
}

/// The settings as a checkpoint holds them.
inline std::string describe_run(const options& chosen, std::uint64_t text_hash) {
  std::string lines = "text " + hexadecimal(text_hash) + "\n";
  for (const setting& each : settings_of(chosen)) lines += each.name + " " + each.value + "\n";
  return lines;
}

/// Fails with all that differs between two results of `describe_run`.
inline void require_same_run(const std::string& saved, const std::string& current, const std::string& name) {
  if (saved == current) return;
  std::istringstream saved_words(saved);
  std::istringstream current_words(current);
  std::string differences;
  for (setting was, is; saved_words >> was.name >> was.value && current_words >> is.name >> is.value;) {
    if (was.name != is.name) break;
    if (was.value == is.value) continue;
    differences += was.name == "text" ? "\n  the text's hash" : "\n  --" + was.name;
    differences += " was " + was.value + ", and is now " + is.value;
  }
  if (differences.empty()) fail(name, " is corrupt: it does not have the trainer's settings");
  fail(name, " belongs to another run:", differences);
}

}  // namespace trainer
