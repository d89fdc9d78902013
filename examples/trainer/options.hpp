// The command line.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "errors.hpp"

namespace trainer {

// examples/run prints these lines too, so that --help needs no build.
inline constexpr const char* flags_help = R"(
                                                              GPU     CPU
  --window N        preceding bytes that the model sees       16      8
  --width N         a multiple of the window                  512     128
  --hidden N        width inside a block or an expert         1024    128
  --blocks N        RMSNorm + SwiGLU blocks                   4       1
  --experts N       in each block; 0 for dense blocks         0       0
  --top-k N         experts that a token goes to              2       2
  --aux-loss X      weight of the loss that balances them     0.01    0.01
  --batch N         bytes predicted in a step                 2048    256
  --steps N         length of the run                         1000    900
  --lr X            highest learning rate                     0.002   0.005
  --warmup N        steps over which the learning rate rises  100     100
  --weight-decay X  AdamW's, on all weights                   0.1     0.1
  --seed N          for weights, batches and the sample       1       1
  --val-bytes N     most bytes to validate on, 0 for all      0       2048
  --sample N        bytes to write at the end                 400     400
  --precision P     of the blocks' products: bf16 or fp8      bf16    bf16
  --trace DIR       write the initial weights and the first 100 batches and losses to a new folder
  --no-cublas       use fusedops for the dense products too, as builds without CUDA do
  --no-graph        launch every kernel by itself
  --help
)";

struct options {
  std::string text_file;
  std::int64_t window = 16;
  std::int64_t width = 512;
  std::int64_t hidden = 1024;
  std::int64_t blocks = 4;
  std::int64_t experts = 0;
  std::int64_t top_k = 2;
  double aux_loss = 0.01;
  std::int64_t batch = 2048;
  std::int64_t steps = 1000;
  double lr = 2e-3;
  std::int64_t warmup = 100;
  double weight_decay = 0.1;
  std::int64_t seed = 1;
  std::int64_t validation_bytes = 0;
  std::int64_t sample_bytes = 400;
  std::string precision = "bf16";
  std::string trace_folder;
  bool use_cublas = true;
  bool use_graph = true;
  bool wants_help = false;
};

/// Small enough for one CPU core to train in about a minute.
inline options cpu_defaults() {
  options small;
  small.window = 8;
  small.width = 128;
  small.hidden = 128;
  small.blocks = 1;
  small.batch = 256;
  small.steps = 900;
  small.lr = 5e-3;
  small.validation_bytes = 2048;
  return small;
}

class argument_reader {
 public:
  argument_reader(int argc, const char* const* argv) : words_(argv + 1, argv + argc) {}

  [[nodiscard]] bool done() const { return next_ == words_.size(); }
  std::string word() { return words_[next_++]; }

  /// The value of the flag that was just read.
  std::string value() {
    if (done() || words_[next_].empty()) fail(words_[next_ - 1], " needs a value");
    return word();
  }

  std::int64_t integer(std::int64_t low, std::int64_t high) { return number("a whole number", low, high); }
  double real(double low, double high) { return number("a number", low, high); }

 private:
  template <class T>
  T number(const char* kind, T low, T high) {
    const std::string flag = words_[next_ - 1];
    const std::string text = value();
    std::istringstream stream(text);
    T result{};
    stream >> result;
    if (stream.fail() || !stream.eof() || result < low || result > high) {
      fail(flag, " must be ", kind, " from ", low, " to ", high, ", not '", text, "'");
    }
    return result;
  }

  std::vector<std::string> words_;
  std::size_t next_ = 0;
};

inline options parse_options(argument_reader arguments, options chosen) {
  constexpr std::int64_t most_steps = 100'000'000;
  while (!arguments.done()) {
    const std::string word = arguments.word();
    // clang-format off
    if (word == "--window")            chosen.window = arguments.integer(1, 256);
    else if (word == "--width")        chosen.width = arguments.integer(1, 16384);
    else if (word == "--hidden")       chosen.hidden = arguments.integer(1, 65536);
    else if (word == "--blocks")       chosen.blocks = arguments.integer(1, 128);
    else if (word == "--experts")      chosen.experts = arguments.integer(0, 2048);
    else if (word == "--top-k")        chosen.top_k = arguments.integer(1, 64);
    else if (word == "--aux-loss")     chosen.aux_loss = arguments.real(0, 1000);
    else if (word == "--batch")        chosen.batch = arguments.integer(1, 1'048'576);
    else if (word == "--steps")        chosen.steps = arguments.integer(1, most_steps);
    else if (word == "--lr")           chosen.lr = arguments.real(0, 1000);
    else if (word == "--warmup")       chosen.warmup = arguments.integer(0, most_steps);
    else if (word == "--weight-decay") chosen.weight_decay = arguments.real(0, 1000);
    else if (word == "--seed")         chosen.seed = arguments.integer(0, INT64_MAX);
    else if (word == "--val-bytes")    chosen.validation_bytes = arguments.integer(0, INT64_MAX);
    else if (word == "--sample")       chosen.sample_bytes = arguments.integer(0, 1'000'000);
    else if (word == "--precision")    chosen.precision = arguments.value();
    else if (word == "--trace")        chosen.trace_folder = arguments.value();
    else if (word == "--no-cublas")    chosen.use_cublas = false;
    else if (word == "--no-graph")     chosen.use_graph = false;
    else if (word == "--help" || word == "-h") chosen.wants_help = true;
    else if (word.rfind('-', 0) == 0)  fail("unknown flag ", word, "; --help lists the flags");
    else if (chosen.text_file.empty()) chosen.text_file = word;
    else fail("there can be only one text file, not both ", chosen.text_file, " and ", word);
    // clang-format on
  }
  if (chosen.wants_help) return chosen;
  if (chosen.text_file.empty()) fail("name a text file to learn from; --help lists the flags");
  if (chosen.precision != "bf16" && chosen.precision != "fp8") {
    fail("--precision must be bf16 or fp8, not '", chosen.precision, "'");
  }
  if (chosen.experts > 0 && chosen.top_k > chosen.experts) {
    fail("--top-k (", chosen.top_k, ") must be at most --experts (", chosen.experts, ")");
  }
  if (chosen.experts > 1 && chosen.precision == "fp8" && (chosen.width % 128 != 0 || chosen.hidden % 64 != 0)) {
    fail(
        "with experts in FP8, --width must be a multiple of 128 and --hidden of 64, so that no scale spans two "
        "experts");
  }
  if (chosen.width % chosen.window != 0) {
    fail("--width (", chosen.width, ") must be a multiple of --window (", chosen.window, ")");
  }
  return chosen;
}

}  // namespace trainer
