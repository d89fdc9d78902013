// The ops that only move bits: `transpose` and `swizzle_scales`.
#include <fusedops/ops/quantize/swizzle_scales.hpp>
#include <fusedops/ops/quantize/transpose.hpp>

#include "support/quantized/drawn_values.hpp"
#include "support/quantized/quantized_tensor.hpp"
#include "support/targets.hpp"

namespace fusedops_test {
namespace {

/// A matrix of any element width, held as bytes, so that no conversion can change a NaN's bits.
class bit_matrix {
 public:
  const fo::extents shape;
  tensor bytes;

  bit_matrix(const std::string& name, int element_bits, fo::extents size, const problem_spec& spec,
             random_source& random)
      : shape(size),
        bytes(name, dtype::u8, {size.rows, pieces(size.cols * element_bits, 8)},
              in_bytes(spec.place(name, element_bits == 4 ? pieces(size.cols, 2) : size.cols, random), element_bits)),
        bits_(element_bits) {}

  template <class T>
  [[nodiscard]] fo::matrix_view<T> matrix() const {
    return fo::matrix(reinterpret_cast<T*>(bytes.view.data), shape.rows, shape.cols, bytes.view.stride * 8 / bits_);
  }

  /// The bytes of the transpose of what was assigned. A spare half byte is zero.
  [[nodiscard]] numbers transposed_bytes() const {
    const index_t row_bytes = pieces(shape.rows * bits_, 8);
    const index_t nibbles = bits_ / 4;
    numbers result(shape.cols * row_bytes);
    for (index_t row = 0; row < shape.rows; ++row) {
      for (index_t from = 0; from < shape.cols * nibbles; ++from) {
        const int nibble = static_cast<int>(bytes[row * bytes.cols + from / 2]) >> from % 2 * 4 & 15;
        const index_t to = row * nibbles + from % nibbles;
        result[from / nibbles * row_bytes + to / 2] += nibble << to % 2 * 4;
      }
    }
    return result;
  }

 private:
  static placement in_bytes(const placement& place, int element_bits) {
    const index_t size = pieces(element_bits, 8);
    return {place.offset * size, place.stride == placement::dense ? place.stride : place.stride * size};
  }

  int bits_;
};

numbers draw_bytes(index_t count, random_source& random) {
  numbers bytes(count);
  for (double& byte : bytes) byte = static_cast<double>(random.below(256));
  return bytes;
}

struct transposer {
  int bits;
  fo::status (*call)(const bit_matrix& x, const bit_matrix& y);

  void check(const problem_spec& spec) const {
    INFO(bits, " bits, ", spec.description());
    random_source random(spec.seed);
    bit_matrix x("x", bits, {spec.rows, spec.cols}, spec, random);
    const bit_matrix y("y", bits, {spec.cols, spec.rows}, spec, random);
    x.bytes.assign(draw_bytes(x.bytes.size(), random));
    require_ok(call(x, y));
    quantized_tensor::expect_stored(y.bytes, x.transposed_bytes());
    x.bytes.expect_unchanged();
  }
};

template <class T, class Arch>
transposer transposer_of() {
  return {std::is_same_v<T, fo::e2m1> ? 4 : 8 * static_cast<int>(sizeof(T)),
          [](const bit_matrix& x, const bit_matrix& y) {
            return fo::transpose(fo::basic_context<Arch>(), x.matrix<const T>(), y.matrix<T>());
          }};
}

std::vector<transposer> transposers() {
  return {transposer_of<fo::e2m1, target_32>(), transposer_of<fo::e2m1, target_64>(),
          transposer_of<fo::e4m3, target_32>(), transposer_of<std::uint8_t, target_64>(),
          transposer_of<bf16, target_32>(),     transposer_of<f16, target_64>(),
          transposer_of<float, target_32>(),    transposer_of<std::int32_t, target_64>()};
}

template <class Layout>
constexpr layout layout_of = std::is_same_v<Layout, fo::scale_layout::plain>        ? layout::plain
                             : std::is_same_v<Layout, fo::scale_layout::padded>     ? layout::padded
                             : std::is_same_v<Layout, fo::scale_layout::transposed> ? layout::transposed
                                                                                    : layout::swizzled;

template <class Mode>
fo::vector_view<typename Mode::scale_type> scales_in(const tensor& part) {
  return fo::vector(reinterpret_cast<typename Mode::scale_type*>(part.view.data), part.view.cols);
}

struct swizzler {
  recipe from;
  recipe to;
  fo::status (*call)(fo::extents, const tensor& from, const tensor& to);

  void check(fo::extents shape, random_source& random) const {
    INFO(from.description(), " to layout ", static_cast<int>(to.order), ", ", shape.rows, " x ", shape.cols);
    const scale_grid source_grid(from, shape);
    const scale_grid target_grid(to, shape);
    const dtype type = from.has_byte_scales() ? dtype::u8 : dtype::f32;
    tensor source("from", type, {1, source_grid.count()}, {random.one_in(2) ? 0 : random.below(16)});
    const tensor target("to", type, {1, target_grid.count()}, {random.one_in(2) ? 0 : random.below(16)});
    // The source's padding is not zero, as another library may leave it.
    source.assign(draw_bytes(source.size(), random));
    numbers expected(target.size());
    for (index_t i = 0; i < source_grid.lines; ++i) {
      for (index_t j = 0; j < source_grid.blocks; ++j)
        expected[target_grid.index(i, j)] = source[source_grid.index(i, j)];
    }
    require_ok(call(shape, source, target));
    quantized_tensor::expect_stored(target, expected);
    source.expect_unchanged();
  }
};

template <class Mode, class From, class To, class Arch>
swizzler swizzler_of() {
  swizzler made{recipe_of<fo::e4m3, Mode>(), recipe_of<fo::e4m3, Mode>(),
                [](fo::extents shape, const tensor& from, const tensor& to) {
                  CHECK(fo::scale_count<Mode, From>(shape.rows, shape.cols) == from.size());
                  CHECK(fo::scale_count<Mode, To>(shape.rows, shape.cols) == to.size());
                  return fo::swizzle_scales<Mode, From, To>(fo::basic_context<Arch>(), shape, scales_in<Mode>(from),
                                                            scales_in<Mode>(to));
                }};
  made.from.order = layout_of<From>;
  made.to.order = layout_of<To>;
  return made;
}

std::vector<swizzler> swizzlers() {
  using plain = fo::scale_layout::plain;
  using padded = fo::scale_layout::padded;
  using transposed = fo::scale_layout::transposed;
  using swizzled = fo::scale_layout::swizzled;
  return {swizzler_of<fo::mx_scaled<>, plain, swizzled, target_32>(),
          swizzler_of<fo::mx_scaled<>, swizzled, plain, target_64>(),
          swizzler_of<fo::mx_scaled<32, 1>, transposed, swizzled, target_64>(),
          swizzler_of<fo::mx_scaled<32, 32>, swizzled, transposed, target_32>(),
          swizzler_of<fo::nvfp4_scaled<>, padded, swizzled, target_32>(),
          swizzler_of<fo::nvfp4_scaled<16, 16>, plain, padded, target_64>(),
          swizzler_of<fo::block_scaled<1, 128>, plain, transposed, target_32>(),
          swizzler_of<fo::block_scaled<1, 128>, transposed, plain, target_64>(),
          swizzler_of<fo::block_scaled<128, 128>, transposed, padded, target_64>()};
}

}  // namespace

TEST_CASE("transpose: random shapes and placements") {
  random_source random(10);
  for (const transposer& each : transposers()) {
    for (int i = 0; i < (is_small_run() ? 3 : on_gpu ? 100 : 18); ++i) {
      const fo::extents shape = draw_shape(random);
      each.check({shape.rows, shape.cols, usage::plain, static_cast<arrangement>(i % 3),
                  static_cast<std::uint64_t>(random.below(1000000))});
    }
  }
}

TEST_CASE("transpose: no elements, one element, one row and one column") {
  for (const transposer& each : transposers()) {
    for (const fo::extents shape : {fo::extents{0, 40}, {3, 0}, {1, 1}, {1, 1031}, {1031, 1}}) {
      each.check({shape.rows, shape.cols});
    }
  }
}

TEST_CASE("transpose: each matrix in turn is moved by one element, or has a stride of its own") {
  for (const transposer& each : transposers()) {
    for (const char* name : {"x", "y"}) {
      for (const oddity odd : {oddity::shifted, oddity::odd_stride})
        each.check({64, 128, usage::plain, {}, 1, name, odd});
      if_memory_allows([&] { each.check({3, 3, usage::plain, {}, 2, name, oddity::huge_stride}); });
    }
  }
}

TEST_CASE("transpose: bad arguments are refused, and nothing is written") {
  const fo::basic_context<target_32> ctx;
  const buffer<float> x({6, 6}, {1});
  const buffer<float> y({6, 6});
  const fo::matrix_view<const float> source = x.matrix();
  float* const null = nullptr;
  check_invalid(fo::transpose(ctx, source, fo::matrix(null, 6, 6)), "transpose", {"y", "null"});
  check_invalid(fo::transpose(ctx, source, fo::matrix(y.pointer(), 6, 6, 5)), "transpose", {"y", "stride", "5"});
  check_invalid(fo::transpose(ctx, source, x.matrix()), "transpose", {"overlaps"});
  check_invalid(fo::transpose(ctx, fo::matrix(source.data, 4, 6), fo::matrix(y.pointer(), 4, 6)), "transpose",
                {"4 x 6"});
  auto* const pairs = reinterpret_cast<fo::e2m1*>(y.pointer());
  check_invalid(
      fo::transpose(ctx, fo::matrix(reinterpret_cast<const fo::e2m1*>(source.data), 5, 5), fo::matrix(pairs, 5, 5, 5)),
      "transpose", {"y", "stride", "5"});
  x.expect_unchanged();
  y.expect_unchanged();
}

TEST_CASE("swizzle_scales: every scale moves, and all padding is written") {
  random_source random(11);
  for (const swizzler& each : swizzlers()) {
    for (const fo::extents shape : {fo::extents{0, 40}, {3, 0}, {1, 1}, {128, 128}, {129, 513}, {513, 129}}) {
      each.check(shape, random);
    }
    for (int i = 0; i < (is_small_run() ? 0 : 6); ++i)
      each.check({1 + random.below(700), 1 + random.below(700)}, random);
  }
}

TEST_CASE("swizzle_scales: bad arguments are refused, and nothing is written") {
  const swizzler tested = swizzlers()[0];
  const fo::extents shape{6, 40};
  tensor from("from", dtype::u8, {1, 12});
  tensor to("to", dtype::u8, {1, 512});
  from.assign({1});
  const auto check_refused = [&](tensor& part, const raw_view& bad, const std::vector<std::string>& mentions) {
    const raw_view good = std::exchange(part.view, bad);
    check_invalid(tested.call(shape, from, to), "swizzle_scales", mentions);
    part.view = good;
    from.expect_unchanged();
    to.expect_unchanged();
  };
  check_refused(from, {nullptr, 1, 12}, {"from", "null"});
  check_refused(from, {from.view.data, 1, 11}, {"from", "11", "12"});
  check_refused(to, {to.view.data, 1, 12}, {"to", "12", "512"});
  check_refused(from, {to.view.data, 1, 12}, {"overlaps"});
}

}  // namespace fusedops_test
