// Test cases that spell out their calls. They take the dtypes and targets of the forms, and so share their kernels.
#pragma once

#include <fusedops/ops/batch_norm/batch_norm.hpp>
#include <fusedops/ops/batch_norm/stages.hpp>
#include <support/environment.hpp>
#include <support/finite_differences.hpp>
#include <support/random.hpp>
#include <support/statuses.hpp>
#include <support/targets.hpp>

#include "reference.hpp"

namespace fusedops_test {

/// Contexts with room for any of these calls.
struct contexts {
  environment env;
  fo::basic_context<target_32> forward = env.context<target_32>();
  fo::basic_context<target_64> backward = env.context<target_64>();

  explicit contexts(std::size_t workspace_bytes = 1 << 16) {
    env.lend_workspace(forward, workspace_bytes);
    env.lend_workspace(backward, workspace_bytes);
  }
};

/// Forward in float planes, and backward from what it saved.
struct float_layer : contexts {
  channel_shape shape;
  buffer<float> x{{1, shape.elements()}}, y{{1, shape.elements()}}, dy{{1, shape.elements()}};
  buffer<float> dx{{1, shape.elements()}};
  buffer<float> weight{{1, shape.channels}, {1}}, bias{{1, shape.channels}, {0}};
  buffer<float> running_mean{{1, shape.channels}, {0}}, running_var{{1, shape.channels}, {1}};
  buffer<float> mean{{1, shape.channels}}, rstd{{1, shape.channels}};
  buffer<float> dweight{{1, shape.channels}}, dbias{{1, shape.channels}};
  fo::plane_strides strides{shape.channels * shape.size, shape.size};
  fo::batch_norm_options options;

  explicit float_layer(const channel_shape& sizes) : shape(sizes) {
    options.running_mean = running_mean.vector();
    options.running_var = running_var.vector();
    options.mean = mean.vector();
    options.rstd = rstd.vector();
  }

  [[nodiscard]] fo::planes_view<float> planes(const buffer<float>& tensor) const {
    return fo::planes(tensor.pointer(), {shape.batch, shape.channels, shape.size}, strides);
  }

  [[nodiscard]] fo::status run_forward() const {
    return fo::batch_norm(forward, planes(x), weight.vector(), bias.vector(), planes(y), options);
  }

  [[nodiscard]] fo::status run_backward() const {
    return fo::batch_norm_backward(backward, planes(dy), planes(x), weight.vector(), bias.vector(), mean.vector(),
                                   rstd.vector(), planes(dx), dweight.vector(), dbias.vector(),
                                   {options.training, options.relu});
  }
};

TEST_CASE("known answers, with PyTorch's defaults") {
  float_layer layer({2, 2, 1});
  layer.x.assign({1, 5, 3, 5});
  require_ok(
      fo::batch_norm(layer.forward, layer.planes(layer.x), fo::none, fo::none, layer.planes(layer.y), layer.options));
  layer.y.expect_near({-0.999995, 0, 0.999995, 0}, 1e-6);
  layer.mean.expect_near({2, 5}, 0);
  layer.running_mean.expect_near({0.2, 0.5}, 1e-7);
  layer.running_var.expect_near({1.1, 0.9}, 2e-7);
}

TEST_CASE("planes may lie channel by channel") {
  float_layer layer({2, 2, 2});
  layer.strides = {2, 4};
  layer.options.eps = 0;
  layer.x.assign({1, 1, 3, 3, 10, 20, 20, 10});
  require_ok(layer.run_forward());
  layer.y.expect_near({-1, -1, 1, 1, -1, 1, 1, -1}, 1e-6);
}

TEST_CASE("the statistics survive a large mean, an outlier and a trend, and a constant has no variance") {
  random_source random(3);
  // Long planes, short planes, single elements, and planes that give the host back end's threads many values each.
  for (const channel_shape shape : {channel_shape{2, 5, 4100}, {200, 5, 12}, {3001, 5, 1}, {1, 5, 86000}}) {
    if (is_small_run() && shape.elements() > 100000) continue;
    float_layer layer(shape);
    numbers values(shape.elements());
    for (index_t i = 0; i < shape.elements(); ++i) {
      const double noise = random.between(-1, 1);
      const bool is_first = i < shape.channels * shape.size && i % shape.size == 0;
      const double of_channel[] = {1000 + 0.0173 * noise, is_first ? 1234567 : noise,
                                   1e5 + 0.5 * static_cast<double>(i),
                                   i >= shape.elements() - 2 * shape.size ? -1e6 : noise, 1e30};
      values[i] = of_channel[shape.channel_of(i)];
    }
    layer.x.assign(values);
    require_ok(layer.run_forward());
    expectation means;
    expectation rstds;
    for (const channel_statistics& each : statistics_reference(shape, layer.x.values())) {
      means.push_back(each.mean);
      rstds.push_back(each.rstd(layer.options.eps));
    }
    // The reference's own sum of 1e30s is not exact.
    means.back() = layer.x[shape.elements() - 1];
    rstds.back() = 1.0 / square_root(layer.options.eps);
    layer.mean.expect(means);
    layer.rstd.expect(rstds);
  }
}

TEST_CASE("gradients match finite differences") {
  random_source random(5);
  for (int kind = 0; kind < 4; ++kind) {
    float_layer layer({3, 2, 3});
    layer.options.training = kind % 2 == 0;
    layer.options.relu = kind >= 2;
    for (buffer<float>* each : {&layer.x, &layer.dy, &layer.bias, &layer.running_mean}) {
      each->assign(random.many_between(each->size(), -1, 1));
    }
    for (buffer<float>* each : {&layer.weight, &layer.running_var}) each->assign(random.many_between(2, 0.5, 1.5));
    require_ok(layer.run_forward());
    require_ok(layer.run_backward());
    numbers x = layer.x.values();
    numbers weight = layer.weight.values();
    numbers bias = layer.bias.values();
    const auto objective = [&] {
      std::vector<channel_terms> terms;
      for (const channel_statistics& each : statistics_reference(layer.shape, x)) {
        const auto c = static_cast<index_t>(terms.size());
        const channel_statistics used =
            layer.options.training ? each : channel_statistics{layer.running_mean[c], layer.running_var[c], 1};
        terms.push_back({used.mean, used.rstd(layer.options.eps), weight[c], bias[c]});
      }
      return weighted_sum(forward_reference(layer.shape, x, terms, {}, layer.options.relu), layer.dy.values());
    };
    check_gradient(layer.dx, x, objective);
    check_gradient(layer.dweight, weight, objective);
    check_gradient(layer.dbias, bias, objective);
  }
}

TEST_CASE("backward finds the gate that forward used, where rounding decides it") {
  random_source random(9);
  float_layer layer({1, 64, 16});
  layer.options.training = false;
  layer.options.relu = true;
  for (buffer<float>* each : {&layer.weight, &layer.bias, &layer.running_mean, &layer.running_var}) {
    each->assign(random.many_between(64, 0.5, 2));
  }
  numbers values(layer.shape.elements());
  for (index_t i = 0; i < layer.shape.elements(); ++i) {
    const index_t c = layer.shape.channel_of(i);
    const double distance = layer.bias[c] * std::sqrt(layer.running_var[c] + layer.options.eps) / layer.weight[c];
    values[i] = layer.running_mean[c] - distance * (1 + static_cast<double>(i % 16 - 8) * roundoff);
  }
  layer.x.assign(values);
  layer.dy.assign({1});
  require_ok(layer.run_forward());
  require_ok(layer.run_backward());
  const numbers y = layer.y.read();
  const numbers dx = layer.dx.read();
  numbers open(64);
  index_t disagreements = 0;
  for (index_t i = 0; i < layer.shape.elements(); ++i) {
    open[i / 16] += y[i] > 0 ? 1 : 0;
    disagreements += (y[i] > 0) != (dx[i] > 0) ? 1 : 0;
  }
  CHECK(disagreements == 0);
  CHECK(std::count_if(open.begin(), open.end(), [](double count) { return count > 0 && count < 16; }) > 48);
  layer.dbias.expect_near(open, 0);
}

TEST_CASE("the buffers between the stages have the documented format") {
  float_layer layer({4098, 2, 1});
  layer.x.assign({1, 10, 3, 10});
  const buffer<float> statistics({1, fo::batch_norm_statistics_size(2)});
  require_ok(fo::batch_norm_statistics(layer.forward, layer.planes(layer.x), statistics.vector()));
  statistics.expect({{2, 1e-6}, 10, {0, 1e-6}, 0, {4098, 0.01}, 0, 2, 1, 0, 0});

  const buffer<float> sums({1, fo::batch_norm_backward_sums_size(2)});
  layer.dy.assign({1, 2, 0, 2});
  layer.mean.assign({2, 10});
  layer.rstd.assign({1});
  require_ok(fo::batch_norm_backward_sums(layer.backward, layer.planes(layer.dy), layer.planes(layer.x), fo::none,
                                          fo::none, layer.mean.vector(), layer.rstd.vector(), sums.vector(), fo::none,
                                          fo::none));
  sums.expect_near({2049, 8196, -2049, 0, 2, 1, 0, 0}, 0);
}

TEST_CASE("any number of ranks merge, with counts beyond 2^24") {
  random_source random(11);
  for (const index_t ranks : {0, 1, 7, 100, 1500}) {
    numbers rows;
    numbers counts;
    for (index_t rank = 0; rank < ranks; ++rank) {
      const numbers digits = {1, static_cast<double>(random.below(4096)), static_cast<double>(random.below(4096)), 2};
      counts.push_back(digits[0] + 0x1p12 * digits[1] + 0x1p24 * digits[2] + 0x1p36 * digits[3]);
      rows.insert(rows.end(), {random.between(999, 1001), random.between(-3e-5, 3e-5), counts.back() * 0.1});
      rows.insert(rows.end(), digits.begin(), digits.end());
    }
    const buffer<float> gathered({ranks, 7}, rows);
    double count = 0;
    double mean = 0;
    double variance = 0;
    for (const double each : counts) count += each;
    const auto mean_of = [&](index_t rank) { return gathered[7 * rank] + gathered[7 * rank + 1]; };
    for (index_t rank = 0; rank < ranks; ++rank) mean += mean_of(rank) * counts[rank] / count;
    for (index_t rank = 0; rank < ranks; ++rank) {
      variance += (gathered[7 * rank + 2] + std::pow(mean_of(rank) - mean, 2) * counts[rank]) / count;
    }
    float_layer layer({0, 1, 0});
    layer.options.momentum = 1;
    require_ok(fo::batch_norm_merge(layer.forward, gathered.matrix(), layer.options));
    // Some twenty joins lie between a rank and the total, and deviations are about 1.
    layer.mean.expect_near({mean}, 32 * roundoff);
    layer.running_var.expect_near({ranks == 0 ? 1 : variance}, 32 * roundoff * variance);
  }
}

TEST_CASE("bad options, planes and buffers are refused") {
  float_layer layer({2, 2, 4});
  layer.x.assign({1, 2});
  const auto x = layer.planes(layer.x);
  const auto y = layer.planes(layer.y);
  const fo::batch_norm_options good = layer.options;
  const auto check_options = [&](const std::vector<std::string>& mentions) {
    check_invalid(layer.run_forward(), "batch_norm", mentions);
    layer.options = good;
  };
  layer.options.eps = -1;
  check_options({"eps", "-1"});
  layer.options.momentum = 1.5;
  check_options({"momentum", "1.5"});
  layer.options.training = false;
  layer.options.running_var = fo::none;
  check_options({"running_var has 0 elements", "2 channels"});

  const auto check_planes = [&](fo::planes_view<float> from, fo::planes_view<float> to, const std::string& mention) {
    check_invalid(fo::batch_norm(layer.forward, from, fo::none, fo::none, to, good), "batch_norm", {mention});
    static_cast<void>(fo::batch_norm_workspace_bytes(layer.forward, from, fo::none, fo::none, to, good));
  };
  check_planes(x, fo::planes(y.data, {2, 4, 2}), "y is 2 x 4 x 2, x is 2 x 2 x 4");
  check_planes(fo::planes(x.data, {2, 2, -4}), y, "negative extent");
  check_planes(fo::planes(x.data, x.shape, {8, -4}), y, "negative stride");
  check_planes(fo::planes<float>(nullptr, x.shape), y, "x (2 x 2 x 4, with the strides 8 and 4) is null");
  check_planes(x, fo::planes(y.data, x.shape, {8, 3}), "is an output");
  check_planes(x, fo::planes(x.data + 1, x.shape), "overlaps x");
  check_planes(x, fo::planes(x.data, x.shape, {4, 8}), "same strides");
  check_planes(fo::planes(x.data, {index_t{1} << 31, 2, 4}, {0, 0}), y, "2^31");
  check_planes(fo::planes(x.data, {0, index_t{1} << 28, 4}), y, "2^27");

  const buffer<float> nine({1, 9});
  check_invalid(fo::batch_norm_statistics(layer.forward, x, nine.vector()), "batch_norm_statistics", {"9", "10"});
  check_invalid(fo::batch_norm_merge(layer.forward, nine.matrix(), good), "batch_norm_merge", {"gathered", "9"});
  check_invalid(fo::batch_norm_merge(layer.forward, fo::matrix(nine.pointer(), 1, 7), good), "batch_norm_merge",
                {"running_mean", "1 channels"});
  check_invalid(fo::batch_norm_merge(layer.forward, nine.matrix(), {false}), "batch_norm_merge", {"training"});
  check_invalid(fo::batch_norm_apply(layer.forward, x, fo::none, fo::none, y, {}), "batch_norm_apply", {"mean"});
  check_invalid(fo::batch_norm_apply(layer.forward, x, fo::none, fo::none, y, {false}), "batch_norm_apply",
                {"training"});
  check_invalid(fo::batch_norm_backward_sums(layer.backward, x, x, fo::none, fo::none, good.mean, good.rstd,
                                             nine.vector(), fo::none, fo::none),
                "batch_norm_backward_sums", {"sums", "9", "8"});
  check_invalid(
      fo::batch_norm_backward_apply(layer.backward, x, x, fo::none, fo::none, good.mean, good.rstd, nine.vector(), y),
      "batch_norm_backward_apply", {"sums", "9", "8"});

  for (const buffer<float>* each : {&layer.x, &layer.y, &layer.mean, &layer.rstd, &layer.running_mean}) {
    each->expect_unchanged();
  }
  nine.expect_unchanged();
  layer.env.expect_unchanged();
}

TEST_CASE("the workspace's size needs no pointers, and evaluation needs no workspace") {
  const fo::basic_context<target_32> ctx;
  const buffer<bf16> x({300, 24}, {1}, {1});
  const auto without_memory = fo::matrix<bf16>(nullptr, 300, 24);
  const std::size_t bytes = fo::batch_norm_workspace_bytes(ctx, without_memory, fo::none, fo::none, without_memory);
  CHECK(bytes == fo::batch_norm_workspace_bytes(ctx, x.matrix(), fo::none, fo::none, x.matrix()));
  CHECK(fo::batch_norm_workspace_bytes(ctx, x.matrix(), fo::none, fo::none, x.matrix(), {false}) == 0);
}

TEST_CASE("dresidual cannot replace x, which the second pass reads") {
  const contexts on;
  const buffer<bf16> x({2, 8}, {1});
  const buffer<bf16> dy({2, 8}, {1});
  const buffer<float> ones({1, 8}, {1});
  const auto gradient = fo::through_relu(dy.matrix(), dy.matrix(), x.matrix());
  check_invalid(fo::batch_norm_backward(on.backward, gradient, x.matrix(), fo::none, fo::none, ones.vector(),
                                        ones.vector(), dy.matrix(), fo::none, fo::none),
                "batch_norm_backward", {"dresidual", "read again"});
  x.expect_unchanged();
  dy.expect_unchanged();
}

/// Each channel alternates between two values, with the mean 2 + c and the deviation 1. It all happens in place.
template <class T, class ViewOf>
void check_repeating(const channel_shape& shape, ViewOf view_of) {
  numbers inputs;
  numbers signs;
  for (index_t i = 0; i < 2 * shape.channels * shape.size; ++i) {
    signs.push_back(i < shape.channels * shape.size ? -1 : 1);
    inputs.push_back(2 + static_cast<double>(shape.channel_of(i)) + signs.back());
  }
  const contexts on(1 << 23);
  const repeating_buffer<T> x(shape.elements(), inputs);
  const buffer<float> mean({1, shape.channels});
  const buffer<float> rstd({1, shape.channels});
  const buffer<float> dweight({1, shape.channels});
  const auto all = view_of(x.data());
  require_ok(fo::batch_norm(on.forward, all, fo::none, fo::none, all,
                            {true, false, 0, 0.1, {}, {}, mean.vector(), rstd.vector()}));
  x.expect(signs, 1e-4);
  // With dy = x = -1, 1 and a mean of 0, dweight is rstd n, and dx is rstd (1 - rstd^2) x.
  const buffer<float> zeros({1, shape.channels}, {0});
  const buffer<float> halves({1, shape.channels}, {0.5});
  require_ok(fo::batch_norm_backward(on.backward, all, all, fo::none, fo::none, zeros.vector(), halves.vector(), all,
                                     dweight.vector(), fo::none));
  const auto count = static_cast<double>(shape.count());
  dweight.expect_near({count / 2}, 1e-4 * count);
  for (double& sign : signs) sign *= 0.375;
  x.expect(signs, 1e-4);
}

inline void check_repeating_rows(index_t rows, index_t channels) {
  if_memory_allows([&] {
    check_repeating<bf16>({rows, channels, 1}, [&](bf16* data) { return fo::matrix(data, rows, channels); });
  });
}

inline void check_repeating_planes(const channel_shape& shape) {
  if_memory_allows([&] {
    check_repeating<float>(shape,
                           [&](float* data) { return fo::planes(data, {shape.batch, shape.channels, shape.size}); });
  });
}

TEST_CASE("tensors that keep a GPU's blocks looping" * doctest::skip(!on_gpu || is_small_run())) {
  check_repeating_rows(2000002, 64);
  check_repeating_rows(40000002, 3);
  check_repeating_planes({4000, 4, 3136});
  check_repeating_planes({8000, 128, 49});
}

TEST_SUITE("huge") {
  TEST_CASE("more than 2^31 elements, channels-last") { check_repeating_rows((index_t{1} << 25) + 2, 64); }
#if !defined(FUSEDOPS_HOST)
  TEST_CASE("more than 2^31 rows") { check_repeating_rows((index_t{1} << 31) + 10, 1); }
  TEST_CASE("more than 2^31 elements in planes") { check_repeating_planes({262146, 2, 4096}); }
#endif
}

}  // namespace fusedops_test
