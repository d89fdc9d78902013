// A kernel of your own around fusedops' device functions. It looks up a token's embedding, and writes two FP8 copies
// of it: one as it is, and one normalized. It builds as quickstart.cpp does.
#include <cmath>

#include <fusedops/arch/launch.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/quantize/quantize.hpp>

#include "managed.hpp"

namespace {

constexpr fo::index_t rows = 3;
constexpr fo::index_t cols = 1024;
using mode = fo::block_scaled<1, 128>;

/// A block owns a row. On a GPU, the same body works in a __global__ function.
struct embed_and_normalize {
  static constexpr int max_threads = 128;
  const int* tokens;
  const float* table;
  fo::quantized_view<fo::e4m3, mode> embedded;
  fo::quantized_view<fo::e4m3, mode> normalized;

  FUSEDOPS_DEVICE void operator()(fo::index_t row) const {
    const auto team = fo::device::team::of_block(*fo::device::shared<fo::device::team_scratch>(0));
    // With a stride of zero, every row of the input is this token's, so the outputs' row number reads it.
    const auto x = fo::matrix(table + (tokens[row] * cols), rows, cols, 0);
    fo::device::quantize(team, row, x, embedded);
    fo::device::rms_norm(team, row, x, fo::none, normalized);
  }
};

struct fp8_buffer {
  fo::index_t scale_count = fo::scale_count<mode>(rows, cols);
  std::shared_ptr<fo::e4m3[]> codes = managed<fo::e4m3>(rows * cols);
  std::shared_ptr<float[]> scales = managed<float>(scale_count);

  [[nodiscard]] auto view() const {
    return fo::quantized<mode>(fo::matrix(codes.get(), rows, cols), fo::vector(scales.get(), scale_count));
  }
  /// Within e4m3's rounding.
  [[nodiscard]] bool holds(fo::index_t i, float value) const {
    return std::fabs((static_cast<float>(codes[i]) * scales[i / 128]) - value) <= value / 16;
  }
};

/// The root mean square of token t's embedding is 5 (t + 1).
float embedding(fo::index_t token, fo::index_t col) { return static_cast<float>((token + 1) * (col % 2 == 0 ? 1 : 7)); }

}  // namespace

int main() {
  constexpr fo::index_t vocabulary = 10;
  const auto table = managed<float>(vocabulary * cols);
  const auto tokens = managed<int>(rows);
  for (fo::index_t i = 0; i < vocabulary * cols; ++i) table[i] = embedding(i / cols, i % cols);
  for (int row = 0; row < rows; ++row) tokens[row] = 9 - (4 * row);
  const fp8_buffer embedded;
  const fp8_buffer normalized;

  require(fo::launch(fo::context(), "embed_and_normalize",
                     {rows, embed_and_normalize::max_threads, sizeof(fo::device::team_scratch)},
                     embed_and_normalize{tokens.get(), table.get(), embedded.view(), normalized.view()}));
  wait_for_device();

  for (fo::index_t i = 0; i < rows * cols; ++i) {
    require(embedded.holds(i, embedding(tokens[i / cols], i % cols)), "the embedding is wrong");
    require(normalized.holds(i, embedding(0, i % cols) / 5), "the normalized embedding is wrong");
  }
  std::puts("both copies are right");
}
