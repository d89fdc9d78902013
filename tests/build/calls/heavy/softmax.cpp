#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct softmax_with_dropout>& ctx, matrix<bf16> x, fo::heads_view<bf16> mask,
                matrix<bf16> y, const fo::dropout_options& dropout) {
  return fo::softmax(ctx, fo::masked(x, mask), fo::both(x, fo::dropped(y, dropout)));
}

fo::status call(const context<struct softmax_backward_with_dropout>& ctx, matrix<bf16> dy, matrix<bf16> y,
                const fo::dropout_options& dropout) {
  return fo::softmax_backward(ctx, fo::dropped(dy, dropout), y, dy);
}

fo::status call(const context<struct log_softmax_backward_mixed>& ctx, matrix<f16> dy, matrix<float> y) {
  return fo::log_softmax_backward(ctx, dy, y, dy);
}

fo::status call(const context<struct log_softmax_plain>& ctx, matrix<bf16> x) { return fo::log_softmax(ctx, x, x); }
