#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "named_context.hpp"

fo::status call(const context<struct softmax_plain>& ctx, matrix<bf16> x, const fo::softmax_options& options) {
  return fo::softmax(ctx, x, x, options);
}

fo::status call(const context<struct softmax_backward_plain>& ctx, matrix<bf16> dy, matrix<bf16> y) {
  return fo::softmax_backward(ctx, dy, y, dy);
}

fo::status call(const context<struct softmax_with_dropout_single>& ctx, matrix<f16> x, fo::heads_view<float> mask,
                matrix<f16> y, const fo::dropout_options& dropout) {
  return fo::softmax<fo::fixed_width<2048>>(ctx, fo::masked(x, mask), fo::both(x, fo::dropped(y, dropout)));
}

fo::status call(const context<struct log_softmax_single>& ctx, matrix<float> x, matrix<bool> mask) {
  return fo::log_softmax<fo::fixed_width<32768>>(ctx, fo::masked(x, mask), x);
}
