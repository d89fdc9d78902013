// Runs the layer of moe_layer.hpp on random numbers. It builds as quickstart.cpp does; on Hopper, use -arch=sm_90a.
#include <cmath>

#include "moe_layer.hpp"
#include "numbers.hpp"

int main() {
  moe_layer layer{.tokens = 100, .width = 64, .hidden = 32, .experts = 16, .top_k = 2};
  const auto x = layer.memory.matrix<fo::bf16>(layer.tokens, layer.width);
  const auto y = layer.memory.matrix<fo::bf16>(layer.tokens, layer.width);
  const auto dx = layer.memory.matrix<fo::bf16>(layer.tokens, layer.width);
  randomize(x, 1);
  for (const auto& weight : {layer.router, layer.up, layer.down}) randomize(weight, 0.125F);

  const fo::context ctx = layer.memory.context_with_workspace();
  layer.forward(ctx, x, y);
  layer.backward(ctx, /*dy=*/y, x, dx);  // the loss is half the sum of the squares of y
  wait_for_device();

  std::printf("rows of each expert:");
  for (fo::index_t e = 0; e < layer.experts; ++e) std::printf(" %d", layer.group_sizes.data[e]);
  std::printf("\nauxiliary loss: %.4f\n", static_cast<double>(*layer.rule.aux_loss.data));

  // y is linear in `down`, so these two must agree.
  const double squares = dot(y, y);
  const double from_gradient = dot(layer.d_down, layer.down);
  std::printf("y . y = %.1f, and d_down . down = %.1f\n", squares, from_gradient);
  require(std::fabs((from_gradient / squares) - 1) < 0.01, "the gradient is wrong");
}
