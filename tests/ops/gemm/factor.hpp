// A factor of a product, of 16 bits or FP8, behind run-time values.
#pragma once

#include "product_spec.hpp"
#include "reference.hpp"
#include "support/quantized/quantized_tensor.hpp"

namespace fusedops_test {

class factor;

struct factor_kind {
  dtype type;                      ///< u8 for FP8
  std::optional<recipe> how = {};  ///< for FP8
  bool is_transposed = false;
  /// If set, the factor has both copies, and this fills them from a bf16 matrix.
  fo::status (*quantize)(environment&, const tensor&, const factor&) = nullptr;

  [[nodiscard]] fo::extents block() const { return how ? how->block : fo::extents{}; }

  [[nodiscard]] std::string description() const {
    const std::string fp8 = how ? how->description() : "";
    const std::string element = how ? fp8.substr(0, fp8.find(" plain")) : type == dtype::f16 ? "f16" : "bf16";
    return (is_transposed ? "transposed " : "") + element + (quantize != nullptr ? " from quantize" : "");
  }
};

inline fo::extents mirrored(fo::extents shape) { return {shape.cols, shape.rows}; }

class factor {
 public:
  const fo::extents shape;  ///< after the transposition
  std::unique_ptr<operand> plain;
  std::unique_ptr<quantized_tensor> codes;
  std::unique_ptr<quantized_tensor> transposed_codes;

  factor(const std::string& name, const factor_kind& kind, fo::extents logical_shape, bool is_misaligned,
         const product_spec& spec, random_source& random)
      : shape(logical_shape), kind_(kind), is_exact_(spec.is_exact()) {
    const auto place = [&](fo::extents own) {
      return spec.place(name, is_misaligned, own, size_of(kind.type), random);
    };
    if (!kind.how) {
      plain = std::make_unique<operand>(name, role::table, kind.type, stored_shape(), place(stored_shape()));
      parts_.push_back(plain.get());
    } else {
      codes = make_codes(name, stored_shape(), place(stored_shape()), random);
    }
    if (kind.quantize != nullptr) {
      transposed_codes = make_codes(name, mirrored(stored_shape()), place(mirrored(stored_shape())), random);
    }
    for (operand* part : parts_) {
      part->is_read = true;
      part->is_written = false;
    }
  }

  [[nodiscard]] const std::vector<operand*>& parts() const { return parts_; }
  [[nodiscard]] index_t size() const { return shape.rows * shape.cols; }

  /// A bare FP8 factor takes them as its codes, and draws scales.
  void assign(const numbers& values, random_source& random) const {
    const numbers stored = kind_.is_transposed ? transpose_of(values, shape) : values;
    if (plain != nullptr) return plain->assign(stored);
    if (kind_.quantize == nullptr) return assign_codes(stored, random);
    tensor source("source", dtype::bf16, stored_shape());
    source.assign(stored);
    environment env;
    require_ok(kind_.quantize(env, source, *this));
    for (operand* part : parts_) part->assign(part->read());
  }

  [[nodiscard]] lines rows() const { return kind_.is_transposed ? stored_columns() : stored_rows(); }
  [[nodiscard]] lines columns() const { return kind_.is_transposed ? stored_rows() : stored_columns(); }

 private:
  [[nodiscard]] fo::extents stored_shape() const { return kind_.is_transposed ? mirrored(shape) : shape; }

  std::unique_ptr<quantized_tensor> make_codes(const std::string& name, fo::extents own, const placement& place,
                                               random_source& random) {
    recipe how = kind_.how.value_or(recipe{});
    how.order = static_cast<layout>(random.below(how.layout_count()));
    how.power_of_two = is_exact_;
    how.multiplier = is_exact_ ? 4 : 21.7F;
    const bool has_scale_matrix = how.order == layout::plain && random.one_in(2);
    const index_t scale_stride = has_scale_matrix ? scale_grid(how, own).blocks + random.below(3) : placement::dense;
    auto made =
        std::make_unique<quantized_tensor>(name, how, own, quantized_placement{place, {random.below(4), scale_stride}});
    parts_.insert(parts_.end(), {&made->data, &made->scales});
    return made;
  }

  /// Calls `visit(first, end, scale)` for runs of elements that share a scale in every mode.
  template <class Visit>
  static void for_each_run(const quantized_tensor& q, Visit visit) {
    for (index_t row = 0; row < q.shape.rows; ++row) {
      const index_t start = row * q.shape.cols;
      for (index_t col = 0; col < q.shape.cols; col += 128) {
        visit(start + col, start + std::min(col + 128, q.shape.cols), q.grid.index_of_element(row, col));
      }
    }
  }

  /// A scale that no element has stays NaN. Values are within 8, and a search for each one's code would be slow.
  void assign_codes(const numbers& stored, random_source& random) const {
    const format_table& table = table_of(codes->how.element);
    std::uint8_t of_64ths[1025];
    for (int i = 0; i <= 1024; ++i) of_64ths[i] = table.nearest(static_cast<float>(i - 512) / 64);
    quantized_values drawn{std::vector<std::uint8_t>(stored.size()), numbers(codes->grid.count(), NAN)};
    for_each_run(*codes, [&](index_t first, index_t end, index_t scale) {
      for (index_t i = first; i < end; ++i) {
        drawn.codes[i] = std::isnan(stored[i]) ? table.nearest(NAN) : of_64ths[static_cast<int>(stored[i] * 64 + 512)];
      }
      const double exponent = random.between(-2, 1);
      drawn.scales[scale] = std::exp2(is_exact_ ? std::floor(exponent) : exponent);
    });
    codes->assign(drawn);
  }

  static lines dequantized(const quantized_tensor& q) {
    double of_code[256];
    for (int code = 0; code < 256; ++code) of_code[code] = table_of(q.how.element).value(code);
    numbers values = q.data.values();
    for_each_run(q, [&](index_t first, index_t end, index_t scale) {
      for (index_t i = first; i < end; ++i) values[i] = of_code[static_cast<int>(values[i])] * q.scales[scale];
    });
    return {std::move(values), q.shape.cols};
  }

  [[nodiscard]] lines stored_rows() const {
    return plain != nullptr ? lines{plain->values(), plain->cols} : dequantized(*codes);
  }

  [[nodiscard]] lines stored_columns() const {
    if (transposed_codes != nullptr) return dequantized(*transposed_codes);
    return {transpose_of(stored_rows().values, stored_shape()), stored_shape().rows};
  }

  factor_kind kind_;
  bool is_exact_;
  std::vector<operand*> parts_;
};

}  // namespace fusedops_test
