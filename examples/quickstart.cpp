// One call of fusedops. From the project's root, build it with one of:
//
//   nvcc -x cu -arch=native -I include examples/quickstart.cpp
//   hipcc -x hip -std=c++17 -I include examples/quickstart.cpp
//   g++ -std=c++17 -DFUSEDOPS_HOST -I include examples/quickstart.cpp -lboost_context
#include <cstdio>
#include <cstdlib>

#include <fusedops/ops/norm/rms_norm.hpp>
namespace fo = fusedops;

namespace {

// Memory is the caller's business. To stay short, this takes the kind that both the CPU and the GPU can reach.
#ifdef FUSEDOPS_HOST
bool allocate(float** memory, std::size_t bytes) {
  *memory = static_cast<float*>(std::malloc(bytes));
  return *memory != nullptr;
}
bool wait_for(fo::stream_t /*stream*/) { return true; }
bool release(float* memory) {
  std::free(memory);
  return true;
}
#elif defined(__HIP__)
bool allocate(float** memory, std::size_t bytes) { return hipMallocManaged(memory, bytes) == hipSuccess; }
bool wait_for(fo::stream_t stream) { return hipStreamSynchronize(stream) == hipSuccess; }
bool release(float* memory) { return hipFree(memory) == hipSuccess; }
#else
bool allocate(float** memory, std::size_t bytes) { return cudaMallocManaged(memory, bytes) == cudaSuccess; }
bool wait_for(fo::stream_t stream) { return cudaStreamSynchronize(stream) == cudaSuccess; }
bool release(float* memory) { return cudaFree(memory) == cudaSuccess; }
#endif

}  // namespace

int main() {
  constexpr fo::index_t rows = 8;
  constexpr fo::index_t cols = 4096;
  float* memory = nullptr;
  if (!allocate(&memory, sizeof(float) * cols * (rows + 1 + rows))) {
    std::puts("cannot allocate memory; without a GPU, build with -DFUSEDOPS_HOST");
    return 1;
  }
  float* x_ptr = memory;
  float* w_ptr = x_ptr + (rows * cols);
  float* y_ptr = w_ptr + cols;
  for (fo::index_t i = 0; i < rows * cols; ++i) x_ptr[i] = i % 2 == 0 ? 1 : 7;  // the root mean square is 5
  for (fo::index_t i = 0; i < cols; ++i) w_ptr[i] = 2;
  fo::stream_t stream = nullptr;

  // NOLINTBEGIN(misc-const-correctness, readability-uppercase-literal-suffix)
  fo::context ctx{stream};                 // or `fo::context ctx;` for the default stream
  auto x = fo::matrix(x_ptr, rows, cols);  // a fourth argument gives the row stride
  auto w = fo::vector(w_ptr, cols);
  auto y = fo::matrix(y_ptr, rows, cols);

  fo::status s = fo::rms_norm(ctx, x, w, y, {.eps = 1e-6f});
  if (!s.ok()) std::puts(s.message());  // such as "rms_norm: weight has 4095 elements, x has 4096 columns"
  // NOLINTEND(misc-const-correctness, readability-uppercase-literal-suffix)

  const bool worked = s.ok() && wait_for(stream);
  if (worked) std::printf("y[0] = %.3f %.3f %.3f %.3f ...\n", y_ptr[0], y_ptr[1], y_ptr[2], y_ptr[3]);
  return release(memory) && worked ? 0 : 1;
}
