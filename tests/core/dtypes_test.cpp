// The software conversions of f16 and bf16.
#include <fusedops/core/dtypes.hpp>

#include "support/rounding_cases.hpp"

namespace fusedops_test {
namespace {

static_assert(sizeof(f16) == 2 && sizeof(bf16) == 2 && std::is_trivial_v<f16> && std::is_trivial_v<bf16>);
static_assert(sizeof(fo::e4m3) == 1 && sizeof(fo::e5m2) == 1 && sizeof(fo::e4m3_fnuz) == 1 &&
              sizeof(fo::e5m2_fnuz) == 1 && sizeof(fo::e2m1) == 1);

template <class T>
const numbers& values_of() {
  return std::is_same_v<T, f16> ? f16_values : bf16_values;
}

template <class T>
bool encodes_right(float value) {
  return is_same_number(values_of<T>()[T(value).bits], round_to(dtype_of<T>, value));
}

}  // namespace

TEST_CASE("known codes") {
  CHECK(f16(1.0F).bits == 0x3C00);
  CHECK(f16(65519.0F).bits == 0x7BFF);
  CHECK(f16(65520.0F).bits == 0x7C00);
  CHECK(f16(-0x1p-24F).bits == 0x8001);
  CHECK(f16(0x1p-25F).bits == 0);
  CHECK(bf16(1.0F + 0x1p-8F).bits == 0x3F80);
  CHECK(bf16(1.0F + 0x3p-8F).bits == 0x3F82);
}

TEST_CASE_TEMPLATE("every code decodes to its value", T, f16, bf16) {
  for (std::uint32_t code = 0; code < 65536; ++code) {
    T stored{};
    stored.bits = static_cast<std::uint16_t>(code);
    REQUIRE_MESSAGE(is_same_number(static_cast<float>(stored), values_of<T>()[code]), "code ", code);
  }
}

TEST_CASE_TEMPLATE("every tie and its neighbours round to nearest even", T, f16, bf16) {
  for (const float value : rounding_cases(dtype_of<T>)) REQUIRE_MESSAGE(encodes_right<T>(value), text("%a", value));
}

TEST_SUITE("huge") {
  TEST_CASE_TEMPLATE("every float rounds to nearest even", T, f16, bf16) {
    std::uint32_t bits = 0;
    while (encodes_right<T>(read_as<float>(&bits)) && bits != UINT32_MAX) ++bits;
    CHECK(bits == UINT32_MAX);
  }
}

}  // namespace fusedops_test
