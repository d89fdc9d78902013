// Synchronized and group batch norm, against float64 over the samples of all ranks.
#pragma once

#include <fusedops/dist/sync_batch_norm.hpp>

#include "ops/batch_norm/reference.hpp"
#include "shares.hpp"

namespace fusedops_test {

/// This rank's samples of a layer. Planes also take a residual.
template <class T, bool InPlanes, class Arch>
class batch_norm_shard {
 public:
  fo::batch_norm_options options;
  environment env;

  batch_norm_shard(std::uint64_t seed, const channel_shape& whole, const fo::mpi_communicator& ranks)
      : random_(seed), own_random_(own_random(seed)), whole_(whole), own_(draw_share(random_, whole.batch, ranks)) {
    options.training = seed % 6 != 5;
    options.relu = InPlanes || seed % 2 == 0;
    options.running_mean = running_mean.vector();
    options.running_var = running_var.vector();
    options.mean = mean.vector();
    options.rstd = rstd.vector();
  }

  template <class Communicator>
  fo::status forward(const Communicator& ranks) {
    auto ctx = env.context<Arch>();
    const auto call = [&](const auto& out) {
      const auto w = weight.vector();
      env.lend_workspace(ctx, fo::sync_batch_norm_workspace_bytes(ctx, ranks, view(x), w, bias.vector(), out, options));
      return fo::sync_batch_norm(ctx, ranks, view(x), w, bias.vector(), out, options);
    };
    if constexpr (InPlanes) {
      return call(fo::plus_residual(view(y), view(residual)));
    } else {
      return call(view(y));
    }
  }

  template <class Communicator>
  fo::status backward(const Communicator& ranks) {
    auto ctx = env.context<Arch>();
    const auto call = [&](const auto&... arguments) {
      env.lend_workspace(ctx, fo::sync_batch_norm_backward_workspace_bytes(ctx, ranks, arguments...));
      return fo::sync_batch_norm_backward(ctx, ranks, arguments...);
    };
    const auto call_with = [&](const auto& gradient) {
      return call(gradient, view(x), weight.vector(), bias.vector(), mean.vector(), rstd.vector(), view(dx),
                  dweight.vector(), dbias.vector(), fo::batch_norm_backward_options{options.training, options.relu});
    };
    if constexpr (InPlanes) {
      return call_with(fo::through_relu(view(dy), view(y), view(dresidual)));
    } else {
      return call_with(view(dy));
    }
  }

  void check_forward(MPI_Comm ranks) const {
    const auto statistics = statistics_reference(whole_, all_x_);
    std::vector<channel_terms> terms;
    expectation means;
    expectation rstds;
    expectation running_means = exactly(running_mean.values());
    expectation running_vars = exactly(running_var.values());
    const bounded momentum = options.momentum.value;
    for (index_t c = 0; c < whole_.channels; ++c) {
      means.push_back(options.training ? statistics[c].mean : running_means[c]);
      rstds.push_back(options.training ? statistics[c].rstd(options.eps)
                                       : 1.0 / square_root(running_vars[c] + options.eps));
      terms.push_back({means[c], rstds[c], weight[c], bias[c]});
      if (!options.training || whole_.count() == 0) continue;
      running_means[c] = (1 - momentum) * running_means[c] + momentum * statistics[c].mean;
      running_vars[c] = (1 - momentum) * running_vars[c] + momentum * statistics[c].unbiased_variance();
    }
    y.expect(forward_reference(own_shape(), x.values(), terms, InPlanes ? residual.values() : numbers{}, options.relu));
    if (options.mean.data == nullptr) return;
    mean.expect(means);
    rstd.expect(rstds);
    running_mean.expect(running_means);
    running_var.expect(running_vars);
    for (const tensor* each : {&mean, &rstd, &running_mean, &running_var}) check_same_on_all(*each, ranks);
  }

  void check_backward(MPI_Comm ranks) const {
    const numbers outputs = y.read();
    const numbers means = mean.read();
    const numbers rstds = rstd.read();
    numbers gated = dy.values();
    for (std::size_t i = 0; i < gated.size(); ++i) gated[i] = options.relu && outputs[i] <= 0 ? 0 : gated[i];
    std::vector<channel_terms> terms(whole_.channels);
    for (index_t c = 0; c < whole_.channels; ++c) terms[c] = {means[c], rstds[c], weight[c], bias[c]};
    const auto of_all = backward_reference(whole_, concatenated(gated, ranks), all_x_, terms, options.training);
    const auto of_own = backward_reference(own_shape(), gated, x.values(), terms, options.training);
    dx.expect(part_of(of_all.dx, whole_.batch, own_, sample_size()));
    dweight.expect(of_own.dweight);
    dbias.expect(of_own.dbias);
    if (InPlanes) dresidual.expect(exactly(gated));
    env.expect_faults(0);
  }

 private:
  [[nodiscard]] index_t sample_size() const { return whole_.channels * whole_.size; }
  [[nodiscard]] channel_shape own_shape() const { return {own_.count, whole_.channels, whole_.size}; }

  /// Samples drift, so that the statistics of no rank can pass for those of all.
  numbers draw_x() {
    const numbers centers = random_.many_between(whole_.channels, -4, 4);
    numbers values = random_.many_between(whole_.elements(), -2, 2);
    for (index_t i = 0; i < whole_.elements(); ++i) {
      const index_t sample = i / sample_size();
      values[i] += centers[whole_.channel_of(i)] + 3 * static_cast<double>(sample) / static_cast<double>(whole_.batch);
    }
    return rounded(dtype_of<T>, values);
  }

  buffer<T> samples(const numbers& values = {}) {
    return buffer<T>({own_.count, sample_size()}, values, draw_placement(own_random_, sample_size()));
  }
  buffer<T> drawn_samples() { return samples(own_random_.many_between(own_.count * sample_size(), -1, 2)); }
  buffer<float> channels(double low, double high) {
    return buffer<float>({1, whole_.channels}, random_.many_between(whole_.channels, low, high));
  }

  [[nodiscard]] auto view(const buffer<T>& of) const {
    if constexpr (InPlanes) {
      return fo::planes(of.pointer(), {of.view.rows, whole_.channels, whole_.size}, {of.view.stride, whole_.size});
    } else {
      return of.matrix();
    }
  }

  random_source random_;
  random_source own_random_;
  channel_shape whole_;
  share own_;
  numbers all_x_ = draw_x();

 public:
  buffer<T> x = samples(part_of(all_x_, whole_.batch, own_, sample_size()));
  buffer<T> residual = drawn_samples(), dy = drawn_samples();
  buffer<T> y = samples(), dx = samples(), dresidual = samples();
  buffer<float> weight = channels(-2, 2), bias = channels(-0.5, 0.5);
  buffer<float> running_mean = channels(-1, 1), running_var = channels(1, 2);
  buffer<float> mean{{1, whole_.channels}}, rstd{{1, whole_.channels}};
  buffer<float> dweight{{1, whole_.channels}}, dbias{{1, whole_.channels}};
};

using channels_last_shard = batch_norm_shard<bf16, false, target_32>;

template <class Shard>
void check_batch_norm(std::uint64_t seed, const channel_shape& shape, MPI_Comm group = MPI_COMM_WORLD) {
  INFO(text("seed %lu, [%ld, %ld, %ld]", seed, shape.batch, shape.channels, shape.size));
  const fo::mpi_communicator ranks(group);
  Shard layer(seed, shape, ranks);
  require_ok(layer.forward(ranks));
  layer.check_forward(group);
  require_ok(layer.backward(ranks));
  layer.check_backward(group);
}

TEST_CASE("sync_batch_norm normalizes channels-last by the samples of all ranks") {
  random_source random(1);
  for (std::uint64_t seed = 0; seed < (is_small_run() ? 6U : 18U); ++seed) {
    const index_t channels = seed % 3 == 0 ? 8 * (1 + random.below(5)) : 1 + random.below(40);
    check_batch_norm<channels_last_shard>(seed, {2 + random.below(150), channels, 1});
  }
  check_batch_norm<channels_last_shard>(1, {1, 5, 1});
  check_batch_norm<channels_last_shard>(2, {0, 5, 1});
}

#if !defined(FUSEDOPS_TEST_FEWER_KERNELS)
TEST_CASE("sync_batch_norm takes planes with a residual") {
  random_source random(2);
  for (std::uint64_t seed = 0; seed < (is_small_run() ? 4U : 12U); ++seed) {
    const index_t size = seed % 2 == 0 ? 4 * (1 + random.below(8)) : 1 + random.below(30);
    check_batch_norm<batch_norm_shard<float, true, target_64>>(seed, {1 + random.below(12), 1 + random.below(9), size});
  }
}
#endif

TEST_CASE("group batch norm keeps each group's statistics to itself") {
  const int group = world().rank() / 2;
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, group, 0, &pair);
  for (const int seed : {0, 6}) check_batch_norm<channels_last_shard>(seed + group, {40 + group, 16, 1}, pair);
  MPI_Comm_free(&pair);
}

TEST_CASE("sync_batch_norm needs no place for its statistics") {
  channels_last_shard layer(0, {50, 12, 1}, world());
  layer.options = {};
  require_ok(layer.forward(world()));
  layer.check_forward(MPI_COMM_WORLD);
}

TEST_CASE("sync_batch_norm makes one collective a pass in training, and none in evaluation") {
  for (const bool training : {true, false}) {
    channels_last_shard layer(0, {20, 8, 1}, world());
    layer.options.training = training;
    const auto ranks = counting_communicator();
    require_ok(layer.forward(ranks));
    require_ok(layer.backward(ranks));
    CHECK(ranks.calls() == (training ? 2 : 0));
  }
}

TEST_CASE("sync_batch_norm refuses bad arguments before any collective") {
  channels_last_shard layer(0, {20, 8, 1}, world());
  const auto ranks = counting_communicator();
  // These are of the last stage, which comes after the collective.
  ++layer.y.view.rows;
  ++layer.dx.view.rows;
  check_invalid(layer.forward(ranks), "sync_batch_norm", {"y is"});
  check_invalid(layer.backward(ranks), "sync_batch_norm_backward", {"dx is"});
  --layer.y.view.rows;
  --layer.dx.view.rows;
  layer.options.momentum = 2;
  check_invalid(layer.forward(ranks), "sync_batch_norm", {"momentum"});
  layer.options.momentum = 0.1;
  layer.env.workspace_shortfall = 1;
  check_error(layer.forward(ranks), fo::status_code::workspace_too_small, "sync_batch_norm", {});
  check_error(layer.backward(ranks), fo::status_code::workspace_too_small, "sync_batch_norm_backward", {});
  CHECK(ranks.calls() == 0);
  for (const tensor* each : {&layer.y, &layer.dx}) each->expect_unchanged();
  for (const tensor* each : {&layer.mean, &layer.running_var, &layer.dweight}) each->expect_unchanged();
  layer.env.expect_unchanged();
}

TEST_CASE("sync_batch_norm returns a failed collective, and leaves the running statistics alone") {
  channels_last_shard layer(0, {20, 8, 1}, world());
  CHECK(!layer.forward(failing_communicator(0)).ok());
  layer.running_mean.expect_unchanged();
  layer.y.expect_unchanged();
  check_failed_collectives("sync_batch_norm", [&](const auto& ranks) { return layer.forward(ranks); });
  check_failed_collectives("sync_batch_norm_backward", [&](const auto& ranks) { return layer.backward(ranks); });
}

}  // namespace fusedops_test
