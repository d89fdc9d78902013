#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct dropout_in_layer_norm>& ctx, matrix<bf16> x, vector<bf16> weight,
                matrix<bf16> residual, const fo::dropout_options& options) {
  return fo::layer_norm(ctx, fo::add_residual(fo::dropped(x, weight, options), residual, residual), weight, weight, x);
}
