// Test cases that pin each mode and layout as a stored format. Checkpoints hold such bytes: never update them to pass.
// They were computed from docs/scaling.md with NumPy and ml_dtypes, and hold the reference as well as the library.
#pragma once

#include <map>

#include "support/quantized/quantizer.hpp"

namespace fusedops_test {

/// The input is zero but where these rows and columns cross, which is in several blocks and tiles of every mode.
struct golden_input {
  static constexpr fo::extents shape{130, 130};
  static constexpr index_t rows[] = {0, 33, 129};
  static constexpr index_t cols[] = {0, 1, 128, 129};
  static constexpr double values[] = {1, -3, 0.375, 20, -0.5, 7, 500, -0.0625, 480, 13, -1.75, 5};

  static numbers matrix() {
    numbers all(shape.rows * shape.cols);
    for (int i = 0; i < 12; ++i) all[rows[i / 4] * shape.cols + cols[i % 4]] = values[i];
    return all;
  }

  static std::string bytes_of(const quantized_tensor& q) {
    const numbers bytes = q.data.read();
    const index_t step = q.how.values_per_byte();
    std::string listed;
    for (index_t i = 0; i < 12; i += step) {
      if (i > 0) listed += i % 4 == 0 ? " | " : " ";
      listed += text("%02X", static_cast<int>(bytes[rows[i / 4] * q.data.cols + cols[i % 4] / step]));
    }
    return listed;
  }
};

struct golden_scales {
  layout order;
  index_t count;
  std::map<index_t, double> by_index;  ///< those of the lines that have the input's values
};

template <class Test>
void for_each_quantizer_of(const recipe& wanted, Test test) {
  int found = 0;
  for (const quantizer& each : quantizers_under_test()) {
    const recipe& own = each.defaults;
    if (own.element != wanted.element || own.mode != wanted.mode) continue;
    if (own.block.rows != wanted.block.rows || own.block.cols != wanted.block.cols) continue;
    test(each);
    ++found;
  }
  REQUIRE(found > 0);
}

inline void check_golden(recipe how, const std::string& bytes, const std::vector<golden_scales>& layouts) {
  for (const golden_scales& golden : layouts) {
    how.order = golden.order;
    INFO(how.description());
    for_each_quantizer_of(how, [&](const quantizer& tested) {
      const quantized_tensor q("q", how, golden_input::shape);
      tested.check(golden_input::matrix(), q);
      CHECK(golden_input::bytes_of(q) == bytes);
      const numbers scales = q.scales.read();
      REQUIRE(q.scales.size() == golden.count);
      for (const auto& scale : golden.by_index) CHECK(scales[scale.first] == scale.second);
      if (how.keeps_amax) CHECK(q.amax.read()[0] == 500);
    });
  }
}

TEST_CASE("golden bytes: delayed, tensor and row scaling") {
  recipe delayed = recipe_of<fo::e4m3, fo::delayed_scaled>();
  delayed.multiplier = 3;
  delayed.keeps_amax = true;
  check_golden(delayed, "44 D1 39 67 | BC 5A 7E A4 | 7E 62 CA 57", {{layout::plain, 1, {{0, 0x1.555556p-2}}}});
  check_golden(recipe_of<fo::e5m2, fo::tensor_scaled>(), "57 DD 51 68 | D3 62 7B C7 | 7B 66 DA 60",
               {{layout::plain, 1, {{0, 0x1.1DB6DAp-7}}}});
  check_golden(recipe_of<fo::e4m3, fo::row_scaled>(), "5B E8 50 7E | AE 4D 7E 96 | 7E 54 BD 49",
               {{layout::plain, 130, {{0, 0x1.6DB6DCp-5}, {1, 1}, {33, 0x1.1DB6DAp0}, {129, 0x1.124924p0}}}});
}

TEST_CASE("golden bytes: block scaling") {
  recipe how = recipe_of<fo::e4m3, fo::block_scaled<1, 128>>();
  check_golden(
      how, "70 FC 4C 7A | E0 7E 78 90 | 77 4D EE 7A",
      {{layout::plain, 260, {{0, 0x1p-7}, {1, 0x1p-4}, {66, 0x1p-6}, {67, 2}, {258, 2}, {259, 0x1p-6}}},
       {layout::padded, 520, {{0, 0x1p-7}, {1, 0x1p-4}, {2, 0}, {132, 0x1p-6}, {133, 2}, {516, 2}, {517, 0x1p-6}}},
       {layout::transposed, 264, {{0, 0x1p-7}, {33, 0x1p-6}, {129, 2}, {130, 0}, {132, 0x1p-4}, {165, 2}}}});
  how.power_of_two = false;
  check_golden(how, "71 FE 50 7E | E0 7E 7E 96 | 7E 54 F2 7E",
               {{layout::plain, 260, {{0, 0x1.B6DB6Ep-8}, {1, 0x1.6DB6DCp-5}, {66, 0x1p-6}, {67, 0x1.1DB6DAp0}}}});
  check_golden(recipe_of<fo::e4m3, fo::block_scaled<128, 128>>(), "68 F4 24 52 | E0 7E 78 90 | 77 4D EE 7A",
               {{layout::padded, 8, {{0, 0x1p-6}, {1, 2}, {2, 0}, {3, 0}, {4, 2}, {5, 0x1p-6}, {6, 0}, {7, 0}}}});
}

TEST_CASE("golden bytes: MX along rows") {
  recipe how = recipe_of<fo::e4m3, fo::mx_scaled<>>();
  check_golden(
      how, "70 FC 4C 7A | E0 7E 78 90 | 77 4D EE 7A",
      {{layout::plain, 650, {{0, 0x78}, {4, 0x7B}, {165, 0x79}, {169, 0x80}, {645, 0x80}, {649, 0x79}}},
       {layout::padded, 2048, {{0, 0x78}, {4, 0x7B}, {264, 0x79}, {268, 0x80}, {1032, 0x80}, {1036, 0x79}}},
       {layout::transposed, 2048, {{0, 0x78}, {33, 0x79}, {129, 0x80}, {1024, 0x7B}, {1057, 0x80}, {1153, 0x79}}},
       {layout::swizzled, 2048, {{0, 0x78}, {20, 0x79}, {512, 0x7B}, {532, 0x80}, {1040, 0x80}, {1552, 0x79}}}});
  how.rule = exponent_rule::floor;
  check_golden(how, "70 FC 4C 7A | E0 7E 7E 98 | 7E 55 EE 7A", {{layout::plain, 650, {{169, 0x7F}, {645, 0x7F}}}});
  how.rule = exponent_rule::nearest;
  check_golden(how, "70 FC 4C 7A | E0 7E 78 90 | 7E 55 EE 7A", {{layout::plain, 650, {{169, 0x80}, {645, 0x7F}}}});
  check_golden(recipe_of<fo::e2m1, fo::mx_scaled<>>(), "F4 60 | 68 86 | 06 6C",
               {{layout::plain, 650, {{0, 0x7E}, {4, 0x81}, {165, 0x80}, {169, 0x86}, {645, 0x86}, {649, 0x7F}}}});
}

TEST_CASE("golden bytes: MX down columns and in squares") {
  check_golden(recipe_of<fo::e5m2, fo::mx_scaled<32, 1>>(), "78 FA 7A 79 | F8 7B 78 F8 | 78 7A FB 79",
               {{layout::transposed, 2048, {{0, 0x70}, {1, 0x71}, {128, 0x6E}, {256, 0x6F}, {384, 0x79}, {1153, 0x72}}},
                {layout::swizzled, 2048, {{0, 0x70}, {1, 0x6F}, {16, 0x71}, {512, 0x79}, {1024, 0x6E}, {1552, 0x72}}}});
  check_golden(recipe_of<fo::e4m3_fnuz, fo::mx_scaled<32, 32>>(), "70 FC 4C 7A | E0 7E 78 90 | 7F 55 EE 7A",
               {{layout::plain, 650, {{0, 0x79}, {4, 0x7C}, {155, 0x79}, {160, 0x7A}, {169, 0x81}, {645, 0x80}}}});
}

TEST_CASE("golden bytes: NVFP4") {
  check_golden(
      recipe_of<fo::e2m1, fo::nvfp4_scaled<>>(), "F4 70 | 79 87 | 07 7C",
      {{layout::swizzled, 3072, {{0, 0x43}, {20, 0x4D}, {1024, 0x59}, {1044, 0x7E}, {1552, 0x7D}, {2576, 0x49}}}});
  check_golden(recipe_of<fo::e2m1, fo::nvfp4_scaled<16, 16>>(), "F4 70 | 79 87 | 07 7C",
               {{layout::padded, 3072, {{0, 0x43}, {8, 0x59}, {180, 0x43}, {384, 0x4D}, {404, 0x7E}, {1548, 0x7D}}}});
}

TEST_CASE("golden bytes: NVFP4 after the Hadamard transform, with a last run of three") {
  recipe how = recipe_of<fo::e2m1, fo::nvfp4_scaled<>>();
  how.hadamard = true;
  for_each_quantizer_of(how, [&](const quantizer& tested) {
    const quantized_tensor q("q", how, {1, 19});
    tested.check({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19}, q);
    q.data.expect_near({0xDF, 0x85, 0x85, 0x5F, 0x75, 0x11, 0xA1, 0xF6, 0x77, 0x07}, 0);
    q.scales.expect_near({0x7D, 0x7E}, 0);
    q.amax.expect_near({19}, 0);
  });
}

}  // namespace fusedops_test
