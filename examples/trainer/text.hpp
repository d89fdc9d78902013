// The text, and the batches that are cut from it on the device. Its first 90% trains, and the rest validates.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "device.hpp"
#include "random.hpp"

namespace trainer {

using token = std::uint8_t;
inline constexpr index_t vocabulary = 256;

/// Leaves room for the largest window in the training part. examples/run checks the same before it builds.
inline constexpr std::size_t shortest_text = 1000;

inline std::vector<token> read_text(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status kind = std::filesystem::status(path, error);
  if (kind.type() == std::filesystem::file_type::not_found) fail(path, " does not exist");
  if (error) fail("cannot read ", path, ": ", error.message());
  if (std::filesystem::is_directory(kind)) fail(path, " is a directory, not a text file");
  if (!std::filesystem::is_regular_file(kind)) fail(path, " is not a regular file");

  std::vector<token> text(std::filesystem::file_size(path));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(text.data()), static_cast<std::streamsize>(text.size()));
  if (!file) fail("cannot read ", path, ": ", std::strerror(errno));
  if (text.empty()) fail(path, " is empty");
  if (text.size() < shortest_text) {
    fail(path, " is too short: it has ", text.size(), " bytes, and training needs ", shortest_text);
  }
  return text;
}

/// A row for each byte to predict.
struct batch {
  fo::matrix_view<token> contexts;  ///< [rows, window]: the bytes before it
  fo::vector_view<token> labels;    ///< [rows]: the byte itself

  batch(device& dev, index_t rows, index_t window)
      : contexts(dev.zeros<token>(rows, window)), labels(dev.zeros<token>(rows)) {}

  [[nodiscard]] batch first(index_t rows) const {
    batch part = *this;
    part.contexts.rows = rows;
    part.labels.size = rows;
    return part;
  }

  FUSEDOPS_DEVICE void set_row(index_t row, const token* label) const {
    labels.data[row] = *label;
    for (index_t i = 0; i < contexts.cols; ++i) contexts.data[(row * contexts.stride) + i] = label[i - contexts.cols];
  }
};

struct draw_random_row {
  batch to;
  const token* first_label;
  index_t choices;
  random_sequence random;
  const std::int64_t* step;

  FUSEDOPS_DEVICE void operator()(index_t row) const {
    to.set_row(row, first_label + random.integer((*step * to.labels.size) + row, choices));
  }
};

struct take_spaced_row {
  batch to;
  const token* first_label;
  index_t spacing;

  FUSEDOPS_DEVICE void operator()(index_t row) const { to.set_row(row, first_label + (row * spacing)); }
};

class dataset {
 public:
  /// If `most_validation_rows` is positive, validation takes no more bytes than that, evenly spaced.
  dataset(device& dev, const std::vector<token>& text, index_t most_validation_rows, std::int64_t seed)
      : dev_(&dev),
        text_(dev.zeros<token>(static_cast<index_t>(text.size()))),
        training_bytes_(text_.size * 9 / 10),
        validation_rows_(text_.size - training_bytes_),
        random_(seed, random_sequence::use::batches) {
    dev.upload(text, text_);
    if (most_validation_rows > 0 && most_validation_rows < validation_rows_) {
      validation_spacing_ = validation_rows_ / most_validation_rows;
      validation_rows_ = most_validation_rows;
    }
  }

  [[nodiscard]] index_t training_bytes() const { return training_bytes_; }
  [[nodiscard]] index_t validation_rows() const { return validation_rows_; }

  /// `step` is read on the device, so each replay of a graph draws another batch.
  void draw_training_batch(const std::int64_t* step, const batch& to) const {
    const index_t window = to.contexts.cols;
    dev_->for_each("draw_training_batch", to.labels.size,
                   draw_random_row{to, text_.data + window, training_bytes_ - window, random_, step});
  }

  /// The first contexts reach back into the training part, but no label is in it.
  void take_validation_batch(index_t first_row, const batch& to) const {
    const token* first_label = text_.data + training_bytes_ + (first_row * validation_spacing_);
    dev_->for_each("take_validation_batch", to.labels.size, take_spaced_row{to, first_label, validation_spacing_});
  }

 private:
  const device* dev_;
  fo::vector_view<token> text_;
  index_t training_bytes_;
  index_t validation_rows_;
  index_t validation_spacing_ = 1;
  random_sequence random_;
};

}  // namespace trainer
