// Chooses a norm's output at compile time: FP8 where the target's matrix instructions take it, and bf16 elsewhere.
// The branch that is not chosen compiles no kernel. It builds as quickstart.cpp does.
#include <cmath>

#include <fusedops/ops/norm/rms_norm.hpp>

#include "managed.hpp"

namespace {

constexpr fo::index_t rows = 4;
constexpr fo::index_t cols = 256;

/// Every result should be 0.2 in the even columns and 1.4 in the odd ones.
template <class Value>
void check_results(float tolerance, const Value& value_at) {
  wait_for_device();
  for (fo::index_t i = 0; i < rows * cols; ++i) {
    require(std::fabs((value_at(i) / (i % 2 == 0 ? 0.2F : 1.4F)) - 1) <= tolerance, "the result is wrong");
  }
}

template <class Arch>
void normalize(const char* target, fo::matrix_view<const fo::bf16> x) {
  using fp8 = fo::native_e4m3<Arch>;  // e4m3, e4m3_fnuz, or void
  using mode = fo::block_scaled<1, 128>;
  const fo::basic_context<Arch> ctx;

  if constexpr (fo::is_supported<fo::op::rms_norm, fp8, mode, Arch>) {
    const fo::index_t scale_count = fo::scale_count<mode>(rows, cols);
    const auto codes = managed<fp8>(rows * cols);
    const auto scales = managed<float>(scale_count);
    const auto y = fo::quantized<mode>(fo::matrix(codes.get(), rows, cols), fo::vector(scales.get(), scale_count));
    require(fo::rms_norm(ctx, x, fo::none, y));
    check_results(1.0F / 16, [&](fo::index_t i) { return static_cast<float>(codes[i]) * scales[i / 128]; });
    std::printf("%s: FP8, up to %g\n", target, static_cast<double>(fo::largest_value<fp8>));
  } else {
    const auto y = managed<fo::bf16>(rows * cols);
    require(fo::rms_norm(ctx, x, fo::none, fo::matrix(y.get(), rows, cols)));
    check_results(1.0F / 256, [&](fo::index_t i) { return static_cast<float>(y[i]); });
    std::printf("%s: bf16\n", target);
  }
}

}  // namespace

int main() {
  const auto values = managed<fo::bf16>(rows * cols);
  for (fo::index_t i = 0; i < rows * cols; ++i) values[i] = fo::bf16(i % 2 == 0 ? 1.0F : 7.0F);
  const auto x = fo::matrix(values.get(), rows, cols);

#ifdef FUSEDOPS_HOST  // which can play any target
  normalize<fo::arch::host<fo::arch::sm80>>("sm_80", x);
  normalize<fo::arch::host<fo::arch::sm90>>("sm_90", x);
  normalize<fo::arch::host<fo::arch::gfx942>>("gfx942", x);
#else
  normalize<fo::arch::native>("this build", x);
#endif
}
