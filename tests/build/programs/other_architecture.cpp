// Compiled for a GPU that the machine does not have: the call must say so, and write nothing.
#include <fusedops/ops/norm/rms_norm.hpp>

#include "shared_array.hpp"

namespace fo = fusedops;

int main() {
  const int cols = 64;
  const float untouched = -7;
  float* x = shared_array(cols, 1);
  float* y = shared_array(cols, untouched);

  const fo::status result = fo::rms_norm(fo::context{}, fo::matrix(x, 1, cols), fo::none, fo::matrix(y, 1, cols));
  std::puts(result.message());
  wait_for_kernels();
  return result.code() == fo::status_code::unsupported_device && std::count(y, y + cols, untouched) == cols ? 0 : 1;
}
