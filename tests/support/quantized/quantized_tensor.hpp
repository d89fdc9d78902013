// A test's quantized tensor: guarded and poisoned codes, scales and amax, which compare themselves with the reference.
//
//   recipe how = recipe_of<fo::e4m3, fo::mx_scaled<>>();  // the library's defaults: set members, or draw them with
//   how = with_random_options(how, random);               // this. Layouts and options cost no instantiation.
//   quantized_tensor q("y", how, {rows, cols});
//   require_ok(fo::rms_norm(ctx, x, w, q.view<fo::e4m3, fo::mx_scaled<>>()));
//   q.expect(values);                                     // the fp32 values before quantizing, row-major
//
// For a wrapper, set `how.stochastic` or `how.known_amax` first, and pass `fo::stochastic(view, q.key())` or
// `fo::with_known_amax(view, q.known_amax.data<float>())`. Under `fo::transposed`, the shape is the stored one, and
// `transpose_of` gives the values. A `problem` takes the parts as its own with `adopt(q.operands())`.
#pragma once

#include <fusedops/scaling/quantized.hpp>

#include "../problem.hpp"
#include "reference.hpp"

namespace fusedops_test {

template <class Mode, class... Modes>
inline constexpr bool is_any_of = (std::is_same_v<Mode, Modes> || ...);

template <class Mode>
inline constexpr scaling scaling_of =
    is_any_of<Mode, fo::delayed_scaled>                                     ? scaling::delayed
    : is_any_of<Mode, fo::tensor_scaled>                                    ? scaling::tensor
    : is_any_of<Mode, fo::row_scaled>                                       ? scaling::row
    : is_any_of<Mode, fo::block_scaled<1, 128>, fo::block_scaled<128, 128>> ? scaling::block
    : is_any_of<Mode, fo::nvfp4_scaled<1, 16>, fo::nvfp4_scaled<16, 16>>    ? scaling::nvfp4
                                                                            : scaling::mx;

template <class Mode>
inline constexpr fo::extents block_of = {};
template <template <int, int> class Mode, int Rows, int Cols>
inline constexpr fo::extents block_of<Mode<Rows, Cols>> = {Rows, Cols};

template <class T, class Mode>
recipe recipe_of() {
  recipe how{format_of<T>, scaling_of<Mode>, block_of<Mode>};
  how.power_of_two = how.mode == scaling::block;
  how.keeps_amax = how.mode == scaling::nvfp4;
  return how;
}

/// In stored elements: bytes, or floats for such scales.
struct quantized_placement {
  placement data = {};
  placement scales = {};  ///< a stride makes them a matrix of lines by blocks, which only the plain layout takes
};

/// The parts' offsets and strides under `spec`, whose odd operand may be `name` or `name + ".scales"`.
inline quantized_placement place_quantized(const problem_spec& spec, const std::string& name, const recipe& how,
                                           fo::extents shape, random_source& random) {
  quantized_placement place{spec.place(name, pieces(shape.cols, how.values_per_byte()), random),
                            spec.place(name + ".scales", scale_grid(how, shape).blocks, random)};
  const bool wants_matrix = spec.odd_operand == name + ".scales" || random.one_in(2);
  if (how.order != layout::plain || !wants_matrix) place.scales.stride = placement::dense;
  return place;
}

class quantized_tensor {
 public:
  recipe how;
  const fo::extents shape;
  const scale_grid grid;
  const bool has_scale_matrix;
  operand data;  ///< bytes
  operand scales;
  operand amax;
  operand multiplier;
  operand known_amax;

  quantized_tensor(const std::string& name, const recipe& chosen, fo::extents stored_shape,
                   const quantized_placement& place = {})
      : how(chosen),
        shape(stored_shape),
        grid(how, shape),
        has_scale_matrix(place.scales.stride != placement::dense),
        data(name, role::table, dtype::u8, {shape.rows, pieces(shape.cols, how.values_per_byte())}, place.data),
        scales(name + ".scales", has_scale_matrix ? role::table : role::free_vector,
               how.has_byte_scales() ? dtype::u8 : dtype::f32,
               has_scale_matrix ? fo::extents{grid.lines, grid.blocks} : fo::extents{1, grid.count()}, place.scales),
        amax(name + ".amax", role::scalar, dtype::f32, {1, 1}, {}),
        multiplier(name + ".multiplier", role::scalar, dtype::f32, {1, 1}, {}),
        known_amax(name + ".known_amax", role::scalar, dtype::f32, {1, 1}, {}) {
    data.is_written = scales.is_written = true;
    amax.is_written = how.keeps_amax;
    multiplier.is_read = how.mode == scaling::delayed;
    known_amax.is_read = how.known_amax.has_value();
    if (how.mode == scaling::delayed) amax.assign({how.earlier_amax});
    multiplier.assign({how.multiplier});
    known_amax.assign({how.known_amax.value_or(0)});
    for (operand* part : {&amax, &multiplier, &known_amax}) {
      if (!part->exists()) part->view = {};
    }
  }

  /// The parts that a call is given.
  [[nodiscard]] std::vector<operand*> operands() {
    std::vector<operand*> parts;
    for (operand* part : {&data, &scales, &amax, &multiplier, &known_amax}) {
      if (part->exists()) parts.push_back(part);
    }
    return parts;
  }

  template <class T, class Mode>
  [[nodiscard]] fo::quantized_view<T, Mode> view() const {
    if (format_of<std::remove_const_t<T>> != how.element || scaling_of<Mode> != how.mode ||
        block_of<Mode>.rows != how.block.rows || block_of<Mode>.cols != how.block.cols) {
      throw std::logic_error(data.name + " is viewed with another recipe");
    }
    using scale_type =
        std::conditional_t<std::is_const_v<T>, const typename Mode::scale_type, typename Mode::scale_type>;
    const raw_view& raw = scales.view;
    auto* first = reinterpret_cast<scale_type*>(raw.data);
    const auto all = fo::vector(first, raw.rows * raw.cols);
    const auto chosen = options<Mode>();
    if constexpr (block_of<Mode>.rows != 0) {
      if (how.order == layout::padded) return fo::quantized<Mode, fo::scale_layout::padded>(matrix<T>(), all, chosen);
      if (how.order == layout::transposed) {
        return fo::quantized<Mode, fo::scale_layout::transposed>(matrix<T>(), all, chosen);
      }
    }
    if constexpr (sizeof(scale_type) == 1) {
      if (how.order == layout::swizzled) {
        return fo::quantized<Mode, fo::scale_layout::swizzled>(matrix<T>(), all, chosen);
      }
    }
    if (!has_scale_matrix) return fo::quantized<Mode>(matrix<T>(), all, chosen);
    return fo::quantized<Mode>(matrix<T>(), fo::matrix(first, raw.rows, raw.cols, raw.stride), chosen);
  }

  template <class T>
  [[nodiscard]] fo::matrix_view<T> matrix() const {
    const index_t per_byte = how.values_per_byte();
    const index_t spare = data.cols * per_byte - shape.cols;
    const raw_view& raw = data.view;
    return fo::matrix(reinterpret_cast<T*>(raw.data), raw.rows, raw.cols * per_byte - spare, raw.stride * per_byte);
  }

  [[nodiscard]] fo::random_key key() const {
    const rounding_key own = how.stochastic.value_or(rounding_key{});
    return {own.seed, own.offset, nullptr};
  }

  /// The reference's result, under the multiplier and known amax that those parts were last assigned.
  [[nodiscard]] quantized_values expected(const numbers& values) const {
    recipe now = how;
    now.multiplier = static_cast<float>(multiplier[0]);
    if (now.known_amax) now.known_amax = static_cast<float>(known_amax[0]);
    return reference::quantize(now, shape, values);
  }

  /// Every byte of every part must be the reference's, padding too, and all around them untouched.
  void expect(const numbers& values) const {
    INFO(how.description());
    const quantized_values wanted = expected(values);
    if (values.empty()) {
      scales.expect_unchanged();
    } else {
      expect_stored(scales, wanted.scales);
    }
    expect_stored(data, packed(wanted.codes));
    // A known amax is copied along with the scales, which a tensor without elements does not get.
    if (how.keeps_amax && !(how.known_amax && values.empty())) {
      expect_stored(amax, {wanted.amax});
    } else {
      amax.expect_unchanged();
    }
  }

  void expect_unchanged() const {
    for (const operand* part : {&data, &scales, &amax, &multiplier, &known_amax}) part->expect_unchanged();
  }

  /// Makes it an input, for `dequantize`.
  void assign(const quantized_values& stored) {
    data.assign(packed(stored.codes));
    scales.assign(stored.scales);
    if (how.keeps_amax) amax.assign({stored.amax});
  }

  /// What the device holds now. `reference::dequantize` takes it.
  [[nodiscard]] quantized_values read() const {
    quantized_values stored{{}, scales.read(), static_cast<float>((how.known_amax ? known_amax : amax).read()[0])};
    const numbers bytes = data.read();
    for (index_t i = 0; i < shape.rows * shape.cols; ++i) {
      const index_t col = i % shape.cols;
      const auto byte = static_cast<int>(bytes[i / shape.cols * data.cols + col / how.values_per_byte()]);
      stored.codes.push_back(static_cast<std::uint8_t>(how.element != format::e2m1 ? byte : byte >> col % 2 * 4 & 15));
    }
    return stored;
  }

  /// Unlike `tensor::expect`, it tells the zeros apart, and a NaN that was written from poison.
  static void expect_stored(const tensor& part, const numbers& wanted) {
    REQUIRE(static_cast<index_t>(wanted.size()) == part.size());
    const guarded_rows::image now = part.storage().download();
    const index_t width = part.bytes(1);
    std::string complaint = part.storage().guards_intact(now) ? "" : "memory around " + part.name + " was written";
    for (index_t i = 0; i < part.size() && complaint.empty(); ++i) {
      const char* element = &now[part.storage().place_of(i / part.cols) + i % part.cols * width];
      const double actual = decode(part.type, element);
      const bool is_right = std::isnan(wanted[i])
                                ? std::isnan(actual) && std::count(element, element + width, poison) < width
                                : actual == wanted[i] && std::signbit(actual) == std::signbit(wanted[i]);
      if (is_right) continue;
      complaint =
          text("%s[%ld][%ld] is %.9g, not %.9g", part.name.c_str(), i / part.cols, i % part.cols, actual, wanted[i]);
    }
    check_no_complaint(complaint);
  }

 private:
  template <class Mode>
  [[nodiscard]] typename Mode::options options() const {
    constexpr scaling mode = scaling_of<Mode>;
    typename Mode::options chosen{};
    if constexpr (mode == scaling::delayed) chosen.multiplier = multiplier.data<float>();
    if constexpr (mode == scaling::delayed || mode == scaling::tensor || mode == scaling::nvfp4) {
      chosen.amax = amax.data<float>();
    }
    if constexpr (mode == scaling::tensor || mode == scaling::row || mode == scaling::block) {
      chosen.power_of_two = how.power_of_two;
      chosen.min_amax = how.min_amax;
    }
    if constexpr (mode == scaling::mx) {
      const fo::e8m0_rule rules[] = {fo::e8m0_rule::round_up, fo::e8m0_rule::floor, fo::e8m0_rule::nearest};
      chosen.rule = rules[static_cast<int>(how.rule)];
    }
    if constexpr (mode == scaling::nvfp4) chosen.hadamard = how.hadamard;
    return chosen;
  }

  [[nodiscard]] numbers packed(const std::vector<std::uint8_t>& codes) const {
    if (how.element != format::e2m1) return {codes.begin(), codes.end()};
    numbers bytes(data.size());
    for (index_t i = 0; i < shape.rows * shape.cols; ++i) {
      const index_t col = i % shape.cols;
      bytes[i / shape.cols * data.cols + col / 2] += codes[i] << col % 2 * 4;
    }
    return bytes;
  }
};

}  // namespace fusedops_test
