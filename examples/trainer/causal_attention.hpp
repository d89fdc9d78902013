// RoPE and causal attention over packed queries, keys and values. Their kernels are the slowest to compile, so they
// have a source file of their own.
#pragma once

#include <fusedops/core/heads.hpp>
#include <fusedops/ops/dropout/dropout.hpp>

#include "device.hpp"
#include "options.hpp"

namespace trainer {

/// Matrices have a row for each token of some whole sequences.
class causal_attention {
 public:
  /// What backward needs of forward.
  struct activations {
    fo::matrix_view<bf16> qkv;  ///< the heads of the queries, then those of the keys and of the values
    fo::matrix_view<bf16> out;
    fo::matrix_view<float> lse;  ///< [sequences * heads, context]

    [[nodiscard]] activations first(index_t tokens) const {
      return {first_rows(qkv, tokens), first_rows(out, tokens), first_rows(lse, lse.rows * tokens / out.rows)};
    }
  };

  causal_attention(device& dev, const options& sizes);

  [[nodiscard]] index_t qkv_width() const { return (heads_ + (2 * kv_heads_)) * head_size_; }

  /// Rotates the queries and keys in place.
  void forward(const activations& own, const fo::dropout_options& dropout) const;
  void backward(const activations& own, const fo::dropout_options& dropout, fo::matrix_view<bf16> d_out,
                fo::matrix_view<bf16> d_qkv) const;

 private:
  struct slices {
    fo::heads_view<bf16> q, k, v;
  };

  [[nodiscard]] fo::heads_view<bf16> heads_in(fo::matrix_view<bf16> matrix, index_t first, index_t count) const;
  [[nodiscard]] slices split(fo::matrix_view<bf16> qkv) const;

  const device* dev_;
  index_t context_;
  index_t heads_;
  index_t kv_heads_;
  index_t head_size_;
  fo::matrix_view<float> cosines_;  ///< [context, head size / 2]
  fo::matrix_view<float> sines_;
};

}  // namespace trainer
