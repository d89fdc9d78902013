// cross_entropy, cross_entropy_with_grad and cross_entropy_backward.
#include "cross_entropy_problem.hpp"
#include "support/bad_indices.hpp"
#include "support/promises/matrix_op.hpp"
#include "support/user_kernel.hpp"

namespace fusedops_test {
namespace {

constexpr const char* loss_op = "cross_entropy";
constexpr const char* both_op = "cross_entropy_with_grad";
constexpr const char* gradient_op = "cross_entropy_backward";
using both_in_float = cross_entropy_form<computes::both, float, std::int64_t>;
using gradient_in_float = cross_entropy_form<computes::gradient, float, std::int64_t>;

template <computes What>
struct cross_entropy_in_kernel : cross_entropy_form<What, f16, std::int32_t> {
  using cross_entropy_form<What, f16, std::int32_t>::cross_entropy_form;

  struct row_op {
    fo::matrix_view<f16> logits, dlogits;
    const std::int32_t* labels;
    float* losses;
    fo::cross_entropy_options options;

    FUSEDOPS_DEVICE void operator()(fo::device::team team, index_t row) const {
      const index_t label = row < logits.rows ? labels[row] : 0;
      float loss = 0;
      if constexpr (What == computes::loss) {
        loss = fo::device::cross_entropy(team, row, logits, label, options);
      } else {
        loss = fo::device::cross_entropy_with_grad(team, row, logits, label, dlogits, options);
      }
      // Not the leader, because every thread is promised the result.
      if (row < logits.rows && team.lane() == team.lanes() - 1) losses[row] = loss;
    }
  };

  template <class Context>
  fo::status call(const Context& ctx, environment& /*env*/) const {
    return launch_per_row(
        ctx, {this->rows, this->cols},
        row_op{this->logits.template as_matrix<f16>(), this->dlogits.template as_matrix<f16>(),
               this->labels.template data<std::int32_t>(), this->loss.template data<float>(), this->options()});
  }
};

/// Runs the fused call, then backward from the saved logsumexp, for tests that know the answers of both.
class known_case {
 public:
  fo::cross_entropy_options options;

  known_case(fo::extents shape, const numbers& logits, const numbers& labels, fo::reduction reduction)
      : logits_(shape, logits),
        labels_({1, shape.rows}, labels),
        loss_({1, reduction == fo::reduction::none ? shape.rows : 1}),
        logsumexp_({1, shape.rows}),
        dlogits_(shape) {
    options.reduction = reduction;
    options.logsumexp = logsumexp_.vector();
  }

  template <class Arch>
  fo::status run_fused(fo::basic_context<Arch> ctx) {
    env_.lend_workspace(ctx, 1 << 20);
    return fo::cross_entropy_with_grad(ctx, logits_.matrix(), labels_.vector(), loss_.vector(), dlogits_.matrix(),
                                       options);
  }

  template <class Arch>
  fo::status run_backward(fo::basic_context<Arch> ctx, const numbers& upstream) {
    const buffer<float> dloss({1, loss_.size()}, upstream);
    dlogits_.restore();
    env_.lend_workspace(ctx, 1 << 20);
    const fo::status result = fo::cross_entropy_backward(ctx, dloss.vector(), logits_.matrix(), labels_.vector(),
                                                         logsumexp_.vector(), dlogits_.matrix(), options);
    dloss.expect_unchanged();
    return result;
  }

  void check(const numbers& loss, const numbers& gradient, double loss_error, double gradient_error) {
    for_each_context(usual_targets{}, [&](const auto& ctx) {
      require_ok(run_fused(ctx));
      loss_.expect_near(loss, loss_error);
      expect_gradient(gradient, gradient_error);
      require_ok(run_backward(ctx, {1}));
      expect_gradient(gradient, gradient_error);
    });
  }

  void expect_gradient(const numbers& gradient, double error) const { dlogits_.expect_near(gradient, error); }

 private:
  environment env_;
  buffer<float> logits_;
  buffer<std::int64_t> labels_;
  buffer<float> loss_, logsumexp_, dlogits_;
};

/// For results near 1 that pass through an exponential and a logarithm.
constexpr double few_roundings = 4 * approximation;

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<cross_entropy_form<computes::loss, f16, std::uint8_t>>(loss_op, "f16 with uint8 labels")
      .add<cross_entropy_form<computes::both, bf16, std::int32_t>>(both_op, "bf16 with int32 labels", all_targets{})
      .add<both_in_float>(both_op, "float")
      .add<cross_entropy_form<computes::gradient, bf16, std::int32_t, f16>>(gradient_op, "bf16 to f16")
      .add<gradient_in_float>(gradient_op, "float");
}

TEST_CASE("gradients match finite differences") {
  for (const variant& each :
       variant_list().add<both_in_float>(both_op, "float").add<gradient_in_float>(gradient_op, "float")) {
    for (std::uint64_t seed = 0; seed < 16; ++seed) {
      each.with({4, 11, seed % 2 == 0 ? usage::plain : usage::separate_rows, {}, seed}, [](problem& made) {
        made.run_and_verify();
        static_cast<cross_entropy_problem&>(made).compare_with_finite_differences();
      });
    }
  }
}

TEST_CASE("a mean over more rows than one block adds up") {
  for (const variant& each : variants_under_test().representatives()) each.check({is_small_run() ? 32769 : 70001, 3});
}

TEST_CASE("fixed_width") {
  using byte_level = cross_entropy_form<computes::both, bf16, std::uint8_t, bf16, at_fixed_width<256>>;
  using odd = cross_entropy_form<computes::loss, bf16, std::int32_t, bf16, at_fixed_width<50257>>;
  check_fixed_width(variant_list().add<byte_level>(both_op, "bf16"), 256);
  check_fixed_width(variant_list().add<odd>(loss_op, "bf16"), 50257);
}

TEST_CASE("a user's own input and output") {
  using form = cross_entropy_form<computes::both, f16, std::int32_t, float, as_user_types>;
  check_widths(variant_list().add<form>(both_op, "user types"), {1, 40, 1001, 8192, 40000});
}

TEST_CASE("inside a user's kernel") {
  std::uint64_t seed = 0;
  for (const variant& each :
       variant_list()
           .add<cross_entropy_in_kernel<computes::loss>>("device::cross_entropy", "f16")
           .add<cross_entropy_in_kernel<computes::both>>("device::cross_entropy_with_grad", "f16")) {
    for (const index_t cols : {1, 33, 256, 1000, 1024, 4099}) {
      each.check({7, cols, usage::separate_rows, arrangement::scattered, ++seed});
    }
  }
}

TEST_CASE("equal logits give equal probabilities at any wave size") {
  for (const index_t cols : {33, 65, 2048, 131072}) {
    const double probability = 1 / static_cast<double>(cols);
    known_case zeros({1, cols}, {0}, {0}, fo::reduction::none);
    // With all of the label's weight smoothed away, the gradient is the probability less 1 / cols.
    zeros.options.label_smoothing = 1;
    const double loss = std::log(cols);
    zeros.check({loss}, {0}, loss * few_roundings, probability * loss * few_roundings);
  }
}

TEST_CASE("65536 logits of -inf before the label's") {
  numbers logits(65537, -HUGE_VAL);
  logits.back() = 0;
  known_case({1, 65537}, logits, {65536}, fo::reduction::mean).check({0}, {0}, 0, 0);
}

TEST_CASE("ignored rows have no gradient, and do not count for the mean") {
  known_case zeros({2, 4}, {0}, {1, -100}, fo::reduction::mean);
  zeros.check({std::log(4)}, {0.25, -0.75, 0.25, 0.25, 0, 0, 0, 0}, few_roundings, few_roundings);
  zeros.options.label_smoothing = 0.1F;
  zeros.check({std::log(4)}, {0.225, -0.675, 0.225, 0.225, 0, 0, 0, 0}, few_roundings, few_roundings);
}

TEST_CASE("with every row ignored the mean is NaN, as in PyTorch, and the gradient is zero") {
  known_case({2, 4}, {0}, {-100}, fo::reduction::mean).check({NAN}, {0}, 0, 0);
  known_case({2, 4}, {0}, {-100}, fo::reduction::sum).check({0}, {0}, 0, 0);
}

TEST_CASE("each row has its own upstream gradient") {
  known_case zeros({2, 2}, {0}, {0, 1}, fo::reduction::none);
  require_ok(zeros.run_fused(fo::context()));
  require_ok(zeros.run_backward(fo::context(), {0, 2}));
  zeros.expect_gradient({0, 0, 1, -1}, few_roundings);
}

TEST_CASE("logits whose exponential overflows") {
  known_case({2, 2}, {1e4, -1e4}, {0, 1}, fo::reduction::none).check({0, 2e4}, {0, 0, 1, -1}, 0, 0);
  known_case({1, 2}, {HUGE_VAL, 0}, {1}, fo::reduction::none).check({NAN}, {NAN}, 0, 0);
}

TEST_CASE("a label that is no class sets the fault word, and makes its row NaN") {
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    for (std::uint64_t seed = 0; seed < 2; ++seed) {
      each.with({4, 40, seed == 0 ? usage::plain : usage::separate_rows, {}, seed}, [](problem& made) {
        operand& labels = made["labels"];
        for (const double bad : bad_indices(labels.type, 40)) {
          INFO("label ", bad);
          labels.assign({0, bad, 39, 1});
          made.restore();
          made.run_and_verify();
        }
      });
    }
  }
}

TEST_CASE("a label in the padding is bad too, and a context needs no fault word") {
  known_case padded({2, 4}, {0, 0, 9, 9}, {2, 0}, fo::reduction::none);
  padded.options.num_classes = 2;
  padded.check({NAN, std::log(2)}, {NAN, NAN, 0, 0, -0.5, 0.5, 0, 0}, few_roundings, few_roundings);
}

TEST_CASE("options out of range are refused") {
  const auto check_refused = [](const std::string& mention, void (*spoil)(fo::cross_entropy_options&)) {
    known_case zeros({2, 4}, {0}, {0}, fo::reduction::sum);
    spoil(zeros.options);
    check_invalid(zeros.run_fused(fo::context()), both_op, {mention});
    zeros.expect_gradient({NAN}, 0);
    check_invalid(zeros.run_backward(fo::context(), {1}), gradient_op, {mention});
    zeros.expect_gradient({NAN}, 0);
  };
  using options = fo::cross_entropy_options;
  check_refused("label_smoothing is 1.5", [](options& bad) { bad.label_smoothing = 1.5F; });
  check_refused("label_smoothing is nan", [](options& bad) { bad.label_smoothing = NAN; });
  check_refused("z_loss is -1", [](options& bad) { bad.z_loss = -1; });
  check_refused("soft_cap is -1", [](options& bad) { bad.soft_cap = -1; });
  check_refused("num_classes is 5", [](options& bad) { bad.num_classes = 5; });
  check_refused("num_classes is -1", [](options& bad) { bad.num_classes = -1; });
  check_refused("reduction is 3", [](options& bad) { bad.reduction = static_cast<fo::reduction>(3); });
  check_refused("loss has 1 elements", [](options& bad) { bad.reduction = fo::reduction::none; });
}

TEST_SUITE("huge") {
  TEST_CASE("a label beyond 2^31 in one row") {
    if_memory_allows([] {
      const index_t cols = (index_t{1} << 31) + 8;
      const repeating_buffer<bf16> logits(cols, {-HUGE_VAL});
      fill_bytes(logits.data() + cols - 2, 0, 2 * sizeof(bf16));
      const buffer<std::int64_t> label({1, 1}, {static_cast<double>(cols - 1)});
      const buffer<float> loss({1, 1});
      fo::cross_entropy_options options;
      options.reduction = fo::reduction::none;
      require_ok(fo::cross_entropy_with_grad(fo::context(), logits.matrix(cols), label.vector(), loss.vector(),
                                             logits.matrix(cols), options));
      loss.expect_near({std::log(2)}, few_roundings);
      logits.expect({0.5, -0.5}, 0, cols - 2);
      fill_bytes(logits.data() + cols - 2, 0, 2 * sizeof(bf16));
      logits.expect({0}, 0);
    });
  }
}

}  // namespace fusedops_test
