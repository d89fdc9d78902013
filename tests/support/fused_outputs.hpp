// Where an op with a float64 reference leaves its result: a plain matrix, quantized tensors, or several of these.
//
// Beside a `float` matrix, a quantized tensor must be the reference quantization of that matrix, bit for bit. Without
// one, each scale and code must be what some values within the reference's bounds give, which is rarely more than one.
#pragma once

#include "quantized/quantized_tensor.hpp"

namespace fusedops_test {

/// What a quantized tensor is wrapped in. Flags, which add up.
enum wrapping : std::uint8_t { bare = 0, by_chance = 1, amax_known = 2, flipped = 4 };

struct output_plan {
  struct part {
    recipe how;
    unsigned wrappers;
  };
  std::optional<dtype> plain;
  std::vector<part> parts;
  bool has_amax = false;
};

/// Multiplies by factors with a heavy tail, so that neighbouring blocks differ even in a power-of-two scale.
inline void add_outliers(tensor& target, random_source& random) {
  numbers values = target.values();
  for (double& each : values) each *= std::pow(random.between(1e-5, 1), -0.75);
  if (!values.empty()) target.assign(values);
}

/// The check of a quantized tensor whose values are known only within bounds.
class quantized_within_bounds {
 public:
  static void check(const quantized_tensor& q, const expectation& values) {
    INFO(q.how.description());
    if (values.empty()) return q.expect_unchanged();
    quantized_within_bounds(q, values).check_all();
  }

 private:
  /// Of magnitudes.
  struct range {
    float low = 0, high = 0;

    void raise(bounded value) {
      low = raised_amax(low, static_cast<float>(std::max(std::fabs(value.value) - value.error, 0.0)));
      high = raised_amax(high, static_cast<float>(std::fabs(value.value) + value.error));
    }
  };

  quantized_within_bounds(const quantized_tensor& q, const expectation& values)
      : q_(q), how_(q.how), values_(values), stored_(q.read()), amaxes_(q.grid.count()) {
    how_.multiplier = static_cast<float>(q.multiplier[0]);
  }

  void check_all() {
    // The scales that the rows of a tall block each hold are not tied together here.
    REQUIRE((!how_.hadamard && (how_.block.rows <= 1 || how_.block.cols == 1 || how_.mode == scaling::block)));
    range whole{how_.earlier_amax, how_.earlier_amax};
    std::vector<bool> is_used(amaxes_.size());
    for (std::size_t i = 0; i < values_.size(); ++i) {
      whole.raise(values_[i]);
      amaxes_[scale_index(i)].raise(values_[i]);
      is_used[scale_index(i)] = true;
    }
    if (how_.known_amax) whole.low = whole.high = static_cast<float>(q_.known_amax[0]);
    if (how_.keeps_amax) note(q_.amax.read()[0], whole.low, whole.high, "amax", 0);

    std::vector<range> multipliers(amaxes_.size());
    for (std::size_t i = 0; i < amaxes_.size(); ++i) {
      if (!is_used[i]) {
        note(stored_.scales[i], 0, 0, "padding", i);
        continue;
      }
      range own = amaxes_[i];
      // Scales grow with the amax, except from zero, which has one of its own.
      if (own.low == 0) {
        const bool is_zero = stored_.scales[i] == reference::scale_for(how_, 0, whole.low).stored;
        own = is_zero ? range{} : range{FLT_TRUE_MIN, own.high};
      }
      const reference::block_scale least = reference::scale_for(how_, own.low, whole.low);
      const reference::block_scale most = reference::scale_for(how_, own.high, whole.high);
      note(stored_.scales[i], least.stored, most.stored, "scale", i);
      // Where the stored scale is one of the two, so is the multiplier, unless it was rounded on its way there.
      const bool is_exact = how_.has_byte_scales() || how_.power_of_two;
      multipliers[i] = {(is_exact && stored_.scales[i] == least.stored ? least : most).multiplier,
                        (is_exact && stored_.scales[i] == most.stored ? most : least).multiplier};
    }
    for (std::size_t i = 0; i < values_.size() && complaint_.empty(); ++i) check_code(i, multipliers[scale_index(i)]);
    check_no_complaint(complaint_);
    for (const operand* part : {&q_.data, &q_.scales, &q_.amax}) part->expect_guards_intact();
  }

  void check_code(std::size_t i, range multiplier) {
    const auto low = static_cast<float>(values_[i].value - values_[i].error);
    const auto high = static_cast<float>(values_[i].value + values_[i].error);
    note(table_of(how_.element).value(stored_.codes[i]), cast(i, low * (low < 0 ? multiplier.high : multiplier.low)),
         cast(i, high * (high < 0 ? multiplier.low : multiplier.high)), "element", i);
  }

  [[nodiscard]] float cast(std::size_t i, float scaled) const {
    const format_table& table = table_of(how_.element);
    if (!how_.stochastic) return table.value(table.nearest(scaled));
    const auto place = static_cast<index_t>(i);
    return table.value(
        table.stochastic(scaled, how_.stochastic->bits_at(place / q_.shape.cols, place % q_.shape.cols)));
  }

  [[nodiscard]] index_t scale_index(std::size_t i) const {
    const auto place = static_cast<index_t>(i);
    return q_.grid.index_of_element(place / q_.shape.cols, place % q_.shape.cols);
  }

  void note(double actual, double low, double high, const char* what, std::size_t i) {
    if (!complaint_.empty() || (std::isnan(high) ? std::isnan(actual) : low <= actual && actual <= high)) return;
    complaint_ = text("%s %zu of %s is %.9g, not in [%.9g, %.9g]", what, i, q_.data.name.c_str(), actual, low, high);
  }

  const quantized_tensor& q_;
  recipe how_;
  const expectation& values_;
  quantized_values stored_;
  std::vector<range> amaxes_;
  std::string complaint_;
};

/// The quantized tensors and the amax of one result. Their layouts, options and places are drawn.
class fused_output {
 public:
  fused_output(const std::string& name, const output_plan& plan, fo::extents shape, const problem_spec& spec,
               random_source& random)
      : plan_(plan), shape_(shape), amax_("amax", role::scalar, dtype::f32, {1, 1}, {}) {
    for (const output_plan::part& part : plan.parts) {
      recipe how = with_random_options(part.how, random);
      how.hadamard = how.hadamard && plan.plain == dtype::f32;
      if ((part.wrappers & amax_known) != 0) how.known_amax = static_cast<float>(std::exp2(random.between(0, 10)));
      if ((part.wrappers & by_chance) != 0) how.stochastic = rounding_key{spec.seed + 1, ~spec.seed};
      const fo::extents stored = (part.wrappers & flipped) != 0 ? fo::extents{shape.cols, shape.rows} : shape;
      parts_.push_back(
          std::make_unique<quantized_tensor>(name, how, stored, place_quantized(spec, name, how, stored, random)));
    }
    amax_.is_written = plan.has_amax;
    amax_.assign({random.one_in(3) ? 16.0 : 0.0});
  }

  [[nodiscard]] const quantized_tensor& part(std::size_t index) const { return *parts_[index]; }
  [[nodiscard]] float* amax() const { return amax_.data<float>(); }

  [[nodiscard]] std::vector<operand*> operands() {
    std::vector<operand*> all;
    for (const auto& each : parts_) {
      for (operand* piece : each->operands()) all.push_back(piece);
    }
    if (amax_.exists()) all.push_back(&amax_);
    return all;
  }

  /// `plain` is the plan's matrix, which the problem owns.
  void expect(const operand& plain, const expectation& expected) const {
    if (plain.exists()) plain.expect(expected);
    const bool is_known = plan_.plain == dtype::f32;
    const expectation values = is_known ? exactly(plain.read()) : expected;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const expectation stored = (plan_.parts[i].wrappers & flipped) != 0 ? transposed(values) : values;
      if (is_known) {
        parts_[i]->expect(centers(stored));
      } else {
        quantized_within_bounds::check(*parts_[i], stored);
      }
    }
    if (amax_.exists()) amax_.expect({largest_magnitude(values, amax_[0])});
  }

 private:
  [[nodiscard]] expectation transposed(const expectation& values) const {
    expectation result(values.size());
    for (index_t i = 0; i < shape_.rows * shape_.cols; ++i) {
      result[i % shape_.cols * shape_.rows + i / shape_.cols] = values[i];
    }
    return result;
  }

  static bounded largest_magnitude(const expectation& values, double earlier) {
    double low = earlier;
    double high = earlier;
    for (const bounded& each : values) {
      if (std::isnan(each.value)) return NAN;
      low = std::max(low, std::fabs(each.value) - each.error);
      high = std::max(high, std::fabs(each.value) + each.error);
    }
    return {(low + high) / 2, (high - low) / 2};
  }

  output_plan plan_;
  fo::extents shape_;
  std::vector<std::unique_ptr<quantized_tensor>> parts_;
  operand amax_;
};

// The types below spell an output for a form. Each gives the plan, and the argument of the call.

template <class T, class Mode, unsigned Wrappers = bare>
struct codes {
  static output_plan::part plan() { return {recipe_of<T, Mode>(), Wrappers}; }

  template <unsigned Applied = Wrappers>
  static auto argument(const quantized_tensor& q) {
    if constexpr ((Applied & flipped) != 0) {
      return fo::transposed(argument<Applied - flipped>(q));
    } else if constexpr ((Applied & by_chance) != 0) {
      return fo::stochastic(argument<Applied - by_chance>(q), q.key());
    } else if constexpr ((Applied & amax_known) != 0) {
      return fo::with_known_amax(q.view<T, Mode>(), q.known_amax.data<float>());
    } else {
      return q.view<T, Mode>();
    }
  }
};

/// A matrix of `Plain`, unless that is void, and one or two `codes`.
template <class Plain, class First, class... Second>
struct into {
  static output_plan plan() {
    output_plan made{std::nullopt, {First::plan(), Second::plan()...}};
    if constexpr (!std::is_void_v<Plain>) made.plain = dtype_of<Plain>;
    return made;
  }

  static auto argument([[maybe_unused]] const tensor& plain, const fused_output& output) {
    if constexpr (!std::is_void_v<Plain>) {
      return fo::both(plain.as_matrix<Plain>(), into<void, First, Second...>::argument(plain, output));
    } else if constexpr (sizeof...(Second) == 0) {
      return First::argument(output.part(0));
    } else {
      return fo::both(First::argument(output.part(0)), Second::argument(output.part(1))...);
    }
  }
};

template <class Plain>
struct into_matrix {
  static output_plan plan() { return {dtype_of<Plain>, {}}; }
  static auto argument(const tensor& plain, const fused_output& /*output*/) { return plain.as_matrix<Plain>(); }
};

template <class Output>
struct and_amax {
  static output_plan plan() {
    output_plan made = Output::plan();
    made.has_amax = true;
    return made;
  }

  static auto argument(const tensor& plain, const fused_output& output) {
    return fo::with_amax(Output::argument(plain, output), output.amax());
  }
};

}  // namespace fusedops_test
