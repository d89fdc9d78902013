// The joint and its backward as problems.
#pragma once

#include <fusedops/ops/transducer/transducer_joint.hpp>

#include "../dropout/reference.hpp"
#include "lattices.hpp"

namespace fusedops_test {

class joint_problem : public transducer_problem {
 public:
  joint_problem(const problem_spec& spec, const lattice_shape& given, bool is_backward, dtype side_type,
                dtype node_type, dtype gradient_type)
      : transducer_problem(spec, given),
        is_backward_(is_backward),
        relu_(use() != usage::mixed || random.one_in(2)),
        dropout_(use() != usage::mixed || random.one_in(2) ? use() : usage::separate_rows, random),
        nodes_(is_backward ? input("dy", role::matrix, node_type) : output("y", role::matrix, node_type)),
        f_(input("f", role::table, side_type, f_shape(), relu_ || !is_backward)),
        g_(input("g", role::table, side_type, g_shape(), relu_ || !is_backward)),
        df_(output("df", role::table, gradient_type, f_shape(), is_backward)),
        dg_(output("dg", role::table, gradient_type, g_shape(), is_backward)) {}

  void draw_inputs() override {
    draw_lengths();
    dropout_.draw(random);
    if (is_backward_) draw_nodes(nodes_, -1, 1);
    if (!f_.exists()) return;
    numbers f(f_.size(), NAN);
    numbers g(g_.size(), NAN);
    each_node([&](index_t sample, index_t frame, index_t position, index_t /*row*/) {
      for (index_t col = 0; col < cols; ++col) {
        if (position == 0) f[f_place(sample, frame) + col] = random.between(-2, 2);
        if (frame == 0) g[g_place(sample, position) + col] = random.between(-2, 2);
      }
    });
    f_.assign(f);
    g_.assign(g);
  }

  [[nodiscard]] expectation forward(const numbers& f, const numbers& g) const {
    const expectation factors = dropout_.factors({rows, cols});
    const std::vector<sample_rows> all = samples();
    expectation y(rows * cols);
    each_node([&](index_t sample, index_t frame, index_t position, index_t row) {
      for (index_t col = 0; col < cols; ++col) {
        bounded sum = bounded(f[f_place(sample, frame) + col]) + g[g_place(sample, position) + col];
        if (relu_ && sum.value <= 0) sum = 0;
        y[row * cols + col] = all[sample].is_bad ? NAN : times_factor(sum, factors[row * cols + col]);
      }
    });
    return y;
  }

 protected:
  template <bool IsBackward, class T, class Node, class Gradient, class Context>
  fo::status call_as(Context& ctx, environment& env) const {
    const fo::transducer_joint_options options{relu_, dropout_.options()};
    const auto f = f_.as_matrix<const T>();
    const auto g = g_.as_matrix<T>();
    const auto nodes = nodes_.as_matrix<Node>();
    if constexpr (IsBackward) {
      const auto df = df_.as_matrix<Gradient>();
      const auto dg = dg_.as_matrix<Gradient>();
      env.lend_workspace(ctx, fo::transducer_joint_backward_workspace_bytes(ctx, nodes, f, g, layout(), df, dg));
      return fo::transducer_joint_backward(ctx, nodes, f, g, layout(), df, dg, options);
    } else {
      env.lend_workspace(ctx, fo::transducer_joint_workspace_bytes(ctx, f, g, layout(), nodes));
      return fo::transducer_joint(ctx, f, g, layout(), nodes, options);
    }
  }

  void compare_outputs() const override {
    if (!is_backward_) return nodes_.expect(forward(f_.values(), g_.values()));
    const expectation factors = dropout_.factors({rows, cols});
    std::vector<bounded_sum> df(df_.size());
    std::vector<bounded_sum> dg(dg_.size());
    each_node([&](index_t sample, index_t frame, index_t position, index_t row) {
      for (index_t col = 0; col < cols; ++col) {
        const index_t in_f = f_place(sample, frame) + col;
        const index_t in_g = g_place(sample, position) + col;
        if (relu_ && f_[in_f] + g_[in_g] <= 0) continue;
        const bounded term = times_factor(nodes_[row * cols + col], factors[row * cols + col]);
        df[in_f] += term;
        dg[in_g] += term;
      }
    });
    const std::vector<sample_rows> all = samples();
    for (index_t sample = 0; sample < shape.batch; ++sample) {
      if (!all[sample].is_bad) continue;
      for (index_t i = f_place(sample, 0); i < f_place(sample + 1, 0); ++i) df[i] += NAN;
      for (index_t i = g_place(sample, 0); i < g_place(sample + 1, 0); ++i) dg[i] += NAN;
    }
    df_.expect(totals(df));
    dg_.expect(totals(dg));
  }

 private:
  [[nodiscard]] fo::extents f_shape() const { return {shape.batch * shape.max_frames, cols}; }
  [[nodiscard]] fo::extents g_shape() const { return {shape.batch * (shape.max_labels + 1), cols}; }
  [[nodiscard]] index_t f_place(index_t sample, index_t frame) const {
    return (sample * shape.max_frames + frame) * cols;
  }
  [[nodiscard]] index_t g_place(index_t sample, index_t position) const {
    return (sample * (shape.max_labels + 1) + position) * cols;
  }

  bool is_backward_;
  bool relu_;
  drawn_dropout dropout_;
  operand& nodes_;
  operand& f_;
  operand& g_;
  operand& df_;
  operand& dg_;
};

template <bool IsBackward, class T, class Node = T, class Gradient = T>
struct joint_form : joint_problem {
  joint_form(const problem_spec& spec, const lattice_shape& given)
      : joint_problem(spec, given, IsBackward, dtype_of<T>, dtype_of<Node>, dtype_of<Gradient>) {}

  template <class Context>
  fo::status call(Context& ctx, environment& env) const {
    return call_as<IsBackward, T, Node, Gradient>(ctx, env);
  }
};

}  // namespace fusedops_test
