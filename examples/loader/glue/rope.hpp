#pragma once

#include <fusedops/ops/rope/rope.hpp>

#include "call.hpp"

namespace glue {

/// Both passes, for one tensor or two: they are the same kernels.
template <class X, class Table>
struct rope {
  input<X> q, k;
  input<Table> cos, sin;
  input<void> positions;
  input<int32_t> starts;
  output<X> q_out, k_out;
  double interleaved, backward, has_k, position_bytes;

  fo::status operator()(const pass& how) const {
    const auto table = fo::rope_cos_sin(cos.matrix(), sin.matrix());
    if (has_k != 0) return turn(how, q.heads(), k.heads(), table, q_out.heads(), k_out.heads());
    return turn(how, q.heads(), table, q_out.heads());
  }

  template <class Index>
  [[nodiscard]] fo::position_ids ids() const {
    return fo::matrix(static_cast<const Index*>(positions.data), positions.rows(), positions.cols(),
                      positions.strides[2]);
  }

  template <class... Arguments>
  [[nodiscard]] fo::status turn(const pass& how, const Arguments&... arguments) const {
    fo::rope_options options;
    options.interleaved = interleaved != 0;
    options.positions = position_bytes == 8 ? ids<int64_t>() : ids<int32_t>();
    options.starts = starts.vector();
    return backward != 0 ? GLUE_RUN(how, rope_backward, arguments..., options)
                         : GLUE_RUN(how, rope, arguments..., options);
  }
};

}  // namespace glue
