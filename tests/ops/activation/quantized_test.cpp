// The activations, forward and backward, into quantized outputs.
#include "activation_problem.hpp"
#include "support/fused_outputs.hpp"
#include "support/promises/fusion.hpp"

namespace fusedops_test {
namespace {

bool works_in_tiles(unsigned features, const output_plan& plan) {
  const auto needs_columns = [](const output_plan::part& part) {
    return part.how.block.rows > 1 || (part.wrappers & flipped) != 0;
  };
  return (features & bias_grad) != 0 || std::any_of(plan.parts.begin(), plan.parts.end(), needs_columns);
}

template <class Function, gating Gate, unsigned Features, class X, class Output>
class fused : public activation_call<Function, Gate, Features, X, X, float, as_views<>> {
 public:
  explicit fused(const problem_spec& spec)
      : fused::activation_call(works_in_tiles(Features, Output::plan()) ? with_few_tiles(spec) : spec,
                               Output::plan().plain, false),
        first_(this->result_name(), Output::plan(), this->result_shape(), spec, this->random) {
    this->adopt(first_.operands());
    if (!this->has_dup()) return;
    second_ = std::make_unique<fused_output>("dup", Output::plan(), this->result_shape(), spec, this->random);
    this->adopt(second_->operands());
  }

  void draw_inputs() override {
    activation_problem::draw_inputs();
    add_outliers(this->has(backward) ? this->dy : this->x, this->random);
  }

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    return this->call_into(ctx, env, Output::argument(this->result, first_),
                           Output::argument(this->dup, second_ ? *second_ : first_));
  }

 private:
  void expect_result(const operand& matrix, const expectation& expected) const override {
    (&matrix == &this->result ? first_ : *second_).expect(matrix, expected);
  }

  fused_output first_;
  std::unique_ptr<fused_output> second_;
};

using fo::e2m1;
using fo::e4m3;
using fo::e5m2;
using strip = fo::block_scaled<1, 128>;
using mx_row = fo::mx_scaled<1, 32>;
using mx_column = fo::mx_scaled<32, 1>;
using nvfp4 = fo::nvfp4_scaled<1, 16>;

constexpr unsigned sums = backward | biased | bias_grad;

using nvfp4_both_ways =
    into<float, codes<e2m1, fo::nvfp4_scaled<16, 16>, amax_known>, codes<e2m1, nvfp4, amax_known | flipped>>;
using delayed_both_ways = into<void, codes<e4m3, fo::delayed_scaled>, codes<e4m3, fo::delayed_scaled, flipped>>;
using blocks_both_ways = into<float, codes<e5m2, fo::block_scaled<128, 128>>, codes<e5m2, strip, flipped>>;
using tiles_and_tensor =
    into<float, codes<e2m1, fo::mx_scaled<32, 32>>, codes<fo::e5m2_fnuz, fo::tensor_scaled, amax_known | flipped>>;

}  // namespace

variant_list variants_under_test() {
  // Under AddressSanitizer a form costs several times as much, so that build has only two.
  return variant_list()
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      .add<fused<act::gelu, gating::none, biased, bf16, into<float, codes<e4m3, strip>>>>("activate", "1x128",
                                                                                          lanes_32{})
      .add<fused<act::squared_relu, gating::none, forward, f16, into<void, codes<fo::e4m3_fnuz, fo::row_scaled>>>>(
          "activate", "rows alone", lanes_64{})
      .add<fused<act::silu, gating::none, forward, float, nvfp4_both_ways>>("activate", "NVFP4 both ways", lanes_32{})
      .add<fused<act::gelu_tanh, gating::packed, biased, bf16,
                 into<float, codes<e4m3, mx_row>, codes<e4m3, mx_column>>>>("gated", "packed, MXFP8 both ways",
                                                                            lanes_64{})
      .add<fused<act::clamped_silu, gating::separate, forward, bf16, and_amax<delayed_both_ways>>>(
          "gated", "delayed both ways, alone", lanes_32{})
      .add<fused<by_swiglu, gating::packed, forward, bf16, into<float, codes<e4m3, fo::row_scaled>>>>(
          "swiglu", "packed, rows", lanes_32{})
      .add<fused<act::gelu, gating::none, sums, bf16, blocks_both_ways>>("activate_backward", "blocks both ways",
                                                                         lanes_32{})
      .add<fused<act::relu, gating::none, backward | row_scale_grad, f16, into<void, codes<e5m2, fo::row_scaled>>>>(
          "activate_backward", "rows alone", lanes_64{})
      .add<fused<act::sigmoid, gating::packed, backward, float, tiles_and_tensor>>("gated_backward", "packed, tiles",
                                                                                   lanes_64{})
      .add<fused<act::relu, gating::separate, sums, bf16, into<void, codes<e5m2, fo::delayed_scaled, by_chance>>>>(
          "gated_backward", "delayed, stochastic, alone", lanes_64{})
      .add<fused<by_swiglu, gating::packed, backward, bf16, into<void, codes<e5m2, strip>>>>(
          "swiglu_backward", "packed, 1x128 alone", lanes_64{})
      .add<fused<by_swiglu, gating::packed, backward, bf16, and_amax<into<float, codes<e5m2, fo::row_scaled>>>>>(
          "swiglu_backward", "packed, rows", lanes_32{})
      .add<fused<by_swiglu, gating::packed, backward, f16, into<float, codes<e2m1, nvfp4, amax_known | by_chance>>>>(
          "swiglu_backward", "packed, stochastic NVFP4", lanes_32{})
#endif
      .add<fused<by_swiglu, gating::separate, forward, float, into<void, codes<e2m1, mx_row>>>>("swiglu", "MXFP4 alone",
                                                                                                lanes_64{})
      .add<fused<act::silu, gating::packed, sums | row_scale_grad, bf16,
                 into<void, codes<e4m3, mx_row>, codes<e4m3, mx_column>>>>(
          "gated_backward", "packed, MXFP8 both ways, alone", lanes_32{});
}

}  // namespace fusedops_test
