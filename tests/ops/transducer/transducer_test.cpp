// The transducer's joint and loss, forward and backward.
#include "joint_problem.hpp"
#include "loss_problem.hpp"
#include "support/bad_indices.hpp"
#include "support/finite_differences.hpp"
#include "support/promises/arguments.hpp"
#include "support/promises/execution.hpp"

#if defined(FUSEDOPS_HOST)
#include <unistd.h>
#endif

namespace fusedops_test {
namespace {

using variants = std::vector<transducer_variant>;
using std::int32_t;
using std::int64_t;
using std::uint8_t;

constexpr const char* loss_op = "transducer_loss";
constexpr const char* both_op = "transducer_loss_with_grad";
constexpr const char* gradient_op = "transducer_loss_backward";
constexpr const char* joint_op = "transducer_joint";
constexpr const char* joint_gradient_op = "transducer_joint_backward";

template <class Form, class Arch>
transducer_variant variant_of(const char* op, const char* name) {
  return transducer_variant::of<Form, Arch>(op, name);
}

const auto both_32 = variant_of<loss_form<computes::both, float, int32_t>, target_32>(both_op, "float");
const auto both_64 = variant_of<loss_form<computes::both, bf16, int64_t>, target_64>(both_op, "bf16");
const auto gradient_32 = variant_of<loss_form<computes::gradient, float, int32_t>, target_32>(gradient_op, "float");
const auto joint_gradient_32 = variant_of<joint_form<true, float>, target_32>(joint_gradient_op, "float");

const variants losses{
    both_32,
    both_64,
    gradient_32,
    variant_of<loss_form<computes::loss, bf16, int64_t>, target_64>(loss_op, "bf16"),
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
    variant_of<loss_form<computes::both, f16, uint8_t, float>, target_32>(both_op, "f16 to float"),
#endif
};

const variants joints{
    variant_of<joint_form<false, bf16>, target_32>(joint_op, "bf16"),
    joint_gradient_32,
    variant_of<joint_form<true, bf16>, target_64>(joint_gradient_op, "bf16"),
#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
    variant_of<joint_form<false, float, f16>, target_64>(joint_op, "float to f16"),
    variant_of<joint_form<true, f16, f16, float>, target_32>(joint_gradient_op, "f16 to float"),
#endif
};

variants all_variants() {
  variants all = losses;
  all.insert(all.end(), joints.begin(), joints.end());
  return all;
}

variants all_unless_small_run() {
  return is_small_run() ? variants{both_32, joints[0], joint_gradient_32} : all_variants();
}

problem_spec spec_for(const lattice_shape& shape, index_t cols, std::uint64_t seed = 0, usage use = usage::plain) {
  return {shape.padded_rows(), cols, use, static_cast<arrangement>(seed % 3), seed};
}

/// A call of the loss that is spelled out: one sample, unless a test says otherwise.
struct small_call {
  buffer<int32_t> frame_lengths;
  buffer<int32_t> label_lengths;
  buffer<int32_t> labels;
  buffer<float> logits;
  buffer<float> dlogits;
  buffer<float> loss{{1, 1}};
  fo::transducer_layout layout;
  fo::transducer_loss_options options;
  environment env;
  fo::basic_context<target_32> ctx = env.context<target_32>();

  small_call(index_t frames, index_t label_count, index_t classes, const numbers& values, const numbers& targets = {0})
      : frame_lengths({1, 1}, {static_cast<double>(frames)}),
        label_lengths({1, 1}, {static_cast<double>(label_count)}),
        labels({1, label_count}, targets),
        logits({frames * (label_count + 1), classes}, values),
        dlogits({logits.rows, classes}),
        layout{frame_lengths.vector(), label_lengths.vector(), frames, label_count} {
    env.lend_workspace(ctx, 1 << 16);
  }

  [[nodiscard]] fo::status run() const {
    return fo::transducer_loss_with_grad(ctx, logits.matrix(), labels.matrix(), layout, loss.vector(), dlogits.matrix(),
                                         options);
  }

  void check_refused(const std::vector<std::string>& mentions) const {
    check_invalid(run(), both_op, mentions);
    loss.expect_unchanged();
    dlogits.expect_unchanged();
    env.expect_unchanged();
  }
};

}  // namespace

variant_list variants_under_test() {
  variant_list list;
  for (const transducer_variant& each : is_small_run() ? variants{both_32, joint_gradient_32} : all_variants()) {
    list.push_back(each);
  }
  return list;
}

TEST_CASE("random samples, widths, placements and options match the reference") {
  random_source random(1);
  for (const transducer_variant& each : all_variants()) {
    for (int trial = 0; trial < (is_small_run() ? 2 : 30); ++trial) {
      const lattice_shape shape{1 + random.below(4), 1 + random.below(19), random.below(7), trial % 2 == 1};
      const index_t cols = trial % 4 < 2 ? 8 + 8 * random.below(20) : 1 + random.below(150);
      problem_spec spec = spec_for(shape, cols, random.below(1000), usage::mixed);
      if (shape.packed) spec.rows = random.below(spec.rows * 3 / 2) + 1;
      each.check_samples(spec, shape);
    }
  }
}

TEST_CASE("lattices of every outline match the reference, across the edges of waves and blocks") {
  const std::vector<std::pair<index_t, index_t>> few{{9, 32}, {2, 510}};
  const std::vector<std::pair<index_t, index_t>> many{{1, 0},   {1, 70},  {70, 0},  {2, 30},  {8, 31},
                                                      {9, 32},  {7, 61},  {17, 62}, {3, 63},  {60, 64},
                                                      {4, 126}, {3, 495}, {2, 496}, {9, 504}, {3, 1100}};
  std::uint64_t seed = 0;
  for (const auto& [frames, labels] : is_small_run() ? few : many) {
    for (const transducer_variant& each : {both_32, both_64}) {
      const lattice_shape shape{labels > 60 ? 1 : 2, frames, labels, ++seed % 4 < 2};
      each.check_samples(spec_for(shape, 5, seed, usage::mixed), shape);
    }
  }
}

TEST_CASE("the joint's chunks of frames, and batches of more than a wave, match the reference") {
  for (const bool packed : {false, true}) {
    const lattice_shape chunks{3, 130, 2, packed, {130, 64, 65}, {1, 2, 0}};
    for (const transducer_variant& each : joints) each.check_samples(spec_for(chunks, packed ? 72 : 11), chunks);
    for (const index_t batch : {64, 67}) {
      const lattice_shape many{batch, 2, 1, packed};
      if (is_small_run() && (batch == 64 || !packed)) continue;
      for (const transducer_variant& each : {both_32, both_64, joints[0]}) each.check_samples(spec_for(many, 8), many);
    }
  }
}

TEST_CASE("empty samples, batches and matrices have their defined results") {
  const lattice_shape shapes[] = {{4, 3, 2, true, {0, 3, 0, 2}, {0, 2, 1, 0}},
                                  {4, 3, 2, false, {0, 3, 0, 2}, {0, 2, 1, 0}},
                                  {0, 3, 2},
                                  {0, 3, 2, true},
                                  {2, 0, 2},
                                  {2, 0, 0, true}};
  for (const transducer_variant& each : all_unless_small_run()) {
    std::uint64_t seed = 0;
    for (const lattice_shape& shape : shapes) {
      problem_spec spec = spec_for(shape, 16, ++seed, usage::mixed);
      if (shape.packed) spec.rows = 21;
      each.check_samples(spec, shape);
    }
  }
  const lattice_shape shape{2, 3, 2};
  for (const transducer_variant& each : joints) each.check_samples(spec_for(shape, 0), shape);
}

TEST_CASE("a bad length, or a sample beyond the packed rows, is reported and spoils only that sample") {
  const numbers bad_lengths = is_small_run() ? numbers{10} : bad_indices(dtype::i64, 10);
  for (const transducer_variant& each : all_unless_small_run()) {
    std::uint64_t seed = 0;
    for (const double bad : bad_lengths) {
      for (const bool packed : {false, true}) {
        const lattice_shape shape{4, 9, 9, packed, {3, bad, 2, 4}, {1, 2, bad, 3}};
        each.check_samples(spec_for(shape, 8, ++seed), shape);
      }
    }
    const lattice_shape too_long{4, 9, 3, true, {3, 9, 0, 4}, {1, 2, 0, 3}};
    for (const index_t rows : {0, 6, 20}) each.check_samples({rows, 8, usage::plain, {}, ++seed}, too_long);
  }
}

TEST_CASE("a bad label is reported and spoils only its sample") {
  const lattice_shape shape{3, 3, 2, false, {3, 2, 3}, {2, 2, 1}};
  for (const transducer_variant& each : is_small_run() ? variants{both_32} : losses) {
    each.with_samples<loss_problem>(spec_for(shape, 12), shape, [](loss_problem& made) {
      for (const double bad : bad_indices(made["labels"].type, 12)) {
        made.settings.fused_log_softmax = !made.settings.fused_log_softmax;
        made["labels"].assign({1, 2, 3, bad, 4, bad});
        made.after_changes();
        made.restore();
        made.run_and_verify();
      }
    });
  }
}

TEST_CASE("each matrix in turn may have another stride, of 2^30 too") {
  const lattice_shape shape{1, 2, 1};
  for (const transducer_variant& each : all_unless_small_run()) {
    const problem_pointer model = each.make({4, 24});
    for (const operand* odd : model->operands()) {
      if (!odd->has_stride()) continue;
      for (const oddity kind : {oddity::wider_stride, oddity::odd_stride, oddity::zero_stride, oddity::huge_stride}) {
        if (kind == oddity::zero_stride ? odd->is_written : kind != oddity::odd_stride && is_small_run()) continue;
        if_memory_allows([&] { each.check_samples({4, 24, usage::plain, {}, 0, odd->name, kind}, shape); });
      }
    }
  }
}

TEST_CASE("uniform logits have the loss that counting the paths gives") {
  // 4 frames and 2 labels: 10 paths of 6 steps.
  const small_call call(4, 2, 3, {7});
  require_ok(call.run());
  call.loss.expect_near({6 * std::log(3.0) - std::log(10.0)}, 16 * approximation);
}

TEST_CASE("logits of -inf close paths, and a sample without a path has an infinite loss") {
  const double never = -HUGE_VAL;
  // Of the two paths, the one that starts with the blank, which is the last class, is closed.
  const small_call one_path(2, 1, 2, {0, never, never, 0, 0, 0, 0, 0});
  require_ok(one_path.run());
  one_path.loss.expect_near({std::log(2.0)}, 4 * approximation);
  one_path.dlogits.expect_near({0, 0, 0, 0, 0, 0, 0.5, -0.5}, 4 * approximation);

  const small_call no_path(2, 1, 2, {never, 0});
  require_ok(no_path.run());
  no_path.loss.expect_near({HUGE_VAL}, 0);
  no_path.dlogits.expect_near({NAN}, 0);

  numbers leading(4097, never);
  leading.back() = 0;
  const small_call certain(2, 0, 4097, leading);
  require_ok(certain.run());
  certain.loss.expect_near({0}, approximation);
  certain.dlogits.expect_near({0}, approximation);

  for (const numbers& undefined : {numbers{never}, numbers{0, HUGE_VAL}}) {
    const small_call call(2, 1, 2, undefined);
    require_ok(call.run());
    call.loss.expect_near({NAN}, 0);
  }
}

TEST_CASE("a finite mask of any size closes a path as -inf does, and stays finite where every path crosses it") {
  for (const double masked : {-1e4, -1e9, -1e30, double{-FLT_MAX}}) {
    INFO(masked);
    const small_call one_path(2, 1, 2, {0, masked, masked, 0, 0, 0, 0, 0});
    require_ok(one_path.run());
    one_path.loss.expect_near({std::log(2.0)}, 4 * approximation);
    one_path.dlogits.expect_near({0, 0, 0, 0, 0, 0, 0.5, -0.5}, 4 * approximation);
    if (masked < -1e30) continue;
    const small_call crossed(1, 1, 2, {masked, 0});
    require_ok(crossed.run());
    crossed.loss.expect_near({-masked}, -masked * approximation);
  }
}

TEST_CASE("a loss in the thousands leaves the gradient far more exact than the loss's last place") {
  if (is_small_run()) return;
  const lattice_shape shape{1, 300, 40};
  both_32.with_samples<loss_problem>(spec_for(shape, 4), shape, [](loss_problem& made) {
    made.settings.fused_log_softmax = false;
    made["logits"].assign(random_source(2).many_between(made["logits"].size(), -16, -8));
    made["grad_scale"].assign({1});
    made.run_and_verify();
    const double loss = made["loss"].read()[0];
    const numbers gradient = made.gradient().read();
    const expectation exact = made.expected_gradient();
    double worst = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) worst = std::fmax(worst, std::fabs(gradient[i] - exact[i].value));
    CHECK(loss > 2048);
    CHECK(worst < loss * roundoff / 8);
  });
}

TEST_CASE("gradients match finite differences") {
  for (const bool packed : {false, true}) {
    const lattice_shape shape{2, 3, 2, packed, {3, 2}, {1, 2}};
    for (const transducer_variant& each : {both_32, gradient_32}) {
      each.with_samples<loss_problem>(spec_for(shape, 5), shape, [&](loss_problem& made) {
        made.settings.fused_log_softmax = packed;
        made.draw_inputs();
        made.run_and_verify();
        numbers logits = made["logits"].values();
        check_gradient(made.gradient(), logits, [&] { return made.objective(logits); });
      });
    }
    joint_gradient_32.with_samples<joint_problem>(spec_for(shape, 5), shape, [](joint_problem& made) {
      made.run_and_verify();
      numbers f = made["f"].values();
      numbers g = made["g"].values();
      numbers dy = made["dy"].values();
      std::replace_if(dy.begin(), dy.end(), [](double value) { return std::isnan(value); }, 0);
      const auto objective = [&] { return weighted_sum(made.forward(f, g), dy); };
      check_gradient(made["df"], f, objective);
      check_gradient(made["dg"], g, objective);
    });
  }
}

TEST_CASE("backward from what forward saved gives the bits of the fused call") {
  small_call call(5, 3, 37, random_source(3).many_between(index_t{20} * 37, -5, 5), {4, 0, 17});
  call.options.grad_scale = -2;
  require_ok(call.run());
  const numbers fused = call.dlogits.read();
  call.dlogits.restore();
  const buffer<float> saved({1, 4 * call.logits.rows});
  const buffer<float> dloss({1, 1}, {-2});
  call.options = {};
  call.options.saved = saved.vector();
  require_ok(fo::transducer_loss(call.ctx, call.logits.matrix(), call.labels.matrix(), call.layout, call.loss.vector(),
                                 call.options));
  require_ok(fo::transducer_loss_backward(call.ctx, dloss.vector(), call.logits.matrix(), call.labels.matrix(),
                                          call.layout, saved.vector(), call.dlogits.matrix(), call.options));
  CHECK((call.dlogits.read() == fused));
}

TEST_CASE("a sample's bits depend neither on the rest of the batch nor on the padding") {
  const index_t cols = 24;
  const lattice_shape alone{1, 9, 33, true, {9}, {33}};
  const lattice_shape among{3, 11, 70, true, {9, 11, 4}, {33, 70, 2}};
  numbers logits;
  numbers labels;
  numbers gradient;
  for (const lattice_shape& shape : {among, alone}) {
    both_32.with_samples<loss_problem>(spec_for(shape, cols), shape, [&](loss_problem& made) {
      if (logits.empty()) logits = made["logits"].values();
      if (labels.empty()) labels = made["labels"].values();
      made["logits"].assign(logits);
      made["labels"].assign(labels);
      made["grad_scale"].assign({1});
      made.run_and_verify();
      numbers own = made.gradient().read();
      own.resize(alone.padded_rows() * cols);
      if (!gradient.empty()) CHECK((own == gradient));
      gradient = own;
    });
  }
}

TEST_CASE("bad layouts and options are refused") {
  const auto refuses = [](const std::vector<std::string>& mentions, void (*spoil)(small_call&)) {
    small_call call(3, 2, 5, {0});
    spoil(call);
    call.check_refused(mentions);
  };
  refuses({"blank is 5", "5 columns"}, [](small_call& call) { call.options.blank = 5; });
  refuses({"blank is -6"}, [](small_call& call) { call.options.blank = -6; });
  refuses({"clamp"}, [](small_call& call) { call.options.clamp = NAN; });
  refuses({"reduction is 3"}, [](small_call& call) { call.options.reduction = static_cast<fo::reduction>(3); });
  refuses({"loss has 0"}, [](small_call& call) { call.loss.view.cols = 0; });
  refuses({"saved has 1", "9 rows"}, [](small_call& call) { call.options.saved = call.loss.vector(); });
  refuses({"logits has 9 rows", "1 x 4 x 3 = 12"}, [](small_call& call) { call.layout.max_frames = 4; });
  refuses({"max_frames -1"}, [](small_call& call) { call.layout.max_frames = -1; });
  refuses({"max_labels", "2^30"}, [](small_call& call) { call.layout.max_labels = INT64_MAX; });
  refuses({"below 2^31"}, [](small_call& call) { call.layout.max_frames = index_t{1} << 30; });
  refuses({"label_lengths has 0"}, [](small_call& call) { call.layout.label_lengths = {}; });
  refuses({"labels is 1 x 1", "1 x 2"}, [](small_call& call) { call.labels.view.cols = 1; });

  const small_call narrow(3, 2, 5, {0});
  check_invalid(fo::transducer_loss<fo::fixed_width<8>>(narrow.ctx, narrow.logits.matrix(), narrow.labels.matrix(),
                                                        narrow.layout, narrow.loss.vector()),
                loss_op, {"5 columns", "fixed_width<8>"});
  narrow.env.expect_unchanged();

  const small_call call(1, 0, 8, {0});
  const auto joint = [&](fo::matrix_view<float> f, const fo::transducer_joint_options& options) {
    return fo::transducer_joint_backward(call.ctx, call.logits.matrix(), f, f, call.layout, call.dlogits.matrix(),
                                         call.logits.matrix(), options);
  };
  check_invalid(joint({}, {}), joint_gradient_op, {"dg", "overlaps dy"});
  check_invalid(joint({}, {true}), joint_gradient_op, {"f has 0 rows", "1 x 1"});
  const buffer<bf16> side({1, 8}, {0});
  const buffer<bf16> y({1, 8});
  check_invalid(fo::transducer_joint(call.ctx, side.matrix(), side.matrix(), call.layout, y.matrix(), {false, {1.5F}}),
                joint_op, {"probability is 1.5"});
  y.expect_unchanged();
  call.env.expect_unchanged();
}

#if defined(FUSEDOPS_HOST)
TEST_CASE("padding is not read: here it lies in pages that fault") {
  const auto page = static_cast<index_t>(sysconf(_SC_PAGESIZE));
  const index_t stride = page / 4;
  auto* memory = static_cast<float*>(mmap(nullptr, 6 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(memory != MAP_FAILED);
  for (const index_t row : {0, 2}) REQUIRE(mprotect(memory + row * stride, page, PROT_READ) == 0);
  for (const index_t cols : {64, 67}) {
    const small_call call(3, 1, cols, {0});
    const buffer<int32_t> lengths({1, 2}, {2, 0});
    const fo::transducer_layout layout{fo::vector(lengths.pointer(), 1), fo::vector(lengths.pointer() + 1, 1), 3, 1};
    const auto zeros = fo::matrix(memory, 6, cols, stride);
    require_ok(fo::transducer_loss_with_grad(call.ctx, zeros, call.labels.matrix(), layout, call.loss.vector(),
                                             call.dlogits.matrix()));
    call.loss.expect_near({2 * std::log(cols)}, 16 * approximation);
    const buffer<float> df({3, cols});
    const buffer<float> dg({2, cols});
    require_ok(
        fo::transducer_joint_backward(call.ctx, zeros, df.matrix(), dg.matrix(), layout, df.matrix(), dg.matrix()));
    df.expect_near({0}, 0);
  }
  munmap(memory, 6 * page);
}
#endif

TEST_SUITE("huge") {
  TEST_CASE("more samples than a grid's second axis can count") {
    const lattice_shape many{65537, 2, 1, true};
    for (const transducer_variant& each : {both_32, joints[0]}) each.check_samples(spec_for(many, 8), many);
  }

  TEST_CASE("the joint, the loss and their gradients reach beyond 2^31 elements") {
    if_memory_allows([] {
      // One label and one frame, so a sample has one path of two steps.
      constexpr index_t cols = 65536;
      constexpr index_t batch = 16385;
      const repeating_buffer<int32_t> ones(batch, {1});
      const fo::transducer_layout layout{ones.vector(), ones.vector(), 1, 1, true};
      const repeating_buffer<bf16> nodes(2 * batch * cols);
      environment env;
      auto ctx = env.context<target_32>();
      const device_memory workspace(1 << 28);
      ctx.set_workspace(workspace.data(), workspace.bytes());
      const buffer<bf16> side({1, cols}, {1.5});
      const auto f = fo::matrix(side.pointer(), batch, cols, 0);
      const auto g = fo::matrix(side.pointer(), 2 * batch, cols, 0);
      require_ok(fo::transducer_joint(ctx, f, g, layout, nodes.matrix(cols)));
      nodes.expect({3}, 0);

      auto ctx_64 = env.context<target_64>();
      ctx_64.set_workspace(workspace.data(), workspace.bytes());
      {
        // As one sample of many frames, which keeps the partial rows few.
        const buffer<int32_t> frames({1, 1}, {batch});
        const fo::transducer_layout long_sample{frames.vector(), fo::vector(ones.data(), 1), batch, 1};
        const repeating_buffer<bf16> df(batch * cols);
        const buffer<bf16> dg({2, cols});
        require_ok(
            fo::transducer_joint_backward(ctx_64, nodes.matrix(cols), f, g, long_sample, df.matrix(cols), dg.matrix()));
        df.expect({6}, 0);
        dg.expect_near({3 * batch}, 0);
      }

      const repeating_buffer<int64_t> labels(batch, {0});
      const buffer<float> loss({1, 1});
      fo::transducer_loss_options options;
      options.grad_scale = batch;
      require_ok(fo::transducer_loss_with_grad(ctx_64, nodes.matrix(cols), labels.matrix(1), layout, loss.vector(),
                                               nodes.matrix(cols), options));
      loss.expect_near({2 * std::log(cols)}, 2 * std::log(cols) * 32 * roundoff);
      numbers gradient(2 * cols, 1.0 / cols);
      gradient.front() = gradient.back() = 1.0 / cols - 1;
      nodes.expect(gradient, 4 * approximation / cols);
      env.expect_faults(0);
    });
  }
}

}  // namespace fusedops_test
