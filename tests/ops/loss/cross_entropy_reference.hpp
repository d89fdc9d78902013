// Cross entropy and its gradient, in float64.
#pragma once

#include <fusedops/ops/loss/options.hpp>

#include "support/bounded.hpp"

namespace fusedops_test {

class cross_entropy_reference {
 public:
  /// It ignores the options' pointers and `grad_scale`.
  cross_entropy_reference(const numbers& logits, const numbers& labels, index_t cols,
                          const fo::cross_entropy_options& options)
      : options_(options), cols_(cols), classes_(options.num_classes > 0 ? options.num_classes : cols) {
    for (std::size_t row = 0; row < labels.size(); ++row) {
      rows_.push_back(softmax_of(logits.data() + row * cols, static_cast<index_t>(labels[row])));
      counted_ += is_ignored(rows_.back()) ? 0 : 1;
    }
  }

  [[nodiscard]] expectation logsumexps() const {
    expectation results;
    for (const softmax& row : rows_) results.push_back(row.logsumexp);
    return results;
  }

  /// One for each row, or the one sum or mean.
  [[nodiscard]] expectation losses() const {
    expectation results;
    bounded_sum sum;
    for (const softmax& row : rows_) sum += results.emplace_back(loss_of(row));
    if (options_.reduction == fo::reduction::none) return results;
    return {options_.reduction == fo::reduction::sum ? sum.total() : sum.total() / counted_};
  }

  /// `dloss` has the shape of the losses. If `saved_logsumexps` is not empty, probabilities are taken from it.
  [[nodiscard]] expectation gradient(const numbers& dloss, double grad_scale, const numbers& saved_logsumexps) const {
    expectation results(rows_.size() * cols_);
    for (std::size_t r = 0; r < rows_.size(); ++r) {
      const softmax& row = rows_[r];
      if (is_ignored(row)) continue;
      bounded scale = bounded(grad_scale) * dloss[dloss.size() == 1 ? 0 : r];
      if (options_.reduction == fo::reduction::mean) scale = scale / counted_;
      if (is_bad(row)) scale = NAN;
      const bool is_saved = !saved_logsumexps.empty();
      const bounded logsumexp = is_saved ? saved_logsumexps[r] : row.logsumexp;
      const bounded per_probability = options_.z_loss > 0 ? scale * (1 + 2 * options_.z_loss * logsumexp) : scale;
      const bounded per_class = scale * options_.label_smoothing / static_cast<double>(classes_);
      for (index_t j = 0; j < classes_; ++j) {
        const bounded probability = is_saved ? exponential(row.z[j] - logsumexp) : row.exps[j] / row.exp_sum;
        bounded dz = per_probability * probability - per_class;
        if (j == row.label) dz = dz - scale * (1 - bounded(options_.label_smoothing));
        results[r * cols_ + j] = options_.soft_cap > 0 ? dz * slope_of_cap(row.z[j]) : dz;
      }
    }
    return results;
  }

 private:
  struct softmax {
    index_t label = 0;
    double top = -HUGE_VAL;
    expectation z, exps;
    bounded exp_sum, logsumexp;
  };

  [[nodiscard]] bool is_ignored(const softmax& row) const { return row.label == options_.ignore_index; }
  [[nodiscard]] bool is_bad(const softmax& row) const {
    return !is_ignored(row) && (row.label < 0 || row.label >= classes_);
  }

  [[nodiscard]] bounded slope_of_cap(bounded z) const {
    const bounded ratio = z / options_.soft_cap;
    return 1 - ratio * ratio;
  }

  [[nodiscard]] softmax softmax_of(const double* logits, index_t label) const {
    softmax row;
    row.label = label;
    row.z.assign(logits, logits + classes_);
    row.exps.reserve(classes_);
    for (bounded& z : row.z) {
      if (options_.soft_cap > 0) z = options_.soft_cap * hyperbolic_tangent(z / options_.soft_cap);
      if (z.value > row.top) row.top = z.value;
    }
    bounded_sum sum;
    for (const bounded& z : row.z) sum += row.exps.emplace_back(exponential(z - row.top));
    row.exp_sum = sum.total();
    row.logsumexp = row.top + logarithm(row.exp_sum);
    return row;
  }

  [[nodiscard]] bounded loss_of(const softmax& row) const {
    if (is_ignored(row)) return 0;
    if (is_bad(row)) return NAN;
    const bounded smoothing = options_.label_smoothing;
    bounded loss = logarithm(row.exp_sum) + (1 - smoothing) * (row.top - row.z[row.label]);
    if (smoothing.value > 0) {
      bounded_sum sum;
      for (const bounded& z : row.z) sum += z;
      loss = loss + smoothing * (row.top - sum.mean());
    }
    return options_.z_loss > 0 ? loss + options_.z_loss * row.logsumexp * row.logsumexp : loss;
  }

  fo::cross_entropy_options options_;
  index_t cols_;
  index_t classes_;
  std::vector<softmax> rows_;
  double counted_ = 0;
};

}  // namespace fusedops_test
