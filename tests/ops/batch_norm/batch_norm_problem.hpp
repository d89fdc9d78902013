// Forward and backward as problems, whole or in stages over simulated ranks.
#pragma once

#include <fusedops/ops/batch_norm/batch_norm.hpp>
#include <fusedops/ops/batch_norm/stages.hpp>
#include <support/variant.hpp>

#include "reference.hpp"

namespace fusedops_test {

struct batch_norm_spec {
  problem_spec operands;
  channel_shape shape;
  bool rows_are_planes = false;  ///< and not samples, so that a padded layout has gaps between the channels
  std::vector<index_t> ranks;    ///< the samples of each; without any, the call is whole

  batch_norm_spec(const problem_spec& matrix) : operands(matrix), shape{matrix.rows, matrix.cols, 1} {}

  batch_norm_spec(const channel_shape& sizes, usage use = usage::plain, arrangement layout = arrangement::dense,
                  std::uint64_t seed = 0, bool by_planes = false)
      : operands{by_planes ? sizes.batch * sizes.channels : sizes.batch,
                 by_planes ? sizes.size : sizes.channels * sizes.size, use, layout, seed},
        shape(sizes),
        rows_are_planes(by_planes) {}

  [[nodiscard]] std::string description() const {
    return text("[%ld, %ld, %ld] on %zu ranks, as ", shape.batch, shape.channels, shape.size, ranks.size()) +
           operands.description();
  }
};

/// Some of the samples.
struct sample_range {
  index_t first;
  index_t count;
};

class batch_norm_problem : public problem {
 public:
  explicit batch_norm_problem(const batch_norm_spec& spec)
      : problem(spec.operands), shape(spec.shape), ranks(spec.ranks), rows_are_planes_(spec.rows_are_planes) {}

 protected:
  static constexpr sample_range all_samples{0, -1};
  const channel_shape shape;
  const std::vector<index_t> ranks;
  const bool training = !ranks.empty() || use() != usage::mixed || !random.one_in(4);
  const bool relu = use() != usage::mixed || random.one_in(2);

  operand& per_channel(const char* name, dtype type, bool is_read, bool is_written, bool exists = true) {
    operand& added = input(name, role::per_column, type, {1, shape.channels}, exists);
    added.is_read = exists && is_read;
    added.is_written = exists && is_written;
    return added;
  }

  template <class T, bool InPlanes>
  [[nodiscard]] auto view_of(const operand& tensor, sample_range samples) const {
    const raw_view& view = tensor.view;
    const index_t sample_stride = rows_are_planes_ ? shape.channels * view.stride : view.stride;
    T* first = tensor.data<T>() + samples.first * sample_stride;
    if constexpr (InPlanes) {
      return fo::planes(first, {samples.count < 0 ? shape.batch : samples.count, shape.channels, shape.size},
                        {sample_stride, rows_are_planes_ ? view.stride : shape.size});
    } else {
      return fo::matrix(first, samples.count < 0 ? view.rows : samples.count, view.cols, view.stride);
    }
  }

  [[nodiscard]] std::vector<sample_range> rank_samples() const {
    std::vector<sample_range> all;
    all.reserve(ranks.size());
    for (const index_t count : ranks) all.push_back({all.empty() ? 0 : all.back().first + all.back().count, count});
    return all;
  }

  /// Each channel has a center and a spread of its own, so that no mix-up of channels can pass. The given mean
  /// and the bias keep the ReLU's threshold among the values, so that it silences no channel.
  void draw_layer(operand& x, operand& given_mean, operand& weight, operand& bias) {
    numbers centers = random.many_between(shape.channels, -4, 4);
    const numbers spreads = random.many_between(shape.channels, 2, 4);
    numbers values = random.many_between(x.size(), -1, 1);
    for (index_t i = 0; i < x.size(); ++i) {
      values[i] = centers[shape.channel_of(i)] + spreads[shape.channel_of(i)] * values[i];
    }
    x.assign(values);
    for (double& center : centers) center += random.between(-0.5, 0.5);
    given_mean.assign(centers);
    numbers weights = random.many_between(shape.channels, 0.8, 2);
    for (double& each : weights) each *= random.one_in(2) ? -1 : 1;
    weight.assign(weights);
    draw(bias, -0.4, 0.4);
  }

  static channel_terms terms_of(index_t c, bounded mean, bounded rstd, const operand& weight, const operand& bias) {
    return {mean, rstd, weight.exists() ? weight[c] : 1, bias.exists() ? bias[c] : 0};
  }

 private:
  bool rows_are_planes_;
};

class forward_problem : public batch_norm_problem {
 public:
  struct dtypes {
    dtype x, weight, bias, y, residual;
    bool has_residual;
  };

  forward_problem(const batch_norm_spec& spec, const dtypes& types)
      : batch_norm_problem(spec),
        x(input("x", role::matrix, types.x)),
        residual(input("residual", role::matrix, types.residual, types.has_residual)),
        weight(per_channel("weight", types.weight, true, false, takes_optional())),
        bias(per_channel("bias", types.bias, true, false, takes_optional())),
        running_mean(per_channel("running_mean", dtype::f32, true, training, !training || takes_optional())),
        running_var(per_channel("running_var", dtype::f32, true, training, !training || takes_optional())),
        momentum(input("momentum", role::scalar, dtype::f32, training && takes_optional())),
        mean(per_channel("mean", dtype::f32, false, true, !ranks.empty() || takes_optional())),
        rstd(per_channel("rstd", dtype::f32, false, true, !ranks.empty() || takes_optional())),
        y(output_or("y", types.y, {&x, &residual})) {}

  void draw_inputs() override {
    draw_layer(x, running_mean, weight, bias);
    draw(residual, -2, 2);
    draw(running_var, 0.5, 4);
    draw(momentum, 0.2, 0.9);
  }

 protected:
  static constexpr float eps = 1e-3F;
  static constexpr float fixed_momentum = 0.3F;
  operand &x, &residual, &weight, &bias, &running_mean, &running_var, &momentum, &mean, &rstd, &y;

  [[nodiscard]] fo::batch_norm_options options() const {
    return {training,
            relu,
            eps,
            scalar_of(momentum, fixed_momentum),
            running_mean.as_vector<float>(),
            running_var.as_vector<float>(),
            mean.as_vector<float>(),
            rstd.as_vector<float>()};
  }

  void compare_outputs() const override {
    const std::vector<channel_statistics> statistics = statistics_reference(shape, x.values());
    std::vector<channel_terms> terms;
    expectation means, rstds, running_means, running_vars;
    for (index_t c = 0; c < shape.channels; ++c) {
      means.push_back(training ? statistics[c].mean : running_mean[c]);
      rstds.push_back(training ? statistics[c].rstd(eps) : 1.0 / square_root(bounded(running_var[c]) + eps));
      terms.push_back(terms_of(c, means[c], rstds[c], weight, bias));
      if (running_mean.exists()) running_means.push_back(moved(running_mean[c], statistics[c].mean));
      if (running_var.exists()) running_vars.push_back(moved(running_var[c], statistics[c].unbiased_variance()));
    }
    y.expect(forward_reference(shape, x.values(), terms, residual.values(), relu));
    expect_if_exists(mean, means);
    expect_if_exists(rstd, rstds);
    expect_if_exists(running_mean, running_means);
    expect_if_exists(running_var, running_vars);
  }

 private:
  [[nodiscard]] bounded moved(double old, bounded now) const {
    const bounded share = value_of(momentum, fixed_momentum);
    return training && shape.count() > 0 ? (1.0 - share) * old + share * now : old;
  }
};

/// `Residual` is void without one.
template <bool InPlanes, class X, class W, class B, class Y, class Residual = void>
class forward_form : public forward_problem {
 public:
  static constexpr const char* op = "batch_norm";
  static constexpr bool in_planes = InPlanes;

  explicit forward_form(const batch_norm_spec& spec)
      : forward_problem(spec, {dtype_of<X>, dtype_of<W>, dtype_of<B>, dtype_of<Y>, dtype_of<residual_type>,
                               !std::is_void_v<Residual>}) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) {
    if (!ranks.empty()) return call_in_stages(ctx, env);
    const auto input = view_of<const X, InPlanes>(x, all_samples);
    const auto w = weight.as_vector<const W>();
    const auto b = bias.as_vector<B>();
    env.lend_workspace(ctx, fo::batch_norm_workspace_bytes(ctx, input, w, b, output_of(all_samples), options()));
    return fo::batch_norm(ctx, input, w, b, output_of(all_samples), options());
  }

 private:
  using residual_type = std::conditional_t<std::is_void_v<Residual>, X, Residual>;

  [[nodiscard]] auto output_of(sample_range samples) const {
    if constexpr (std::is_void_v<Residual>) {
      return view_of<Y, InPlanes>(y, samples);
    } else {
      return fo::plus_residual(view_of<Y, InPlanes>(y, samples), view_of<Residual, InPlanes>(residual, samples));
    }
  }

  template <class Context>
  fo::status call_in_stages(Context& ctx, environment& env) {
    const index_t size = fo::batch_norm_statistics_size(shape.channels);
    const fo::extents gathered_shape{static_cast<index_t>(ranks.size()), size};
    const placement with_gaps{1, size + 2};
    const buffer<float> gathered(gathered_shape, numbers{}, with_gaps);
    float* row = gathered.pointer();
    for (const sample_range samples : rank_samples()) {
      const auto input = view_of<X, InPlanes>(x, samples);
      env.lend_workspace(ctx, fo::batch_norm_statistics_workspace_bytes(ctx, input, fo::vector(row, size)));
      require_ok(fo::batch_norm_statistics(ctx, input, fo::vector(row, size)));
      row += with_gaps.stride;
    }
    require_ok(fo::batch_norm_merge(ctx, gathered.matrix(), options()));
    for (const sample_range samples : rank_samples()) {
      require_ok(fo::batch_norm_apply(ctx, view_of<X, InPlanes>(x, samples), weight.as_vector<W>(), bias.as_vector<B>(),
                                      output_of(samples), options()));
    }
    gathered.expect_guards_intact();
    return {};
  }
};

class backward_problem : public batch_norm_problem {
 public:
  struct dtypes {
    dtype dy, x, parameters, dx, parameter_gradients, y;
    bool has_y;
  };

  backward_problem(const batch_norm_spec& spec, const dtypes& types)
      : batch_norm_problem(spec),
        // Ranks add their parameter gradients up in one place.
        accumulate(!ranks.empty() || (use() == usage::mixed && random.one_in(3))),
        x(input("x", role::matrix, types.x)),
        dy(input("dy", role::matrix, types.dy)),
        y(input("y", role::matrix, types.y, types.has_y)),
        weight(per_channel("weight", types.parameters, true, false, takes_optional())),
        bias(per_channel("bias", types.parameters, true, false, takes_optional())),
        mean(per_channel("mean", dtype::f32, true, false)),
        rstd(per_channel("rstd", dtype::f32, true, false)),
        dresidual(types.has_y ? output_or("dresidual", types.dy, {&dy, &y})
                              : output("dresidual", role::matrix, types.dy, false)),
        dx(output_or("dx", types.dx, {&dy, &x, &y})),
        dweight(per_channel("dweight", types.parameter_gradients, accumulate, true, takes_parameter_gradient(types))),
        dbias(per_channel("dbias", types.parameter_gradients, accumulate, true, takes_parameter_gradient(types))) {}

  void draw_inputs() override {
    draw_layer(x, mean, weight, bias);
    draw(rstd, 0.5, 2);
    if (accumulate) draw(dweight, -2, 2);
    if (accumulate) draw(dbias, -2, 2);
    numbers outputs = random.many_between(y.size(), -2, 2);
    for (double& output : outputs) output = std::fmax(output, 0);
    y.assign(outputs);
    // A gate that rounding could decide either way gets no gradient.
    numbers upstream = random.many_between(dy.size(), -1, 2);
    const std::vector<channel_terms> all = terms();
    for (index_t i = 0; i < dy.size(); ++i) {
      const bounded activation = all[shape.channel_of(i)](x[i]);
      if (std::fabs(activation.value) <= activation.error) upstream[i] = 0;
    }
    dy.assign(upstream);
  }

 protected:
  const bool accumulate;
  operand &x, &dy, &y, &weight, &bias, &mean, &rstd, &dresidual, &dx, &dweight, &dbias;

  [[nodiscard]] fo::batch_norm_backward_options options() const { return {training, relu, accumulate}; }

  void compare_outputs() const override {
    const std::vector<channel_terms> all = terms();
    numbers g = dy.values();
    for (index_t i = 0; i < dy.size(); ++i) {
      if (y.exists() ? y[i] <= 0 : relu && all[shape.channel_of(i)](x[i]).value <= 0) g[i] = 0;
    }
    const batch_norm_gradients expected = backward_reference(shape, g, x.values(), all, training);
    expect_if_exists(dresidual, exactly(g));
    dx.expect(expected.dx);
    expect_if_exists(dweight, accumulated(dweight, expected.dweight));
    expect_if_exists(dbias, accumulated(dbias, expected.dbias));
  }

 private:
  /// Adding the ranks' shares in 16 bits would round once for each.
  bool takes_parameter_gradient(const dtypes& types) {
    return (ranks.empty() || types.parameter_gradients == dtype::f32) && takes_optional();
  }

  [[nodiscard]] std::vector<channel_terms> terms() const {
    std::vector<channel_terms> all(shape.channels);
    for (index_t c = 0; c < shape.channels; ++c) all[c] = terms_of(c, mean[c], rstd[c], weight, bias);
    return all;
  }

  [[nodiscard]] expectation accumulated(const operand& before, expectation sums) const {
    const auto additions = static_cast<double>(ranks.size());
    for (index_t c = 0; accumulate && c < before.size(); ++c) {
      sums[c] = sums[c] + bounded(before[c], additions * roundoff * std::fabs(before[c]));
    }
    return sums;
  }
};

/// `Y` is void without `through_relu`.
template <bool InPlanes, class DY, class X, class W, class DX, class DW, class Y = void>
class backward_form : public backward_problem {
 public:
  static constexpr const char* op = "batch_norm_backward";
  static constexpr bool in_planes = InPlanes;

  explicit backward_form(const batch_norm_spec& spec)
      : backward_problem(spec, {dtype_of<DY>, dtype_of<X>, dtype_of<W>, dtype_of<DX>, dtype_of<DW>, dtype_of<y_type>,
                                !std::is_void_v<Y>}) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) {
    if (!ranks.empty()) return call_in_stages(ctx, env);
    return with_inputs(all_samples, [&](const auto&... inputs) {
      const auto result = view_of<DX, InPlanes>(dx, all_samples);
      const auto dw = dweight.as_vector<DW>();
      const auto db = dbias.as_vector<DW>();
      env.lend_workspace(ctx, fo::batch_norm_backward_workspace_bytes(ctx, inputs..., result, dw, db, options()));
      return fo::batch_norm_backward(ctx, inputs..., result, dw, db, options());
    });
  }

 private:
  using y_type = std::conditional_t<std::is_void_v<Y>, X, Y>;

  template <class Call>
  [[nodiscard]] fo::status with_inputs(sample_range samples, Call call) const {
    const auto with_gradient = [&](const auto& gradient) {
      return call(gradient, view_of<const X, InPlanes>(x, samples), weight.as_vector<W>(), bias.as_vector<W>(),
                  mean.as_vector<const float>(), rstd.as_vector<const float>());
    };
    const auto upstream = view_of<const DY, InPlanes>(dy, samples);
    if constexpr (std::is_void_v<Y>) {
      return with_gradient(upstream);
    } else {
      return with_gradient(fo::through_relu(upstream, view_of<const Y, InPlanes>(y, samples),
                                            view_of<DY, InPlanes>(dresidual, samples)));
    }
  }

  template <class Context>
  fo::status call_in_stages(Context& ctx, environment& env) {
    const fo::extents sums_shape{1, fo::batch_norm_backward_sums_size(shape.channels)};
    buffer<float> sums(sums_shape);
    numbers reduced(sums_shape.cols);
    for (const sample_range samples : rank_samples()) {
      sums.restore();
      require_ok(with_inputs(samples, [&](const auto&... inputs) {
        const auto dw = dweight.as_vector<DW>();
        const auto db = dbias.as_vector<DW>();
        const auto own = sums.vector();
        env.lend_workspace(ctx, fo::batch_norm_backward_sums_workspace_bytes(ctx, inputs..., own, dw, db, options()));
        return fo::batch_norm_backward_sums(ctx, inputs..., own, dw, db, options());
      }));
      sums.expect_guards_intact();
      const numbers own = sums.read();
      for (std::size_t i = 0; i < own.size(); ++i) reduced[i] += own[i];
    }
    sums.assign(reduced);
    for (const sample_range samples : rank_samples()) {
      require_ok(with_inputs(samples, [&](const auto&... inputs) {
        return fo::batch_norm_backward_apply(ctx, inputs..., sums.vector(), view_of<DX, InPlanes>(dx, samples),
                                             options());
      }));
    }
    sums.expect_unchanged();
    return {};
  }
};

/// A variant that can also be given planes and ranks.
struct batch_norm_variant {
  variant on_matrices;
  bool in_planes;
  problem_pointer (*construct)(const batch_norm_spec&);

  template <class Form, class Arch>
  static batch_norm_variant of(const char* name) {
    using made = form_on_target<Form, Arch>;
    return {{Form::op, text("%s, on %s", name, Arch::name), &made::construct},
            Form::in_planes,
            [](const batch_norm_spec& spec) { return problem_pointer(new made(spec)); }};
  }

  template <class Test>
  void with(const batch_norm_spec& spec, Test test) const {
    INFO(on_matrices.op, " (", on_matrices.name, "), ", spec.description());
    const problem_pointer made = construct(spec);
    made->draw_inputs();
    test(*made);
  }

  void check(const batch_norm_spec& spec) const {
    with(spec, [](problem& made) { made.run_and_verify(); });
  }
};

}  // namespace fusedops_test
