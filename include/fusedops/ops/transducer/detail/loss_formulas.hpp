// What comes before and after the lattice. With z a node's logits, m = max(z) and s = sum(exp(z - m)):
//
//   B = exp(z[blank] - m) / s                       Y = exp(z[label] - m) / s
//   b = alpha(t, u) B beta(t + 1, u) / beta(0, 0)   y = alpha(t, u) Y beta(t, u + 1) / beta(0, 0)
//   dz[j] = (b + y) exp(z[j] - m) / s - b [j = blank] - y [j = label]
//
// b and y are the shares of all paths that leave the node each way. Log-probabilities have m = 0 and s = 1, and their
// gradient lacks the first term. In both passes over the logits a team owns a row, which it reads only if it is a node.
#pragma once

#include "../../../device/rows/row_kernel.hpp"
#include "lattice.hpp"

FUSEDOPS_BEGIN_NAMESPACE
namespace FUSEDOPS_DETAIL {

/// Rows wait in shared memory, as softmax's do, which also moves an odd width in whole packs.
constexpr row_needs transducer_row_needs(int thread_packs) {
  row_needs own{true, formula_cost::heavy, 4};
  own.parked_packs = thread_packs;
  return own;
}

// A thread costs some 500 instructions beside its packs. The first pass only reads, and so has half the issue slots for
// each. One more than a power of two keeps a vocabulary of such a size, plus its blank, on the same team.
inline constexpr int edge_thread_packs = 17;
inline constexpr int gradient_thread_packs = 9;

/// All that a row's gradient needs beside its logits.
struct saved_node {
  float top;
  float inverse_sum;  ///< zero for log-probabilities
  float blank_share;
  float label_share;
};

inline constexpr index_t saved_floats_per_row = sizeof(saved_node) / sizeof(float);

/// What both passes know of a call.
template <class Label>
struct transducer_targets {
  sample_table table;
  matrix_view<const Label> labels;
  int classes;
  int blank;
  bool takes_softmax;
  std::uint32_t* fault_word;

  FUSEDOPS_DEVICE column_range columns_read(const lattice_node& node) const {
    return {0, takes_softmax && node.is_valid() ? classes : 0};
  }

  /// The blank stands in where the node has none.
  FUSEDOPS_DEVICE index_t label_at(const lattice_node& node) const {
    if (!node.is_valid() || !node.has_label()) return blank;
    return static_cast<index_t>(labels.data[node.sample * labels.stride + node.position]);
  }

  FUSEDOPS_DEVICE bool is_class(index_t label) const { return label >= 0 && label < classes; }

  FUSEDOPS_DEVICE void report_if_bad(index_t label) const {
    if (!is_class(label) && fault_word != nullptr) atomic_or(fault_word, fault::label_out_of_range);
  }
};

/// A formula bound to one row, for the row skeleton.
template <class Formula, class T>
struct formula_at_node {
  clipped_input<T> input;
  const Formula& formula;
  lattice_node node;

  template <class Row>
  FUSEDOPS_DEVICE void operator()(Row& row, detail::team& team) const {
    // The label only now, when the row's loads are on their way.
    formula.run(row, team, node, formula.targets.label_at(node), input.wanted.end > 0);
  }
};

template <class Formula>
FUSEDOPS_DEVICE auto bind_to_node(const Formula& formula, index_t row) {
  const lattice_node node = formula.targets.table.node_at(row);
  return formula_at_node<Formula, element_t<decltype(formula.input)>>{
      clipped(formula.input, formula.targets.columns_read(node)), formula, node};
}

/// The first pass: B and Y.
template <class T, class Label>
struct transducer_edges {
  static constexpr row_needs needs = transducer_row_needs(edge_thread_packs);

  matrix_input<T> input;
  transducer_targets<Label> targets;
  lattice_arrays arrays;
  saved_node* saved;  ///< null if only the loss is wanted

  [[nodiscard]] row_plan plan(const device_facts& facts, bool aligned) const {
    // Log-probabilities have no columns to sum, and so get the smallest team.
    const extents summed{input.view.rows, targets.takes_softmax ? input.view.cols : 0};
    row_needs own = needs;
    own.keeps_row = facts.async_copy;  // a single pass gains nothing else from shared memory
    return plan_rows(facts, summed, pack_size_for<T>(), aligned, own);
  }

  FUSEDOPS_DEVICE auto at_row(index_t row) const { return bind_to_node(*this, row); }

  template <class Row>
  FUSEDOPS_DEVICE void run(Row& row, detail::team& team, const lattice_node& node, index_t label, bool is_read) const {
    // Two loads of their own travel with the row's, and cost less than looking for them in every pack.
    T blank_logit{};
    T label_logit{};
    if (node.is_valid()) {
      const T* logits = input.view.data + row.walk().row() * input.view.stride;
      blank_logit = logits[targets.blank];
      label_logit = logits[targets.is_class(label) ? label : 0];
    }
    const softmax_terms terms = softmax_terms_of(row, team, is_read);
    if (!team.is_leader() || !node.is_valid()) return;

    const float top = is_read ? terms.top : 0;
    const float inverse_sum = is_read ? fast_reciprocal(terms.sum) : 1;
    const float label_factor = targets.is_class(label) ? inverse_sum : not_a_number();
    const int entry = lattice_entry(node.span, diagonal_line(node.span, node.frame + node.position), node.position);
    arrays.blank[entry] = probability::from_log(static_cast<float>(blank_logit) - top, inverse_sum);
    arrays.label[entry] = node.has_label() ? probability::from_log(static_cast<float>(label_logit) - top, label_factor)
                                           : probability::zero();
    if (saved != nullptr) {
      saved[row.walk().row()].top = top;
      saved[row.walk().row()].inverse_sum = is_read ? inverse_sum : 0;
    }
    targets.report_if_bad(label);
  }

 private:
  struct softmax_terms {
    float top, sum;
  };

  template <class Row>
  FUSEDOPS_DEVICE static softmax_terms softmax_terms_of(Row& row, detail::team& team, bool is_read) {
    constexpr int size = Row::pack_size;
    // The maximum starts finite, so that logits of -inf give exp(-inf), and never -inf minus -inf.
    constexpr float lowest = -FLT_MAX;
    softmax_terms own{lowest, 0};
    row.first_pass([&](const auto& at, floats<size> z) {
      if (!is_read) return;
      if (at.count < size) fill_from(z, at.count, -infinity());
      float top = own.top;
      FUSEDOPS_UNROLL
      for (int i = 0; i < size; ++i) top = fmaxf(top, z[i]);  // drops NaN, which still reaches the sum
      float sum = fast_exp(z[0] - top);
      FUSEDOPS_UNROLL
      for (int i = 1; i < size; ++i) sum += fast_exp(z[i] - top);
      own = {top, multiply_add(own.sum, fast_exp(own.top - top), sum)};
    });
    const float top = team.largest(own.top, lowest);
    return {top, team.sum(own.sum * fast_exp(own.top - top))};
  }
};

/// b and y. A thread has an entry of the lattice rather than a row, because it reads five of those and writes one row.
struct path_shares_kernel {
  static constexpr int max_threads = 256;

  sample_table table;
  lattice_arrays arrays;
  saved_node* saved;

  [[nodiscard]] launch_shape shape() const { return {ceil_div(index_t{table.rows}, max_threads), max_threads}; }

  FUSEDOPS_DEVICE void operator()(index_t block) const {
    const index_t index = block * max_threads + device::thread_index();
    if (index >= table.rows) return;
    const lattice_node place = table.node_at(index);
    if (!place.is_valid()) {
      saved[index] = {};
      return;
    }
    const sample_span& span = place.span;
    const int line = place.frame;
    const int frame = diagonal_line(span, line + span.frames - diagonal_line(span, place.position));
    const int entry = lattice_entry(span, line, place.position);
    const int below = lattice_entry(span, line + 1 < span.frames ? line + 1 : 0, place.position);
    const probability beyond = place.has_label() ? probability::zero() : probability::one();
    const probability after_blank = frame + 1 < span.frames ? arrays.beta[below] : beyond;
    const probability after_label = place.has_label() ? arrays.beta[below + 1] : probability::zero();
    const probability total = arrays.beta[span.first_row];
    const probability alpha = arrays.alpha[entry];
    const float blank_share = (alpha * arrays.blank[entry] * after_blank).share_of(total);
    const float label_share = (alpha * arrays.label[entry] * after_label).share_of(total);
    saved_node& own = saved[span.first_row + frame * table.pitch(span) + place.position];
    own.blank_share = blank_share;
    own.label_share = label_share;
  }
};

/// The factor on a sample's gradient.
struct sample_upstream {
  vector_view<const float> dloss;  ///< none, one value, or one for each sample
  scalar grad_scale;
  float per_sample;  ///< 1 / batch for a mean

  FUSEDOPS_DEVICE float_pair load(int sample) const {
    return {dloss.size == 0 ? 1 : dloss.data[dloss.size == 1 ? 0 : sample], grad_scale.get()};
  }
};

/// The second pass: dz.
template <class T, class Label, class Gradient>
struct transducer_gradient {
  static constexpr row_needs needs = transducer_row_needs(gradient_thread_packs);

  matrix_input<T> input;
  transducer_targets<Label> targets;
  const saved_node* saved;
  sample_upstream upstream;
  float clamp;
  matrix_output<Gradient> dlogits;

  FUSEDOPS_DEVICE auto at_row(index_t row) const { return bind_to_node(*this, row); }

  template <class Row>
  FUSEDOPS_DEVICE void run(Row& row, detail::team& team, const lattice_node& node, index_t label, bool is_read) const {
    constexpr int size = Row::pack_size;
    // A row that is not read is filled with its `per_exp`: zero, or NaN if its sample is.
    saved_node own{0, node.is_padding() ? 0 : not_a_number(), 0, 0};
    float_pair factors{0, 0};
    if (node.is_valid()) {
      own = saved[row.walk().row()];
      factors = upstream.load(node.sample);
    }
    row.first_pass([](const auto& /*at*/, const auto& /*z*/) {});
    team.await_other_blocks();  // a very wide row has a cluster, whose start nothing else here would complete

    const float scale = targets.is_class(label) ? factors.low * factors.high * upstream.per_sample : not_a_number();
    const float at_blank = own.blank_share * scale;
    const float at_label = own.label_share * scale;
    const float per_exp = (at_blank + at_label) * own.inverse_sum;
    const float limit = clamp * fabsf(scale);
    const auto label_col = static_cast<unsigned>(label);
    const auto blank_col = static_cast<unsigned>(targets.blank);
    const int label_pack = kept(static_cast<int>(label_col / size));
    row.output_pass(dlogits, [&](const auto& at, const floats<size>& z) {
      floats<size> dz = filled<size>(per_exp);
      if (is_read) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < size; ++i) dz[i] *= fast_exp(z[i] - own.top);
      }
      if (at.pack == static_cast<int>(blank_col / size)) subtract_at(dz, blank_col % size, at_blank);
      if (at.pack == label_pack) subtract_at(dz, label_col % size, at_label);
      if (clamp > 0) {
        FUSEDOPS_UNROLL
        for (int i = 0; i < size; ++i) dz[i] = clamped(dz[i], -limit, limit);  // keeps NaN
      }
      return dz;
    });
    if (team.is_leader()) targets.report_if_bad(label);
  }

 private:
  template <int Size>
  FUSEDOPS_DEVICE static void subtract_at(floats<Size>& values, unsigned place, float amount) {
    FUSEDOPS_UNROLL
    for (int i = 0; i < Size; ++i) values[i] -= i == static_cast<int>(place) ? amount : 0;
  }
};

}  // namespace detail
FUSEDOPS_END_NAMESPACE
