// Runs the layer of moe_layer.hpp on random numbers. It builds as quickstart.cpp does; on Hopper, use -arch=sm_90a.
#include <algorithm>
#include <cmath>
#include <random>

#include "moe_layer.hpp"

namespace {

void randomize(fo::matrix_view<fo::bf16> matrix, float deviation) {
  static std::mt19937 generator;
  std::normal_distribution<float> normal(0, deviation);
  std::generate_n(matrix.data, matrix.rows * matrix.cols, [&] { return fo::bf16(normal(generator)); });
}

template <class T>
double dot(fo::matrix_view<T> a, fo::matrix_view<fo::bf16> b) {
  double sum = 0;
  for (fo::index_t i = 0; i < a.rows * a.cols; ++i)
    sum += static_cast<float>(a.data[i]) * static_cast<float>(b.data[i]);
  return sum;
}

}  // namespace

int main() {
  moe_layer layer{.tokens = 100, .width = 64, .hidden = 32, .experts = 16, .top_k = 2};
  const auto x = layer.memory.matrix<fo::bf16>(layer.tokens, layer.width);
  const auto y = layer.memory.matrix<fo::bf16>(layer.tokens, layer.width);
  const auto dx = layer.memory.matrix<fo::bf16>(layer.tokens, layer.width);
  randomize(x, 1);
  for (const auto& weight : {layer.router, layer.up, layer.down}) randomize(weight, 0.125F);

  // Ample here. `<op>_workspace_bytes` gives exact sizes, and so does the message of a call that has too little.
  const auto workspace = layer.memory.vector<char>(1 << 20);
  fo::context ctx;
  ctx.set_workspace(workspace.data, static_cast<std::size_t>(workspace.size));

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
