#include "causal_attention.hpp"

#include <cmath>
#include <type_traits>
#include <vector>

#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
#include <fusedops/ops/rope/rope.hpp>

namespace trainer {
namespace {

constexpr double rope_base = 10000;
const fo::attention_options causal{.window = fo::causal};

/// Calls `call(size, rules)`. A small head pays for no larger one, and without dropout there is no rule to pay for.
template <class Call>
void with_kernels(index_t head_size, const fo::dropout_options& dropout, const Call& call) {
  const auto with_rules = [&](auto size) {
    if (dropout.probability == 0) return call(size, fo::score_rules());
    call(size, fo::score_rules(fo::attention_dropout{dropout.probability, dropout.key}));
  };
  if (head_size <= 64) return with_rules(std::integral_constant<int, 64>{});
  with_rules(std::integral_constant<int, largest_head_size>{});
}

}  // namespace

causal_attention::causal_attention(device& dev, const options& sizes)
    : dev_(&dev),
      context_(sizes.context),
      heads_(sizes.heads),
      kv_heads_(sizes.kv_heads),
      head_size_(sizes.head_size()),
      cosines_(dev.zeros<float>(context_, head_size_ / 2)),
      sines_(dev.zeros<float>(context_, head_size_ / 2)) {
  std::vector<float> cosines;
  std::vector<float> sines;
  for (index_t position = 0; position < context_; ++position) {
    for (index_t pair = 0; pair < cosines_.cols; ++pair) {
      const double frequency = std::pow(rope_base, -static_cast<double>(pair) / static_cast<double>(cosines_.cols));
      cosines.push_back(static_cast<float>(std::cos(static_cast<double>(position) * frequency)));
      sines.push_back(static_cast<float>(std::sin(static_cast<double>(position) * frequency)));
    }
  }
  dev.upload(cosines, flat(cosines_));
  dev.upload(sines, flat(sines_));

  // The queries look only at shapes and types.
  const auto shaped = [&](index_t heads) {
    return fo::heads<bf16>(nullptr, {sizes.batch, context_, heads, head_size_});
  };
  const fo::heads_view<bf16> q = shaped(heads_);
  const fo::heads_view<bf16> k = shaped(kv_heads_);
  const auto lse = fo::matrix<float>(nullptr, sizes.batch * heads_, context_);
  for (const float probability : {0.0F, static_cast<float>(sizes.dropout)}) {
    with_kernels(head_size_, {probability}, [&](auto size, const auto& rules) {
      dev.reserve_workspace(
          fo::attention_workspace_bytes<decltype(size)::value>(dev.ctx(), q, k, k, rules, q, lse, causal));
      dev.reserve_workspace(fo::attention_backward_workspace_bytes<decltype(size)::value>(dev.ctx(), q, q, k, k, rules,
                                                                                          q, lse, q, k, k, causal));
    });
  }
}

void causal_attention::forward(const activations& own, const fo::dropout_options& dropout) const {
  const context& ctx = dev_->ctx();
  const slices x = split(own.qkv);
  check(fo::rope(ctx, x.q, x.k, fo::rope_cos_sin(cosines_, sines_), x.q, x.k));
  with_kernels(head_size_, dropout, [&](auto size, const auto& rules) {
    check(
        fo::attention<decltype(size)::value>(ctx, x.q, x.k, x.v, rules, heads_in(own.out, 0, heads_), own.lse, causal));
  });
}

void causal_attention::backward(const activations& own, const fo::dropout_options& dropout, fo::matrix_view<bf16> d_out,
                                fo::matrix_view<bf16> d_qkv) const {
  const context& ctx = dev_->ctx();
  const slices x = split(own.qkv);
  const slices d = split(d_qkv);
  with_kernels(head_size_, dropout, [&](auto size, const auto& rules) {
    check(fo::attention_backward<decltype(size)::value>(ctx, heads_in(d_out, 0, heads_), x.q, x.k, x.v, rules,
                                                        heads_in(own.out, 0, heads_), own.lse, d.q, d.k, d.v, causal));
  });
  check(fo::rope_backward(ctx, d.q, d.k, fo::rope_cos_sin(cosines_, sines_), d.q, d.k));
}

fo::heads_view<bf16> causal_attention::heads_in(fo::matrix_view<bf16> matrix, index_t first, index_t count) const {
  return fo::heads(matrix.data + (first * head_size_), {matrix.rows / context_, context_, count, head_size_},
                   {context_ * matrix.stride, matrix.stride, head_size_});
}

causal_attention::slices causal_attention::split(fo::matrix_view<bf16> qkv) const {
  return {heads_in(qkv, 0, heads_), heads_in(qkv, heads_, kv_heads_), heads_in(qkv, heads_ + kv_heads_, kv_heads_)};
}

}  // namespace trainer
