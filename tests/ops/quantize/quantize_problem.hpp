// `quantize` into a nest of wrappers, as a `problem`. Each `to_*` type stands for the wrapper of that name: it adds the
// operands that the wrapper needs, and `output()` makes the library's object from them.
#pragma once

#include <deque>

#include "support/quantized/drawn_values.hpp"
#include "support/quantized/quantizer.hpp"
#include "support/user_arguments.hpp"
#include "support/variant.hpp"

namespace fusedops_test {

/// What the wrappers around a tensor ask of it.
struct surroundings {
  bool is_transposed = false;
  bool is_stochastic = false;
  bool has_known_amax = false;
};

class quantize_problem : public problem {
 public:
  struct quantized_part {
    std::unique_ptr<quantized_tensor> q;
    bool is_transposed;
    rounding_key fixed_key;
    operand& key_on_device;
  };

  operand& x;

  quantize_problem(const problem_spec& given, dtype type) : problem(given), x(input("x", role::matrix, type)) {}

  [[nodiscard]] const std::deque<quantized_part>& quantized_parts() const { return quantized_; }

  const quantized_part& add_quantized(recipe how, const surroundings& around) {
    const std::string name = text("q%zu", quantized_.size());
    const fo::extents shape = shape_under(around);
    if (x.type == dtype::bf16 && how.mode == scaling::block) how.overflow_multiplier = largest_bf16;
    how = with_random_options(how, random);
    if (around.has_known_amax) how.known_amax = 1;
    if (around.is_stochastic) how.stochastic = rounding_key{draw_64_bits(), draw_64_bits()};
    auto q = std::make_unique<quantized_tensor>(name, how, shape, place_quantized(spec(), name, how, shape, random));
    adopt(q->operands());
    operand& key = input("key", role::free_vector, dtype::i64, {1, 2}, around.is_stochastic && takes_optional());
    quantized_.push_back({std::move(q), around.is_transposed, how.stochastic.value_or(rounding_key{}), key});
    return quantized_.back();
  }

  operand& add_matrix(dtype type, const surroundings& around) {
    plain_.emplace_back(&output("y", role::table, type, shape_under(around)), around.is_transposed);
    return *plain_.back().first;
  }

  operand& add_amax() { return *(amax_ = &output("amax", role::scalar, dtype::f32)); }

  operand& add_bias_grad(dtype type) {
    accumulates_ = random.one_in(2);
    return *(dbias_ = &output("dbias", role::per_column, type));
  }
  [[nodiscard]] bool accumulates() const { return accumulates_; }

  void draw_inputs() override {
    auto range = static_cast<value_range>(random.below(3));
    if (range == value_range::whole && !takes_whole_range()) range = value_range::moderate;
    x.assign(draw_values(x.type, {rows, cols}, range, random));
    if (amax_ != nullptr) amax_->assign({random.one_in(2) ? 0 : random.between(0, 60)});
    if (accumulates_) draw(*dbias_, -10, 10);
    for (const quantized_part& part : quantized_) {
      part.q->multiplier.assign({std::exp2(random.between(-4, 10))});
      part.q->known_amax.assign({std::exp2(random.between(0, 8))});
      if (!part.key_on_device.exists()) continue;
      const numbers added = {std::floor(random.between(0, 0x1p52)), std::floor(random.between(0, 0x1p52))};
      part.key_on_device.assign(added);
      part.q->how.stochastic = rounding_key{part.fixed_key.seed + static_cast<std::uint64_t>(added[0]),
                                            part.fixed_key.offset + static_cast<std::uint64_t>(added[1])};
    }
  }

 protected:
  /// Sums of the whole range would overflow in fp32 alone.
  [[nodiscard]] virtual bool takes_whole_range() const { return dbias_ == nullptr; }

  /// What the input gives to the output.
  [[nodiscard]] virtual numbers loaded_values() const { return x.values(); }

  void compare_outputs() const override {
    const numbers values = loaded_values();
    const numbers turned = transpose_of(values, {rows, cols});
    for (const quantized_part& part : quantized_) part.q->expect(part.is_transposed ? turned : values);
    for (const auto& [y, is_transposed] : plain_) y->expect(exactly(is_transposed ? turned : values));
    if (amax_ != nullptr) quantized_tensor::expect_stored(*amax_, {amax_of(values, static_cast<float>((*amax_)[0]))});
    if (dbias_ == nullptr) return;
    std::vector<bounded_sum> sums(cols);
    for (index_t i = 0; i < rows * cols; ++i) sums[i % cols] += values[i];
    for (index_t col = 0; col < cols && accumulates_; ++col) sums[col] += (*dbias_)[col];
    dbias_->expect(totals(sums));
  }

 private:
  [[nodiscard]] fo::extents shape_under(const surroundings& around) const {
    return around.is_transposed ? fo::extents{cols, rows} : fo::extents{rows, cols};
  }

  std::uint64_t draw_64_bits() {
    const auto high = static_cast<std::uint64_t>(random.below(index_t{1} << 32));
    return high << 32 | random.below(index_t{1} << 32);
  }

  std::deque<quantized_part> quantized_;
  std::vector<std::pair<operand*, bool>> plain_;
  operand* amax_ = nullptr;
  operand* dbias_ = nullptr;
  bool accumulates_ = false;
};

template <class T, class Mode>
struct to {
  const quantize_problem::quantized_part& part;
  to(quantize_problem& owner, surroundings around) : part(owner.add_quantized(recipe_of<T, Mode>(), around)) {}
  [[nodiscard]] auto output() const { return part.q->template view<T, Mode>(); }
};

template <class T, class Arguments = as_views<>>
struct to_matrix {
  const operand& y;
  to_matrix(quantize_problem& owner, surroundings around) : y(owner.add_matrix(dtype_of<T>, around)) {}
  [[nodiscard]] auto output() const { return Arguments::template out<T>(y); }
};

template <class Inner>
struct to_stochastic : Inner {
  to_stochastic(quantize_problem& owner, surroundings around)
      : Inner(owner, {around.is_transposed, true, around.has_known_amax}) {}
  [[nodiscard]] auto output() const {
    const quantize_problem::quantized_part& own = this->part;
    const auto* on_device = own.key_on_device.data<std::uint64_t>();
    return fo::stochastic(Inner::output(), fo::random_key{own.fixed_key.seed, own.fixed_key.offset, on_device});
  }
};

template <class Inner>
struct to_known_amax : Inner {
  to_known_amax(quantize_problem& owner, surroundings around)
      : Inner(owner, {around.is_transposed, around.is_stochastic, true}) {}
  [[nodiscard]] auto output() const {
    return fo::with_known_amax(Inner::output(), this->part.q->known_amax.template data<float>());
  }
};

template <class Inner>
struct to_transposed {
  Inner inner;
  to_transposed(quantize_problem& owner, surroundings around) : inner(owner, {!around.is_transposed}) {}
  [[nodiscard]] auto output() const { return fo::transposed(inner.output()); }
};

template <class First, class Second>
struct to_both {
  First first;
  Second second;
  to_both(quantize_problem& owner, surroundings around) : first(owner, around), second(owner, around) {}
  [[nodiscard]] auto output() const { return fo::both(first.output(), second.output()); }
};

template <class Inner>
struct to_amax {
  Inner inner;
  const operand& amax;
  to_amax(quantize_problem& owner, surroundings around) : inner(owner, around), amax(owner.add_amax()) {}
  [[nodiscard]] auto output() const { return fo::with_amax(inner.output(), amax.data<float>()); }
};

template <class Inner, class T>
struct to_bias_grad {
  Inner inner;
  const operand& dbias;
  bool accumulate;
  to_bias_grad(quantize_problem& owner, surroundings around)
      : inner(owner, around), dbias(owner.add_bias_grad(dtype_of<T>)), accumulate(owner.accumulates()) {}
  [[nodiscard]] auto output() const { return fo::with_bias_grad(inner.output(), dbias.as_vector<T>(), accumulate); }
};

template <class Input, class Output>
class quantize_form : public quantize_problem {
 public:
  explicit quantize_form(const problem_spec& given) : quantize_problem(given, dtype_of<Input>), target(*this, {}) {}

  template <class Arch>
  fo::status call(const fo::basic_context<Arch>& /*ctx*/, environment& env) const {
    return quantize_in<Arch>(env, x.as_matrix<Input>(), target.output());
  }

 protected:
  Output target;
};

}  // namespace fusedops_test
