// With m the mask's factors:
//
//   y = m x          dx = m dy          y = residual + m (x + bias)
//
// Each is a source for map.hpp, so the output decides who owns what. The last is also an input for the norms.
#pragma once

#include "../../../device/map.hpp"
#include "../../../scaling/quantized.hpp"
#include "../../support.hpp"
#include "mask.hpp"

FUSEDOPS_BEGIN_NAMESPACE
// Not hidden: public functions return these.
namespace detail {

/// Left to itself, nvcc saves registers by issuing the loads only after it has drawn the mask.
inline constexpr int dropout_blocks = 4;

/// m (x + bias), waiting for its residual.
template <class X, class Bias>
struct dropped_branch {
  matrix_view<const X> x;
  vector_view<const Bias> bias;
  dropout_mask mask;
};

template <class X, class Bias, class Residual>
struct residual_dropout {
  using value_type = float;
  static constexpr int pack_size = pack_size_for<X, Residual>();
  static constexpr int lines = 2;
  static constexpr int min_blocks = dropout_blocks;
  dropped_branch<X, Bias> branch;
  matrix_view<const Residual> residual;

  template <int Size>
  struct loaded {
    pack<X, Size> x;
    pack<Residual, Size> residual;
  };

  template <class Arch, class Result>
  static constexpr bool require_types() {
    return require_support<op::dropout, Arch, X, Bias, Residual, Result>();
  }

  FUSEDOPS_HOST_DEVICE extents shape() const { return shape_of(branch.x); }

  void declare(operands& call, const char* name) const {
    const extents model = shape();
    call.require(!is_given(branch.bias) || branch.bias.size == model.cols,
                 "bias has %lld elements, %s has %lld columns", branch.bias.size, name, model.cols);
    require_same_shape(call, "residual", shape_of(residual), name, model);
    call.reads(name, branch.x);
    call.reads("bias", branch.bias);
    call.reads("residual", residual);
    branch.mask.declare(call);
  }

  template <class Site>
  FUSEDOPS_DEVICE loaded<Site::size> load(const Site& at) const {
    return {load_pack(branch.x, at), load_pack(residual, at)};
  }

  template <class Site>
  FUSEDOPS_DEVICE floats<Site::size> sum(const Site& at, const loaded<Site::size>& own) const {
    const floats<Site::size> bias = to_floats(load_pack(branch.bias, at));
    const floats<Site::size> factor = branch.mask.factors(at);
    const floats<Site::size> x = to_floats(own.x);
    floats<Site::size> total = to_floats(own.residual);
    FUSEDOPS_UNROLL
    for (int i = 0; i < Site::size; ++i) total[i] = multiply_add(x[i] + bias[i], factor[i], total[i]);
    return total;
  }

  /// Elements that do not exist are sums of zeros, as a cell needs them.
  template <class Site>
  FUSEDOPS_DEVICE pack<float, Site::size> finish(const Site& at, const loaded<Site::size>& own) const {
    return to_pack<float>(sum(at, own));
  }

  FUSEDOPS_DEVICE residual_dropout for_cell() const {
    return {{branch.x, branch.bias, branch.mask.with_key_read()}, residual};
  }
  FUSEDOPS_DEVICE residual_dropout for_row(row_number row) const {
    return {{only_row(branch.x, row.index), branch.bias, branch.mask.with_key_read()}, only_row(residual, row.index)};
  }
};

/// A norm's input. It gives the sum as rounded, so that backward sees the values that were normalized.
template <class X, class Bias, class Residual, class Sum>
struct residual_dropout_input {
  using value_type = Sum;
  static constexpr int load_batch = 1;
  residual_dropout<X, Bias, Residual> terms;
  matrix_view<Sum> sum;

  FUSEDOPS_HOST_DEVICE extents shape() const { return terms.shape(); }

  void declare(operands& call, const char* name) const {
    static_assert(are_floating<X, Bias, Residual, Sum>, "fusedops: add_residual takes views of float, f16 or bf16");
    terms.declare(call, name);
    require_same_shape(call, "sum", shape_of(sum), name, shape());
    call.writes("sum", sum);
  }

  template <class Site>
  FUSEDOPS_DEVICE pack<Sum, Site::size> load(const Site& at) const {
    return to_pack<Sum>(terms.sum(at, terms.load(at)));
  }
  template <class Site>
  FUSEDOPS_DEVICE void after_load(const Site& at, const pack<Sum, Site::size>& total) const {
    store_pack(sum, at, total);
  }
  template <class Site>
  FUSEDOPS_DEVICE pack<Sum, Site::size> reload(const Site& at) const {
    return load_pack(sum, at);
  }

  FUSEDOPS_DEVICE residual_dropout_input for_row(row_number row) const {
    return {terms.for_row(row), only_row(sum, row.index)};
  }
  FUSEDOPS_DEVICE void prefetch(const row_slice& slice) const {
    prefetch_slice(terms.branch.x, slice);
    prefetch_slice(terms.residual, slice);
  }
};

}  // namespace detail

namespace FUSEDOPS_DETAIL {

template <class Input>
struct plain_dropout {
  using value_type = float;
  static constexpr int pack_size = input_pack_size<Input>;
  static constexpr int lines = 4;
  static constexpr int min_blocks = dropout_blocks;
  Input input;
  dropout_mask mask;

  template <class Arch, class Result>
  static constexpr bool require_types() {
    return require_support<op::dropout, Arch, element_t<Input>, Result>();
  }

  FUSEDOPS_HOST_DEVICE extents shape() const { return input.shape(); }

  void declare(operands& call, const char* name) const {
    input.declare(call, name);
    mask.declare(call);
  }

  template <class Site>
  FUSEDOPS_DEVICE auto load(const Site& at) const {
    return start_load(input, at);
  }

  /// Elements that do not exist stay zero, as a cell needs them.
  template <class Site, class Loaded>
  FUSEDOPS_DEVICE pack<float, Site::size> finish(const Site& at, const Loaded& own) const {
    return to_pack<float>(mask.apply(at, finish_load(input, at, own)));
  }

  FUSEDOPS_DEVICE plain_dropout for_cell() const { return {input, mask.with_key_read()}; }
};

template <class X>
plain_dropout<input_t<X>> bind_dropout(const X& x, const dropout_options& options) {
  return {as_input(x), dropout_mask(options)};
}

template <class Y>
constexpr bool require_no_bias_grad() {
  static_assert(!has_sums<Y>, "fusedops: a bias gradient cannot be fused into a forward pass; wrap the backward's dx");
  return !has_sums<Y>;
}

struct dropout_names {
  const char* op;
  const char* input;
  const char* output;
};

template <class Width, class Arch, class Source, class Y>
status run_dropout(const basic_context<Arch>& ctx, const dropout_names& names, const Source& source, const Y& y) {
  if constexpr (Source::template require_types<Arch, written_t<Y>>() && require_one_read<Y>()) {
    auto output = as_output(y);
    call op(ctx, names.op, map_pack_size<Source, output_t<Y>>());
    source.declare(op, names.input);
    declare_output(op, names.output, output, names.input, source.shape());
    if (!op.ok()) return op.result();
    workspace_claims claims = op.claims();
    claim_for(output, claims);
    op.uses_workspace(claims.needed());
    launch_map<Width>(op, source, output);
    return op.result();
  } else {
    return {};
  }
}

}  // namespace detail
FUSEDOPS_END_NAMESPACE
