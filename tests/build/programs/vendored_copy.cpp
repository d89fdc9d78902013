// A shared library around its own copy of fusedops. Every build has the same names, but its kernel reads COPY_NUMBER.
#include <cmath>
#include <fusedops/ops/activation/swiglu.hpp>

#include "shared_array.hpp"

#ifndef COPY_NUMBER
#define COPY_NUMBER 1
#endif

namespace fo = fusedops;

/// The type must stay visible: a hidden one would hide every kernel over it, whatever the library does.
struct copy_number_input {
  using value_type = float;
  fo::extents size;

  FUSEDOPS_HOST_DEVICE fo::extents shape() const { return size; }
  void declare(fo::operands& /*call*/, const char* /*name*/) const {}

  template <class Site>
  [[gnu::visibility("hidden")]] FUSEDOPS_DEVICE fo::pack<float, Site::size> load(const Site& /*at*/) const {
    fo::floats<Site::size> values;
    for (int i = 0; i < Site::size; ++i) values[i] = COPY_NUMBER;
    return fo::to_pack<float>(values);
  }
};

/// The number of the copy whose kernel ran, or 0 if the call failed.
extern "C" int kernel_copy_number() {
  const int cols = 8;
  const float gate = 64;  // so large that silu(gate) is gate
  float* y = shared_array(cols, 0);
  const fo::status result = fo::swiglu(fo::context{}, fo::matrix(shared_array(cols, gate), 1, cols),
                                       copy_number_input{{1, cols}}, fo::matrix(y, 1, cols));
  if (!result.ok()) std::fprintf(stderr, "%s\n", result.message());
  wait_for_kernels();
  return static_cast<int>(std::lround(y[0] / gate));
}
