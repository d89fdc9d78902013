// Runs one kernel of the installed package on the host back end, and checks its result.
#include <array>
#include <cmath>
#include <cstdio>

#include <fusedops/ops/norm/rms_norm.hpp>
namespace fo = fusedops;

int main() {
  std::array<float, 2> x{1, 7};  // the root mean square is 5
  std::array<float, 2> weight{10, 5};
  std::array<float, 2> y{};
  const fo::status status = fo::rms_norm(fo::context(), fo::matrix(x.data(), 1, 2), fo::vector(weight.data(), 2),
                                         fo::matrix(y.data(), 1, 2), {.eps = 1e-6F});
  if (!status.ok()) {
    std::puts(status.message());
    return 1;
  }
  std::printf("rms_norm gave %g and %g, for 2 and 7\n", y[0], y[1]);
  return std::abs(y[0] - 2) < 1e-4F && std::abs(y[1] - 7) < 1e-4F ? 0 : 1;
}
