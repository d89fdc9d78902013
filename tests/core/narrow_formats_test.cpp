// The narrow formats on the CPU. The library's conversions and the tests' reference both answer to outside sources.
#include <bitset>
#include <fusedops/core/narrow_formats.hpp>

#include "support/quantized/authority.hpp"
#include "support/quantized/reference.hpp"

namespace fusedops_test {
namespace {

template <class... T>
constexpr bool are_plain_bytes =
    ((sizeof(T) == 1 && std::is_trivial_v<T> && !std::is_convertible_v<float, T> && !std::is_convertible_v<T, float>) &&
     ...);
static_assert(are_plain_bytes<fo::e4m3, fo::e5m2, fo::e4m3_fnuz, fo::e5m2_fnuz, fo::e2m1, fo::e8m0>);

static_assert(fo::largest_value<fo::e4m3> == 448 && fo::largest_value<fo::e4m3_fnuz> == 240);
static_assert(fo::largest_value<fo::e5m2> == 57344 && fo::largest_value<fo::e5m2_fnuz> == 57344);
static_assert(fo::largest_value<fo::e2m1> == 6 && fo::largest_value<fo::e8m0> == 0x1p127F);

template <class T>
T with_bits(int code) {
  T stored{};
  stored.bits = static_cast<std::uint8_t>(code);
  return stored;
}

template <class T>
int code_of(float value) {
  if constexpr (std::is_same_v<T, fo::e2m1>) {
    return T(value, 0).bits;
  } else {
    return T(value).bits;
  }
}

}  // namespace

TEST_CASE_TEMPLATE("casts and codes are those of ml_dtypes", T, fo::e4m3, fo::e5m2, fo::e4m3_fnuz, fo::e5m2_fnuz,
                   fo::e8m0) {
  const authority& source = authority_on<T>();
  const std::vector<float> cases = source.cases();
  source.check_casts(cases, [&](std::size_t i) { return code_of<T>(cases[i]); });
  source.check_values([](int code) { return static_cast<float>(with_bits<T>(code)); });
}

TEST_CASE("both halves of an e2m1 are those of ml_dtypes") {
  const authority& source = authority_on(format::e2m1);
  const std::vector<float> cases = source.cases();
  source.check_casts(cases, [&](std::size_t i) { return fo::e2m1(cases[i], -6).bits - 0xF0; });
  source.check_casts(cases, [&](std::size_t i) { return (fo::e2m1(-6, cases[i]).bits - 0x0F) / 16; });
  for (int other = 0; other < 16; ++other) {
    source.check_values([&](int code) { return with_bits<fo::e2m1>(other * 16 + code).even(); });
    source.check_values([&](int code) { return with_bits<fo::e2m1>(code * 16 + other).odd(); });
  }
}

TEST_CASE("the default stride of an e2m1 matrix is rounded up to whole bytes") {
  fo::e2m1 bytes[6];
  CHECK(fo::matrix(bytes, 2, 5).stride == 6);
  CHECK(fo::matrix(bytes, 2, 6).stride == 6);
}

TEST_CASE("the reference's casts and codes are those of ml_dtypes") {
  for (const format type : all_formats) {
    const format_table& table = table_of(type);
    const authority& source = authority_on(type);
    INFO(std::string(table.name));
    const std::vector<float> cases = source.cases();
    source.check_casts(cases, [&](std::size_t i) { return table.nearest(cases[i]); });
    source.check_values([&](int code) { return table.value(code); });
  }
  authority_on<fo::e8m0>().check_values(e8m0_value);
}

TEST_CASE("the reference's Philox4x32-10 gives the known answers that come with Random123") {
  constexpr std::uint32_t ones = 0xFFFFFFFF;
  CHECK((philox({0, 0, 0, 0}, 0, 0) == philox_words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  CHECK((philox({ones, ones, ones, ones}, ones, ones) == philox_words{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD}));
  CHECK((philox({0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}, 0xA4093822, 0x299F31D0) ==
         philox_words{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));
}

TEST_CASE("the reference takes an element's random bits from the documented counter, key and half word") {
  const rounding_key key{0x299F31D0A4093822, 0x0370734413198A2E};
  const std::uint32_t halves[] = {0xFE09, 0xD16C, 0xCCEB, 0x94FD, 0xE420, 0x5001, 0x6EA1, 0x2412};
  for (int i = 0; i < 8; ++i) CHECK(key.bits_at(0x85A308D3, index_t{0x243F6A88} * 8 + i) == halves[i]);
}

TEST_CASE("the reference's butterflies multiply by Sylvester's matrix") {
  for (unsigned i = 0; i < 16; ++i) {
    float run[16] = {};
    run[i] = 1;
    reference::apply_butterflies(run);
    for (unsigned j = 0; j < 16; ++j) CHECK(run[j] == (std::bitset<4>(i & j).count() % 2 == 0 ? 1 : -1));
  }
}

}  // namespace fusedops_test
