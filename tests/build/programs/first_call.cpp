// The first call that a user writes. It prints nothing if all is well.
#include <fusedops/ops/norm/rms_norm.hpp>
namespace fo = fusedops;

#include "shared_array.hpp"

int main() {
  const fo::index_t rows = 3;
  const fo::index_t cols = 4096;
  const fo::stream_t stream{};
  float* x_ptr = shared_array(rows * cols, 5);
  float* w_ptr = shared_array(cols, 2);
  float* y_ptr = shared_array(rows * cols, 0);

  fo::context ctx{stream};
  auto x = fo::matrix(x_ptr, rows, cols);
  auto w = fo::vector(w_ptr, cols);
  auto y = fo::matrix(y_ptr, rows, cols);

  fo::status s = fo::rms_norm(ctx, x, w, y, {.eps = 1e-6f});
  if (!s.ok()) std::puts(s.message());

  wait_for_kernels();
  return std::all_of(y_ptr, y_ptr + rows * cols, [](float value) { return value > 1.999F && value < 2.001F; }) ? 0 : 1;
}
