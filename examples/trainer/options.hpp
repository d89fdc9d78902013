// The command line.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "errors.hpp"

namespace trainer {

// The presets are read from this table. examples/run prints it too, so that --help needs no build.
inline constexpr const char* flags_help = R"(
  --preset NAME       tiny   small  shakespeare  gpt2    by default small on a GPU, and tiny on the CPU
  --layers N          2      4      6            12      blocks of attention and SwiGLU
  --heads N           1      4      6            12      of the queries; a head's size is 8, 16, ... or 128
  --width N           64     256    384          768     of the residual stream
  --hidden N          128    768    1024         2048    width inside a SwiGLU or an expert
  --context N         64     256    256          1024    tokens in a sequence
  --batch N           4      32     64           32      sequences in a step
  --vocabulary N      256    256    256          50304   rows of the embedding and of the head
  --dropout X         0      0.1    0.2          0       probability
  --steps N           400    2000   5000         5000    length of the run
  --lr X              0.003  0.002  0.001        0.0006  highest learning rate
  --warmup N          40     100    100          200     steps over which it rises
  --beta2 X           0.99   0.99   0.99         0.95    AdamW's
  --val-every N       40     100    250          250     steps between validations and reports
  --val-windows N     32     0      0            512     most sequences to validate on; 0 for all
  --save-every N      200    1000   1000         1000    steps between checkpoints; 0 for none at all
  --sample N          200    400    400          400     tokens to write at the end

  --kv-heads N        heads of the keys and values, a divisor of --heads (as many)
  --experts N         in each block; 0 for dense blocks (0)
  --top-k N           experts that a token goes to (2)
  --aux-loss X        weight of the loss that balances them (0.01)
  --precision P       of the blocks' linear layers: bf16 or fp8 (bf16)
  --min-lr X          where the learning rate ends (a tenth of --lr)
  --beta1 X           AdamW's (0.9)
  --weight-decay X    AdamW's, on all but the norms' weights (0.1)
  --seed N            for weights, batches, dropout and the sample (1)
  --token-bits N      8 for text, or 16 for a file of little-endian tokens (8)
  --out DIR           a new or empty folder for the loss curve and the checkpoint (the first free run-N)
  --resume DIR        continue the run in that folder; it needs the same text and flags
  --stop-at N         save and stop after that step
  --trace DIR         write the initial weights and the first 100 batches and losses to a new folder
  --cublas            use cuBLAS for the dense products, to compare; only with CUDA
  --no-graph          launch every kernel by itself
  --help
)";

/// Each further size would be another set of attention kernels to compile.
inline constexpr int largest_head_size = 128;

struct options {
  std::string text_file;
  std::int64_t token_bits = 8;

  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t width = 0;
  std::int64_t hidden = 0;
  std::int64_t vocabulary = 0;
  std::int64_t experts = 0;
  std::int64_t top_k = 2;
  std::string precision = "bf16";

  std::int64_t context = 0;
  std::int64_t batch = 0;
  std::int64_t steps = 0;
  std::int64_t warmup = 0;
  double lr = 0;
  double min_lr = 0;
  double beta1 = 0.9;
  double beta2 = 0;
  double weight_decay = 0.1;
  double dropout = 0;
  double aux_loss = 0.01;
  std::int64_t seed = 1;
  std::int64_t validate_every = 0;
  std::int64_t validation_windows = 0;

  std::string out_folder;
  std::string resume_folder;
  std::string trace_folder;
  std::int64_t save_every = 0;
  std::int64_t stop_at = INT64_MAX;
  std::int64_t sample_tokens = 0;
  bool use_cublas = false;
  bool use_graph = true;
  bool wants_help = false;

  [[nodiscard]] std::int64_t head_size() const { return width / heads; }
  [[nodiscard]] std::int64_t step_tokens() const { return batch * context; }
};

/// A flag without its dashes, and its value.
struct setting {
  std::string name;
  std::string value;
};

/// All that decides the course of a run. Checkpoints store these names.
inline std::vector<setting> settings_of(const options& chosen) {
  std::vector<setting> all;
  const auto add = [&](const char* name, const auto& value) {
    std::ostringstream text;
    text.precision(15);
    text << value;
    all.push_back({name, text.str()});
  };
  add("token-bits", chosen.token_bits);
  add("layers", chosen.layers);
  add("heads", chosen.heads);
  add("kv-heads", chosen.kv_heads);
  add("width", chosen.width);
  add("hidden", chosen.hidden);
  add("vocabulary", chosen.vocabulary);
  add("experts", chosen.experts);
  add("top-k", chosen.top_k);
  add("precision", chosen.precision);
  add("context", chosen.context);
  add("batch", chosen.batch);
  add("steps", chosen.steps);
  add("warmup", chosen.warmup);
  add("lr", chosen.lr);
  add("min-lr", chosen.min_lr);
  add("beta1", chosen.beta1);
  add("beta2", chosen.beta2);
  add("weight-decay", chosen.weight_decay);
  add("dropout", chosen.dropout);
  add("aux-loss", chosen.aux_loss);
  add("seed", chosen.seed);
  add("val-every", chosen.validate_every);
  add("val-windows", chosen.validation_windows);
  return all;
}

class argument_reader {
 public:
  explicit argument_reader(std::vector<std::string> words) : words_(std::move(words)) {}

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

/// A column of the table in `flags_help`, as flags.
inline std::vector<std::string> preset_flags(const std::string& name) {
  using table_row = std::array<std::string, 6>;  // the flag, its placeholder and four values
  std::istringstream lines(flags_help + 1);
  std::vector<table_row> rows;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    std::istringstream cells(line);
    for (std::string& cell : rows.emplace_back()) cells >> cell;
  }
  const table_row& names = rows.front();
  const auto column = static_cast<std::size_t>(std::find(names.begin() + 2, names.end(), name) - names.begin());
  if (column == names.size()) fail("--preset must be tiny, small, shakespeare or gpt2, not '", name, "'");

  std::vector<std::string> flags;
  for (const table_row& row : rows) flags.insert(flags.end(), {row.front(), row[column]});
  return flags;
}

inline void check_model(const options& chosen) {
  if (chosen.width % (8 * chosen.heads) != 0 || chosen.head_size() > largest_head_size) {
    fail("--width (", chosen.width, ") over --heads (", chosen.heads, ") must be a multiple of 8, and at most ",
         largest_head_size);
  }
  if (chosen.heads % chosen.kv_heads != 0) {
    fail("--kv-heads (", chosen.kv_heads, ") must divide --heads (", chosen.heads, ")");
  }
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
}

inline void check_run(const options& chosen) {
  constexpr std::int64_t most_step_tokens = std::int64_t{1} << 24;
  if (chosen.text_file.empty()) fail("name a text file to learn from; --help lists the flags");
  if (chosen.token_bits != 8 && chosen.token_bits != 16) fail("--token-bits must be 8 or 16, not ", chosen.token_bits);
  if (chosen.step_tokens() > most_step_tokens) fail("--batch times --context must be at most ", most_step_tokens);
  if (chosen.min_lr > chosen.lr) fail("--min-lr (", chosen.min_lr, ") must be at most --lr (", chosen.lr, ")");
  if (chosen.stop_at < chosen.steps && chosen.save_every == 0) fail("--stop-at saves, which --save-every 0 forbids");
  if (chosen.resume_folder.empty()) return;
  if (!chosen.out_folder.empty()) fail("--resume writes to the folder that it reads, so it takes no --out");
  if (!chosen.trace_folder.empty()) fail("--trace records the start of a run, so it does not go with --resume");
}

/// The sizes of what one of `ranks` computes.
inline options share_of(options chosen, int ranks) {
  if (chosen.batch % ranks != 0) fail("--batch (", chosen.batch, ") must be a multiple of the ", ranks, " ranks");
  if (ranks > 1 && !chosen.trace_folder.empty()) fail("--trace records one rank, so it does not go with ", ranks);
  chosen.batch /= ranks;
  return chosen;
}

/// Flags override the preset, wherever it stands among them.
inline options parse_options(std::vector<std::string> words, std::string preset) {
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] == "--preset") preset = words[i];
  }
  const std::vector<std::string> defaults = preset_flags(preset);
  words.insert(words.begin(), defaults.begin(), defaults.end());

  constexpr std::int64_t most_steps = 10'000'000;
  options chosen;
  std::optional<std::int64_t> kv_heads;
  std::optional<double> min_lr;
  for (argument_reader arguments(words); !arguments.done();) {
    const std::string word = arguments.word();
    // clang-format off
    if (word == "--preset")            arguments.value();
    else if (word == "--layers")       chosen.layers = arguments.integer(1, 128);
    else if (word == "--heads")        chosen.heads = arguments.integer(1, 2048);
    else if (word == "--kv-heads")     kv_heads = arguments.integer(1, 2048);
    else if (word == "--width")        chosen.width = arguments.integer(8, 16384);
    else if (word == "--hidden")       chosen.hidden = arguments.integer(1, 65536);
    else if (word == "--vocabulary")   chosen.vocabulary = arguments.integer(1, 65536);
    else if (word == "--experts")      chosen.experts = arguments.integer(0, 2048);
    else if (word == "--top-k")        chosen.top_k = arguments.integer(1, 64);
    else if (word == "--precision")    chosen.precision = arguments.value();
    else if (word == "--context")      chosen.context = arguments.integer(1, 1'048'576);
    else if (word == "--batch")        chosen.batch = arguments.integer(1, 1'048'576);
    else if (word == "--steps")        chosen.steps = arguments.integer(1, most_steps);
    else if (word == "--warmup")       chosen.warmup = arguments.integer(0, most_steps);
    else if (word == "--lr")           chosen.lr = arguments.real(0, 1000);
    else if (word == "--min-lr")       min_lr = arguments.real(0, 1000);
    else if (word == "--beta1")        chosen.beta1 = arguments.real(0, 0.9999);
    else if (word == "--beta2")        chosen.beta2 = arguments.real(0, 0.9999);
    else if (word == "--weight-decay") chosen.weight_decay = arguments.real(0, 1000);
    else if (word == "--dropout")      chosen.dropout = arguments.real(0, 0.99);
    else if (word == "--aux-loss")     chosen.aux_loss = arguments.real(0, 1000);
    else if (word == "--seed")         chosen.seed = arguments.integer(0, INT64_MAX);
    else if (word == "--val-every")    chosen.validate_every = arguments.integer(1, most_steps);
    else if (word == "--val-windows")  chosen.validation_windows = arguments.integer(0, INT64_MAX);
    else if (word == "--token-bits")   chosen.token_bits = arguments.integer(8, 16);
    else if (word == "--out")          chosen.out_folder = arguments.value();
    else if (word == "--resume")       chosen.resume_folder = arguments.value();
    else if (word == "--trace")        chosen.trace_folder = arguments.value();
    else if (word == "--save-every")   chosen.save_every = arguments.integer(0, most_steps);
    else if (word == "--stop-at")      chosen.stop_at = arguments.integer(1, most_steps);
    else if (word == "--sample")       chosen.sample_tokens = arguments.integer(0, 1'000'000);
    else if (word == "--cublas")       chosen.use_cublas = true;
    else if (word == "--no-graph")     chosen.use_graph = false;
    else if (word == "--help" || word == "-h") chosen.wants_help = true;
    else if (word.rfind('-', 0) == 0)  fail("unknown flag ", word, "; --help lists the flags");
    else if (chosen.text_file.empty()) chosen.text_file = word;
    else fail("there can be only one text file, not both ", chosen.text_file, " and ", word);
    // clang-format on
  }
  if (chosen.wants_help) return chosen;
  chosen.kv_heads = kv_heads.value_or(chosen.heads);
  chosen.min_lr = min_lr.value_or(chosen.lr / 10);
  check_model(chosen);
  check_run(chosen);
  return chosen;
}

}  // namespace trainer
