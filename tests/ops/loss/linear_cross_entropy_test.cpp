// linear_cross_entropy and linear_cross_entropy_with_grad.
#include "linear_cross_entropy_problem.hpp"
#include "support/promises/arguments.hpp"
#include "support/promises/runs.hpp"

namespace fusedops_test {
namespace {

constexpr const char* loss_op = "linear_cross_entropy";
constexpr const char* both_op = "linear_cross_entropy_with_grad";

// Each wave size has one dtype, so that the forms share six products.
using all_in_bf16 = linear_loss_form<bf16, std::int64_t, bf16, bf16>;
using only_loss = linear_loss_form<bf16, std::int64_t, void, void>;
using bf16_problem = form_on_target<all_in_bf16, target_32>;

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
using f16_to_float = linear_loss_form<f16, std::int32_t, float, float>;
using only_dx = linear_loss_form<bf16, std::int64_t, bf16, void>;
using only_dweight = linear_loss_form<f16, std::int32_t, void, f16>;
#endif

linear_loss_setup in_chunks(index_t vocabulary, index_t chunk_rows, fo::reduction reduction = fo::reduction::mean) {
  linear_loss_setup setup{vocabulary};
  setup.options.chunk_rows = chunk_rows;
  setup.options.loss.reduction = reduction;
  return setup;
}

/// Calls `test(linear_loss_problem&)` with both gradients, in each dtype.
template <class Test>
void in_both_dtypes(const problem_spec& spec, const linear_loss_setup& setup, Test test) {
  const auto run = [&](linear_loss_problem&& made, const char* name) {
    INFO(spec.description(), text(", %ld classes, %s", setup.vocabulary, name));
    made.draw_inputs();
    test(made);
  };
  run(bf16_problem(spec, setup), "bf16");
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
  run(form_on_target<f16_to_float, target_64>(spec, setup), "f16");
#endif
}

void check_both_dtypes(const problem_spec& spec, const linear_loss_setup& setup) {
  in_both_dtypes(spec, setup, [](problem& made) { made.run_and_verify(); });
}

template <class DWeight>
std::size_t bytes_for(index_t rows, index_t width, index_t vocabulary, DWeight dweight, index_t chunk_rows = 0) {
  const auto x = fo::matrix<bf16>(nullptr, rows, width);
  return fo::linear_cross_entropy_with_grad_workspace_bytes(
      fo::basic_context<target_32>(), x, fo::matrix<bf16>(nullptr, vocabulary, width),
      fo::vector<std::int64_t>(nullptr, rows), fo::vector<float>(nullptr, 1), x, dweight, {{}, chunk_rows});
}

}  // namespace

variant_list variants_under_test() {
  return variant_list()
      .add<all_in_bf16>(both_op, "bf16", targets<target_32>{})
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
      .add<f16_to_float>(both_op, "f16 to float", targets<target_64>{})
      .add<only_dx>(both_op, "only dx", targets<target_32>{})
      .add<only_dweight>(both_op, "only dweight", targets<target_64>{})
#endif
      .add<only_loss>(loss_op, "bf16", targets<target_32>{});
}

TEST_CASE("random shapes, strides, chunks and options") {
  random_source random(11);
  for (const variant& each : variants_under_test()) {
    for (int i = 0; i < (is_small_run() ? 3 : (on_gpu ? 100 : 12)); ++i) {
      const index_t width = 8 * (1 + random.below(on_gpu ? 40 : 6)) - (random.one_in(3) ? random.below(8) : 0);
      each.check({1 + random.below(on_gpu ? 200 : 40), width, usage::mixed, static_cast<arrangement>(i % 3),
                  static_cast<std::uint64_t>(random.below(1000000))});
    }
  }
}

TEST_CASE("both gradients match finite differences of the loss") {
  for (const fo::reduction reduction : {fo::reduction::none, fo::reduction::sum, fo::reduction::mean}) {
    linear_loss_setup setup = in_chunks(11, 3, reduction);
    if (reduction != fo::reduction::sum) {
      setup.options.loss.label_smoothing = 0.1F;
      setup.options.loss.z_loss = 0.01F;
      setup.options.loss.soft_cap = 2;
      setup.options.loss.num_classes = 9;
    }
    in_both_dtypes({7, 5}, setup, [](linear_loss_problem& made) {
      made.draw_factors(4);
      made.run_and_verify();
      made.compare_with_finite_differences();
    });
  }
}

TEST_CASE("many chunks and a ragged last one, in far less memory than the logits take") {
  constexpr index_t rows = 331;
  constexpr index_t vocabulary = 251;
  linear_loss_setup setup = in_chunks(vocabulary, 16);
  setup.options.accumulate = true;
  in_both_dtypes({rows, 8}, setup, [](linear_loss_problem& made) {
    environment env;
    made.run_and_verify(env);
    CHECK(env.asked_bytes() < rows * vocabulary * 2 / 3);
  });
}

TEST_CASE("the default chunks, and many classes" * doctest::skip(!on_gpu || is_small_run())) {
  check_both_dtypes({8500, 64}, {77});
  check_both_dtypes({21, 32}, in_chunks(50257, 8));
  check_both_dtypes({5, 16}, in_chunks(128256, 3));
  check_both_dtypes({700, 264}, in_chunks(1001, 256));
}

TEST_CASE("the workspace holds one chunk of logits, and floats for a dweight of 16 bits") {
  const auto floats = fo::matrix<float>(nullptr, 128256, 4096);
  constexpr std::size_t row_bytes = std::size_t{2} * 128256;
  CHECK(bytes_for(8192, 4096, 128256, floats) / row_bytes == 2048);
  CHECK(bytes_for(8192, 4096, 128256, floats) == bytes_for(8192, 4096, 128256, fo::none));
  CHECK(bytes_for(2100, 4096, 128256, floats) / row_bytes == 1280);
  CHECK(bytes_for(100, 4096, 128256, floats) / row_bytes == 100);
  CHECK(bytes_for(8192, 4096, 128256, floats, 300) / row_bytes == 300);
  CHECK(bytes_for(8192, 4096, 128256, floats, INT64_MAX) / row_bytes == 8192);
  CHECK(bytes_for(8192, 4096, 128256, fo::matrix<bf16>(nullptr, 128256, 4096)) -
            bytes_for(8192, 4096, 128256, floats) ==
        std::size_t{4} * 128256 * 4096);
}

TEST_CASE("the chunks' height changes neither the loss nor dx") {
  in_both_dtypes({23, 24}, in_chunks(45, 0), [](linear_loss_problem& made) {
    made.run_and_verify();
    const numbers loss = made.loss.read();
    const numbers dx = made.dx.read();
    made.restore();
    made.fixed.chunk_rows = 5;
    made.run_and_verify();
    made.loss.expect(exactly(loss));
    made.dx.expect(exactly(dx));
  });
}

TEST_CASE("f16 gradients neither underflow nor overflow on their way, whatever scales them") {
  in_both_dtypes({9, 16}, in_chunks(200, 4), [](linear_loss_problem& made) {
    for (const double scale : {0x1p-30, 0x1p30}) {
      made.grad_scale.assign({scale});
      made.run_and_verify();
    }
  });
  linear_loss_setup setup = in_chunks(3, 1);
  setup.options.loss.z_loss = 0.01F;
  in_both_dtypes({2, 1}, setup, [](linear_loss_problem& made) {
    made.x.assign({255});
    made.weight.assign({256, 1, -1});
    made.run_and_verify();
  });
}

TEST_CASE("no rows, no columns, or only ignored rows") {
  for (const bool accumulate : {false, true}) {
    for (const fo::reduction reduction : {fo::reduction::none, fo::reduction::sum, fo::reduction::mean}) {
      linear_loss_setup setup = in_chunks(13, 2, reduction);
      setup.options.accumulate = accumulate;
      check_both_dtypes({0, 16}, setup);
      check_both_dtypes({3, 0}, setup);
      in_both_dtypes({3, 16}, setup, [](linear_loss_problem& made) {
        made.labels.assign({-100});
        made.run_and_verify();
      });
    }
  }
  check_both_dtypes({0, 16}, {0});
}

TEST_CASE("a bad label in any chunk sets the fault word, and leaves the other rows of dx alone") {
  linear_loss_setup setup = in_chunks(20, 2, fo::reduction::none);
  setup.options.loss.num_classes = 17;
  for (const numbers& labels : {numbers{-1, 0, 1}, numbers{0, 17, 1}, numbers{0, 1, 20}, numbers{0, 1, 2e9}}) {
    in_both_dtypes({3, 8}, setup, [&](linear_loss_problem& made) {
      made.labels.assign(labels);
      made.run_and_verify();
    });
  }
}

TEST_CASE("bad options, and arguments that do not fit each other, are refused") {
  const auto check_refused = [](const std::vector<std::string>& mentions, void (*spoil)(linear_loss_problem&)) {
    bf16_problem made({6, 8}, in_chunks(13, 4));
    made.draw_inputs();
    spoil(made);
    environment env;
    check_invalid(made.run(env), both_op, mentions);
    made.expect_nothing_written(env);
  };
  using made = linear_loss_problem&;
  check_refused({"chunk_rows", "-1"}, [](made p) { p.fixed.chunk_rows = -1; });
  check_refused({"num_classes", "14", "weight", "13"}, [](made p) { p.fixed.loss.num_classes = 14; });
  check_refused({"label_smoothing"}, [](made p) { p.fixed.loss.label_smoothing = 2; });
  check_refused({"z_loss"}, [](made p) { p.fixed.loss.z_loss = NAN; });
  check_refused({"soft_cap"}, [](made p) { p.fixed.loss.soft_cap = -1; });
  check_refused({"loss", "none"}, [](made p) { p.fixed.loss.reduction = fo::reduction::none; });
  check_refused({"dweight", "12", "13"}, [](made p) { p.dweight.view.rows = 12; });
  check_refused({"weight", "no rows"}, [](made p) { p.weight.view.rows = 0; });
  check_refused({"dx", "overlaps"}, [](made p) { p.dx.view = p.x.view; });
  check_refused({"dweight", "overlaps"}, [](made p) { p.dweight.view = p.weight.view; });
}

TEST_CASE("more classes than a product takes are refused") {
  const buffer<bf16> row({1, 8}, {1});
  const buffer<std::int64_t> label({1, 1}, {0});
  const buffer<float> loss({1, 1});
  const auto weight = fo::matrix(row.pointer(), index_t{1} << 31, 8, 0);
  check_invalid(
      fo::linear_cross_entropy(fo::basic_context<target_32>(), row.matrix(), weight, label.vector(), loss.vector()),
      loss_op, {"weight", "2147483648"});
  loss.expect_unchanged();
}

TEST_CASE("a short workspace is refused, and every run gives the same bits") {
  for (const variant& each : variants_under_test().representatives()) {
    const problem_spec spec{19, 24, usage::plain, {}, 2};
    each.with(spec, check_short_workspace);
    each.with(spec, check_same_bits);
#if !defined(FUSEDOPS_HOST)
    each.with(spec, check_graph_replays);
    each.with(spec, check_stream_order);
#endif
  }
}

}  // namespace fusedops_test
