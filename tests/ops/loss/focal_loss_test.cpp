// focal_loss, focal_loss_with_grad and focal_loss_backward.
#include "focal_loss_problem.hpp"
#include "support/bad_indices.hpp"
#include "support/promises/matrix_op.hpp"

namespace fusedops_test {
namespace {

constexpr const char* with_grad = "focal_loss_with_grad";
constexpr const char* backward = "focal_loss_backward";

using detection = focal_form<computes::both, bf16, std::int64_t, reduced>;
using float_labels = focal_form<computes::both, float, std::int32_t, float>;
using float_targets = focal_form<computes::both, float, float, float>;

/// Fails at the first rounding too many, where a 16-bit result would hide it.
variant_list float_variants() {
  return variant_list()
      .add<float_labels>(with_grad, "float with int32 labels, not reduced", lanes_64{})
      .add<float_targets>(with_grad, "float with targets, not reduced", lanes_32{});
}

variant_list detection_variants() {
  return variant_list().add<detection>(with_grad, "bf16 with int64 labels", lanes_32{});
}

variant_list labelled_variants() {
  return detection_variants()
      .add<float_labels>(with_grad, "float with int32 labels, not reduced", lanes_64{})
      .add<focal_form<computes::gradient, f16, std::uint8_t, reduced, float>>(
          backward, "f16 to float with uint8 labels", lanes_64{});
}

/// A column of logits with one target, which is given both as labels and as a matrix.
void check_known(const numbers& logits, int target, const fo::focal_loss_options& options, const numbers& losses,
                 const numbers& slopes) {
  INFO("target ", target, ", gamma ", options.gamma, ", smoothing ", options.label_smoothing);
  const fo::extents shape{static_cast<index_t>(logits.size()), 1};
  const buffer<float> x(shape, logits);
  const buffer<std::int32_t> labels(shape, {target - 1.0});
  const buffer<float> matrix(shape, {static_cast<double>(target)});
  const auto check = [&](auto ctx, auto given) {
    const buffer<float> loss(shape);
    const buffer<float> dx(shape);
    require_ok(fo::focal_loss_with_grad(ctx, x.matrix(), given, loss.matrix(), dx.matrix(), options));
    for (const auto& [result, known] : {std::pair(&loss, losses), std::pair(&dx, slopes)}) {
      expectation expected;
      for (const double value : known) expected.push_back(computed(value, 0, 8 * approximation));
      result->expect(expected);
    }
  };
  check(fo::basic_context<target_64>(), labels.as_vector<const std::int32_t>());
  check(fo::basic_context<target_32>(), matrix.as_matrix<const float>());
}

}  // namespace

variant_list variants_under_test() {
  return labelled_variants()
      .add<focal_form<computes::loss, f16, bf16, reduced>>("focal_loss", "f16 with bf16 targets", lanes_64{})
      .add<focal_form<computes::gradient, bf16, float, f16>>(backward, "bf16 with targets, not reduced", lanes_32{});
}

TEST_CASE("known answers, and the limits at infinity") {
  constexpr double inf = HUGE_VAL;
  const double ln_2 = std::log(2.0);
  const numbers rising = {-inf, -1e30, -100, 0, 100, 1e30, inf};
  const numbers falling(rising.rbegin(), rising.rend());
  for (const float gamma : {0.0F, 1.0F, 1.5F, 2.0F}) {
    const double focus = std::exp2(-gamma);
    const double slope = focus * (gamma * ln_2 + 1) / 2;
    const fo::focal_loss_options unweighted{-1, gamma};
    check_known(rising, 0, unweighted, {0, 0, 0, focus * ln_2, 100, 1e30, inf}, {0, 0, 0, slope, 1, 1, 1});
    check_known(falling, 1, unweighted, {0, 0, 0, focus * ln_2, 100, 1e30, inf}, {0, 0, 0, -slope, -1, -1, -1});
  }
  check_known({0, 100}, 0, {}, {0.75 * ln_2 / 4, 75}, {0.75 * (2 * ln_2 + 1) / 8, 0.75});
  check_known({0, -100}, 1, {}, {0.25 * ln_2 / 4, 25}, {-0.25 * (2 * ln_2 + 1) / 8, -0.25});
  check_known({-inf, -100, 100, inf}, 0, {-1, 2, fo::reduction::none, 0.5F}, {0, 0, 75, inf}, {0, 0, 0.75, 0.75});
  check_known({-100, 100}, 1, {-1, 0, fo::reduction::none, 0.5F}, {75, 25}, {-0.75, 0.25});
}

TEST_CASE("easy and hard examples keep their relative accuracy, with any gamma") {
  for (const variant& each : float_variants()) {
    each.with({is_small_run() ? 50 : 1000, 4}, [](problem& made) {
      numbers logits(made["logits"].size());
      for (std::size_t i = 0; i < logits.size(); ++i) {
        logits[i] = 120 * std::pow(2 * static_cast<double>(i) / static_cast<double>(logits.size()) - 1, 3);
      }
      made["logits"].assign(logits);
      for (const float gamma : {0.0F, 0.01F, 0.5F, 1.0F, 2.0F, 7.5F}) {
        for (const float smoothing : {0.0F, 0.2F, 1.0F}) {
          INFO("gamma ", gamma, ", smoothing ", smoothing);
          static_cast<focal_problem&>(made).fixed = {0.25F, gamma, fo::reduction::none, smoothing};
          made.run_and_verify();
        }
      }
    });
  }
}

TEST_CASE("the gradient matches finite differences") {
  const variant_list variants = float_variants().add<focal_form<computes::gradient, f16, std::uint8_t, reduced, float>>(
      backward, "f16 to float", lanes_64{});
  for (const variant& each : variants) {
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      each.with({4, 5, usage::plain, {}, seed}, [](problem& made) {
        made.run_and_verify();
        static_cast<focal_problem&>(made).compare_with_finite_differences();
      });
    }
  }
}

TEST_CASE("narrow contiguous rows, whose packs span rows and may leave a few over") {
  std::uint64_t seed = 0;
  for (const variant& each : variants_under_test().all_unless_small_run()) {
    for (const index_t cols : {1, 2, 3, 5, 7, 8, 9, 12, 80, 91, 264}) {
      for (const index_t spare_rows : {0, 3}) {
        const index_t elements = is_small_run() ? 800 : 8500;
        each.check({elements / cols / 8 * 8 + 8 + spare_rows, cols, usage::mixed, arrangement::dense, ++seed});
      }
    }
  }
}

TEST_CASE("one positive or ignored row among background, wherever it lies in the packs") {
  for (const variant& each : detection_variants()) {
    for (const index_t cols : {3, 7, 9, 19}) {
      each.with({16, cols}, [&](problem& made) {
        for (int row = 0; row < (is_small_run() ? 3 : 9); ++row) {
          for (const index_t label : {index_t{0}, cols - 1, index_t{-100}}) {
            INFO("label ", label, " in row ", row);
            numbers labels(16, -1);
            labels[row] = static_cast<double>(label);
            made["labels"].assign(labels);
            made.run_and_verify();
          }
        }
      });
    }
  }
}

TEST_CASE("a bad label sets the fault word, and makes only its own row NaN") {
  for (const variant& each : labelled_variants()) {
    for (const arrangement layout : {arrangement::dense, arrangement::scattered}) {
      each.with({16, 11, usage::plain, layout}, [](problem& made) {
        fo::focal_loss_options& options = static_cast<focal_problem&>(made).fixed;
        operand& labels = made["labels"];
        options.background_index = 200;
        for (const index_t classes : {11, 9}) {
          options.num_classes = classes;
          // The last is the background if cut to 32 bits.
          numbers bad = bad_indices(labels.type, static_cast<double>(classes));
          if (labels.type == dtype::i64) bad.push_back(0x1p32 + 200);
          for (const double label : bad) {
            INFO("label ", label, " of ", classes);
            labels.assign({200, 200, label, 200, 200, 3});
            made.run_and_verify();
          }
        }
      });
    }
  }
}

TEST_CASE("a mean over ignored rows alone is NaN, and their gradient is zero") {
  for (const variant& each : detection_variants()) {
    each.with({9, 5}, [](problem& made) {
      static_cast<focal_problem&>(made).fixed.reduction = fo::reduction::mean;
      made["labels"].assign({-100});
      made.run_and_verify();
      made["loss"].expect_near({NAN}, 0);
      made["dlogits"].expect_near({0}, 0);
    });
  }
}

TEST_CASE("a mean over more rows than one block counts" * doctest::skip(is_small_run())) {
  for (const variant& each : detection_variants()) {
    each.with({70001, 1}, [](problem& made) {
      static_cast<focal_problem&>(made).fixed.reduction = fo::reduction::mean;
      made.run_and_verify();
    });
  }
}

TEST_CASE("options out of range are refused") {
  using options = fo::focal_loss_options;
  const auto check_refused = [](const variant& tested, void (*spoil)(options&), const std::vector<std::string>& words) {
    tested.with({4, 6}, [&](problem& made) {
      spoil(static_cast<focal_problem&>(made).fixed);
      environment env;
      check_invalid(made.run(env), tested.op, words);
      made.expect_nothing_written(env);
    });
  };
  const variant summed = detection_variants()[0];
  const variant dense = float_variants()[1];
  check_refused(summed, [](options& bad) { bad.alpha = 1.5F; }, {"alpha", "1.5"});
  check_refused(summed, [](options& bad) { bad.alpha = NAN; }, {"alpha"});
  check_refused(summed, [](options& bad) { bad.gamma = -1; }, {"gamma", "-1"});
  check_refused(summed, [](options& bad) { bad.label_smoothing = 2; }, {"label_smoothing", "2"});
  check_refused(summed, [](options& bad) { bad.num_classes = 7; }, {"num_classes", "7", "6"});
  check_refused(summed, [](options& bad) { bad.ignore_index = -1; }, {"ignore_index", "background_index", "-1"});
  check_refused(summed, [](options& bad) { bad.reduction = static_cast<fo::reduction>(3); }, {"reduction", "3"});
  check_refused(summed, [](options& bad) { bad.reduction = fo::reduction::none; }, {"loss", "matrix"});
  check_refused(dense, [](options& bad) { bad.reduction = fo::reduction::sum; }, {"loss", "vector"});
  check_refused(dense, [](options& bad) { bad.num_classes = 3; }, {"num_classes", "labels"});
}

TEST_CASE("a fixed normalizer of zero, a loss of two elements and too wide a row are refused") {
  const buffer<bf16> x({2, 8}, {1});
  const buffer<std::int64_t> labels({2, 1}, {0});
  const buffer<float> loss({1, 2});
  environment env;
  auto ctx = env.context<target_32>();
  env.lend_workspace(ctx, 4096);
  fo::focal_loss_options options;
  options.reduction = fo::reduction::sum;
  const auto call = [&](fo::matrix_view<bf16> logits, index_t losses) {
    return fo::focal_loss_with_grad(ctx, logits, fo::vector(labels.data<const std::int64_t>(), logits.rows),
                                    fo::vector(loss.pointer(), losses), logits, options);
  };
  check_invalid(call(x.matrix(), 2), with_grad, {"loss has 2"});
  check_invalid(call(fo::matrix(x.pointer(), 0, (index_t{1} << 30) + 1), 1), with_grad, {"1073741825", "limit"});
  options.normalizer = 0;
  check_invalid(call(x.matrix(), 1), with_grad, {"normalizer is 0"});
  x.expect_unchanged();
  loss.expect_unchanged();
}

TEST_CASE("fixed_width") {
  using form = focal_form<computes::loss, float, std::int32_t, reduced, float, fo::fixed_width<80>>;
  for (const variant& each : variant_list().add<form>("focal_loss", "float", lanes_32{})) {
    each.check({70, 80});
    const auto check_refused = [&](const problem_spec& spec, const char* word) {
      each.with(spec, [&](problem& made) {
        environment env;
        check_invalid(made.run(env), each.op, {"fixed_width", word});
        made.expect_nothing_written(env);
      });
    };
    check_refused({9, 88}, "88");
    check_refused({9, 80, usage::plain, {}, 0, "logits", oddity::shifted}, "aligned");
    check_refused({9, 80, usage::plain, {}, 0, "logits", oddity::wider_stride}, "contiguous");
  }
}

TEST_SUITE("huge") {
  TEST_CASE("more than 2^31 elements in odd rows, which take several launches") {
    if_memory_allows([] {
      constexpr index_t cols = 91;
      constexpr index_t rows = index_t{3} * 7866241;
      const repeating_buffer<bf16> x(rows * cols, {0});
      const repeating_buffer<std::int64_t> labels(rows, {-1, 90, -100});
      const buffer<float> loss({1, 1});
      fo::focal_loss_options options;
      options.reduction = fo::reduction::mean;
      options.grad_scale = 2.0 * cols * rows / 3;
      environment env;
      auto ctx = env.context<target_32>();
      const fo::vector_view<const std::int64_t> given = labels.vector();
      env.lend_workspace(ctx, fo::focal_loss_with_grad_workspace_bytes(ctx, x.matrix(cols), given, loss.vector(),
                                                                       x.matrix(cols), options));
      require_ok(fo::focal_loss_with_grad(ctx, x.matrix(cols), given, loss.vector(), x.matrix(cols), options));

      const focal_element negative = focal_reference(0, 0, options);
      const focal_element positive = focal_reference(0, 1, options);
      numbers slopes(3 * cols, 0);
      std::fill_n(slopes.begin(), 2 * cols, negative.slope.value);
      slopes[2 * cols - 1] = positive.slope.value;
      x.expect(slopes, negative.slope.error);
      const double mean = (negative.loss.value * (2 * cols - 1) + positive.loss.value) / (2 * cols);
      loss.expect_near({mean}, negative.loss.error + 128 * roundoff * mean);
      env.expect_faults(0);
    });
  }
}

}  // namespace fusedops_test
