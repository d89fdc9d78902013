// Cross entropy over a split vocabulary, against float64 over the whole one.
#pragma once

#include <fusedops/dist/vocab_parallel_cross_entropy.hpp>

#include "ops/loss/cross_entropy_reference.hpp"
#include "shares.hpp"
#include "support/user_arguments.hpp"

namespace fusedops_test {

/// This rank's columns of a drawn problem.
template <class T, class Label, class Arch>
class vocabulary_shard {
 public:
  vocabulary_shard(std::uint64_t seed, fo::extents whole, bool has_bad_labels = false)
      : random_(seed),
        own_random_(own_random(seed)),
        whole_(whole),
        own_(draw_share(random_, whole.cols, world(), seed % 2 == 0 ? 8 : 1)),
        has_bad_labels_(has_bad_labels),
        in_place_(seed % 3 == 1) {
    options.logsumexp = logsumexp.vector();
    // As a framework passes a tensor without elements.
    if (own_.count == 0) logits.view.data = dlogits.view.data = nullptr;
  }

  template <class Communicator>
  fo::status loss_alone(const Communicator& ranks) {
    auto ctx = env.context<Arch>();
    const auto call = [&](const auto&... arguments) {
      env.lend_workspace(ctx, fo::vocab_parallel_cross_entropy_workspace_bytes(ctx, ranks, arguments...));
      return fo::vocab_parallel_cross_entropy(ctx, ranks, arguments...);
    };
    return call(logits.matrix(), shard, labels.vector(), loss.vector(), options);
  }

  template <class Communicator, class Input>
  fo::status with_grad(const Communicator& ranks, const Input& input) {
    auto ctx = env.context<Arch>();
    const auto call = [&](const auto&... arguments) {
      env.lend_workspace(ctx, fo::vocab_parallel_cross_entropy_with_grad_workspace_bytes(ctx, ranks, arguments...));
      return fo::vocab_parallel_cross_entropy_with_grad(ctx, ranks, arguments...);
    };
    return call(input, shard, labels.vector(), loss.vector(), gradient().matrix(), options);
  }

  template <class Communicator>
  fo::status backward(const Communicator& ranks) {
    auto ctx = env.context<Arch>();
    const auto call = [&](const auto&... arguments) {
      env.lend_workspace(ctx, fo::vocab_parallel_cross_entropy_backward_workspace_bytes(ctx, ranks, arguments...));
      return fo::vocab_parallel_cross_entropy_backward(ctx, ranks, arguments...);
    };
    return call(dloss.vector(), logits.matrix(), shard, labels.vector(), logsumexp.vector(), gradient().matrix(),
                options);
  }

  void check_loss() const {
    loss.expect(reference_.losses());
    logsumexp.expect(reference_.logsumexps());
    check_same_on_all(loss);
    check_same_on_all(logsumexp);
    check_faults();
  }

  /// `saved` is empty for the fused call.
  void check_gradient(const numbers& upstream, const numbers& saved) const {
    gradient().expect(part_of(reference_.gradient(upstream, options.grad_scale.value, saved), whole_.cols, own_));
    check_faults();
  }

  /// All three calls, each with a fresh fault word and poisoned outputs.
  void check_all_calls() {
    require_ok(with_grad(world(), logits.matrix()));
    check_loss();
    check_gradient({1}, {});
    start_again();
    logsumexp.restore();
    require_ok(loss_alone(world()));
    check_loss();
    logits.expect_unchanged();
    start_again();
    require_ok(backward(world()));
    check_gradient(dloss.values(), logsumexp.read());
  }

 private:
  [[nodiscard]] const buffer<T>& gradient() const { return in_place_ ? logits : dlogits; }
  [[nodiscard]] index_t classes() const { return options.num_classes > 0 ? options.num_classes : whole_.cols; }
  [[nodiscard]] index_t losses() const { return options.reduction == fo::reduction::none ? whole_.rows : 1; }
  void check_faults() const { env.expect_faults(has_bad_labels_ ? fo::fault::label_out_of_range : 0); }

  void start_again() const {
    for (const tensor* each : {&logits, &dlogits}) each->restore();
    loss.restore();
    fill_bytes(env.context<Arch>().fault_word(), 0, 4);
  }

  fo::cross_entropy_options draw_options() {
    fo::cross_entropy_options drawn;
    drawn.reduction = has_bad_labels_ ? fo::reduction::none : static_cast<fo::reduction>(random_.below(3));
    drawn.label_smoothing = random_.one_in(2) ? 0.1F : 0;
    drawn.z_loss = random_.one_in(3) ? 0.01F : 0;
    drawn.soft_cap = random_.one_in(3) ? 5 : 0;
    drawn.grad_scale = 4;
    if (random_.one_in(3)) drawn.num_classes = whole_.cols - random_.below(whole_.cols);
    if (random_.one_in(3)) drawn.ignore_index = random_.below(drawn.num_classes > 0 ? drawn.num_classes : whole_.cols);
    return drawn;
  }

  /// Half of them lie at a boundary between ranks.
  numbers draw_labels() {
    const numbers firsts = concatenated({static_cast<double>(own_.first)}, MPI_COMM_WORLD);
    numbers drawn(whole_.rows);
    for (double& label : drawn) {
      const auto boundary = static_cast<index_t>(firsts[random_.below(world().size())]);
      const index_t near = std::clamp<index_t>(boundary - random_.below(2), 0, classes() - 1);
      const index_t valid = random_.one_in(2) ? near : random_.below(classes());
      label = static_cast<double>(random_.one_in(5) ? options.ignore_index : valid);
    }
    if (has_bad_labels_) {
      drawn[0] = -1;
      drawn[1] = static_cast<double>(classes());
      drawn[2] = -0x1p63;
    }
    return drawn;
  }

  /// What must not be used is NaN. Some rows mask their first classes, and with them all that some rank has.
  numbers draw_logits() {
    numbers drawn(whole_.rows * whole_.cols, NAN);
    for (index_t row = 0; row < whole_.rows; ++row) {
      const auto label = static_cast<index_t>(all_labels_[row]);
      if (label == options.ignore_index && random_.one_in(2)) continue;
      const double center = random_.between(-20, 20);
      const double spread = std::exp2(random_.between(-1, 4));
      const bool is_masked = options.label_smoothing == 0 && label < classes() && random_.one_in(3);
      for (index_t j = 0; j < classes(); ++j) {
        drawn[row * whole_.cols + j] = is_masked && j < label ? -HUGE_VAL : center + random_.between(-spread, spread);
      }
    }
    return rounded(dtype_of<T>, drawn);
  }

  buffer<T> columns(const numbers& values) {
    return buffer<T>({whole_.rows, own_.count}, values, draw_placement(own_random_, own_.count));
  }

  random_source random_;
  random_source own_random_;
  fo::extents whole_;
  share own_;
  bool has_bad_labels_;
  bool in_place_;

 public:
  fo::cross_entropy_options options = draw_options();

 private:
  numbers all_labels_ = draw_labels();
  numbers all_logits_ = draw_logits();
  cross_entropy_reference reference_{all_logits_, all_labels_, whole_.cols, options};

 public:
  environment env;
  fo::vocab_shard shard{own_.first, whole_.cols};
  buffer<T> logits = columns(part_of(all_logits_, whole_.cols, own_)), dlogits = columns({});
  buffer<Label> labels{{1, whole_.rows}, all_labels_};
  buffer<float> dloss{{1, losses()}, random_.many_between(losses(), -2, 2)};
  buffer<float> loss{{1, losses()}}, logsumexp{{1, whole_.rows}};
};

using bf16_vocabulary = vocabulary_shard<bf16, std::int64_t, target_32>;

TEST_CASE("vocab_parallel_cross_entropy gives the whole vocabulary's loss and gradient") {
  random_source random(3);
  for (std::uint64_t seed = 0; seed < (is_small_run() ? 10U : 36U); ++seed) {
    const index_t cols = seed % 2 == 0 ? 8 * (1 + random.below(60)) : 1 + random.below(seed % 4 == 1 ? 9 : 500);
    INFO(text("seed %lu, %ld classes", seed, cols));
    bf16_vocabulary(seed, {1 + random.below(12), cols}).check_all_calls();
  }
}

TEST_CASE("vocab_parallel_cross_entropy takes wide rows, many rows and none") {
  bf16_vocabulary(2, {2, is_small_run() ? 5000 : 32000}).check_all_calls();
  bf16_vocabulary(3, {300, 11}).check_all_calls();
  for (std::uint64_t seed = 0; seed < 4; ++seed) bf16_vocabulary(seed, {0, 16}).check_all_calls();
}

TEST_CASE("every rank reports a bad label, whose row is NaN") {
  for (std::uint64_t seed = 0; seed < 6; ++seed) bf16_vocabulary(seed, {6, 40}, true).check_all_calls();
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
/// Has an effect on the first read, as a residual that is added in place does.
struct counting_input : user_input<float> {
  fo::matrix_view<float> first_reads;

  template <class Site, class Pack>
  FUSEDOPS_DEVICE void after_load(const Site& at, const Pack& /*loaded*/) const {
    for (int i = 0; i < at.count; ++i) first_reads.data[at.row * first_reads.stride + at.col + i] += 1;
  }
};

TEST_CASE("the fused gradient takes a user's input, and tells it that the second read is one") {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    INFO("seed ", seed);
    vocabulary_shard<float, std::int32_t, target_64> problem(seed, {5, 200});
    const buffer<float> first_reads({5, problem.logits.cols}, {0});
    require_ok(problem.with_grad(world(), counting_input{{problem.logits.matrix()}, first_reads.matrix()}));
    problem.check_loss();
    problem.check_gradient({1}, {});
    first_reads.expect_near({1}, 0);
  }
}
#endif

TEST_CASE("vocab_parallel_cross_entropy refuses bad arguments before any collective") {
  bf16_vocabulary problem(0, {4, 64});
  const auto ranks = counting_communicator();
  const auto check_refused = [&](fo::status_code code, const std::string& mention) {
    const std::string op = "vocab_parallel_cross_entropy";
    check_error(problem.loss_alone(ranks), code, op, {mention});
    check_error(problem.with_grad(ranks, problem.logits.matrix()), code, op + "_with_grad", {mention});
    check_error(problem.backward(ranks), code, op + "_backward", {mention});
  };
  const fo::vocab_shard shard = problem.shard;
  for (const index_t first : {index_t{-1}, 65 - problem.logits.cols, INT64_MAX}) {
    problem.shard.first = first;
    check_refused(fo::status_code::invalid_argument, "shard.first");
  }
  problem.shard = shard;
  problem.options.num_classes = 65;
  check_refused(fo::status_code::invalid_argument, "num_classes is 65, shard.total has 64");
  problem.options.num_classes = 0;
  ++problem.dlogits.view.rows;
  check_invalid(problem.with_grad(ranks, problem.logits.matrix()), "vocab_parallel_cross_entropy_with_grad",
                {"dlogits"});
  --problem.dlogits.view.rows;
  problem.env.workspace_shortfall = 1;
  check_refused(fo::status_code::workspace_too_small, "workspace");
  CHECK(ranks.calls() == 0);
  for (const tensor* each : {&problem.loss, &problem.logsumexp}) each->expect_unchanged();
  problem.dlogits.expect_unchanged();
  problem.env.expect_unchanged();
}

TEST_CASE("vocab_parallel_cross_entropy makes one collective, none in backward, and returns its failure") {
  bf16_vocabulary problem(0, {4, 64});
  const auto counted = counting_communicator();
  require_ok(problem.with_grad(counted, problem.logits.matrix()));
  require_ok(problem.backward(counted));
  CHECK(counted.calls() == 1);
  check_failed_collectives("vocab_parallel_cross_entropy",
                           [&](const auto& ranks) { return problem.loss_alone(ranks); });
  check_failed_collectives("vocab_parallel_cross_entropy_with_grad",
                           [&](const auto& ranks) { return problem.with_grad(ranks, problem.logits.matrix()); });
}

}  // namespace fusedops_test
