// Runs the block of attention_block.hpp on random numbers, and checks each gradient by finite differences.
// It builds as quickstart.cpp does; on Hopper, use -arch=sm_90a.
#include "attention_block.hpp"

#include <cmath>

#include "numbers.hpp"

namespace {

using f16_matrix = attention_block::f16_matrix;

f16_matrix as_matrix(attention_block::f16_vector vector) { return fo::matrix(vector.data, 1, vector.size); }

attention_block::parameters allocate_parameters(arena& memory, fo::index_t width) {
  return {
      memory.vector<fo::f16>(width),     memory.vector<fo::f16>(width),        memory.matrix<fo::f16>(3 * width, width),
      memory.vector<fo::f16>(3 * width), memory.matrix<fo::f16>(width, width), memory.vector<fo::f16>(width)};
}

/// Moves `tensor` both ways along its gradient. The loss must change by as much as the gradient says.
template <class Loss>
void check_gradient(const char* name, f16_matrix tensor, f16_matrix gradient, Loss loss) {
  const std::vector<fo::f16> start(tensor.data, tensor.data + (tensor.rows * tensor.cols));
  // Each way then changes the loss by 25, of which the roundings to f16 blur about 0.1.
  const double step = 25 / dot(gradient, gradient);
  double predicted = 0;
  double measured = 0;
  for (const double sign : {1, -1}) {
    for (std::size_t i = 0; i < start.size(); ++i) {
      const double moved = static_cast<float>(start[i]) + (sign * step * static_cast<float>(gradient.data[i]));
      tensor.data[i] = fo::f16(static_cast<float>(moved));
    }
    predicted += sign * dot(tensor, gradient);
    measured += sign * loss();
  }
  std::copy(start.begin(), start.end(), tensor.data);
  std::printf("%-12s the loss changes by %8.3f, and its gradient says %8.3f\n", name, measured, predicted);
  require(std::fabs((measured / predicted) - 1) < 0.01, "the gradient is wrong");
}

}  // namespace

int main() {
  arena memory;
  const auto lengths = memory.vector<std::int32_t>(2);
  lengths.data[0] = 20;
  lengths.data[1] = 13;
  const attention_block block{.tokens = 20, .batch = 2, .heads = 2, .dropout = 0.1F, .key_lengths = lengths};
  const auto activations = [&] { return memory.matrix<fo::f16>(block.rows, block.width); };
  const f16_matrix x = activations();
  const f16_matrix y = activations();
  const f16_matrix dx = activations();
  const f16_matrix dy = activations();
  const attention_block::parameters p = allocate_parameters(memory, block.width);
  const attention_block::parameters d = allocate_parameters(memory, block.width);
  for (const f16_matrix& each : {x, dy, as_matrix(p.norm_weight)}) randomize(each, 1);
  for (const f16_matrix& each : {p.in_weight, p.out_weight}) randomize(each, 0.1F);
  for (const auto& bias : {p.norm_bias, p.in_bias, p.out_bias}) randomize(as_matrix(bias), 0.5F);

  const fo::context ctx = memory.context_with_workspace();
  const auto loss = [&] {  // its gradient by y is dy
    block.forward(ctx, x, p, y);
    wait_for_device();
    return dot(y, dy);
  };
  std::printf("loss: %.3f\n", loss());
  block.backward(ctx, dy, x, p, dx, d);
  wait_for_device();

  check_gradient("x", x, dx, loss);
  check_gradient("norm_weight", as_matrix(p.norm_weight), as_matrix(d.norm_weight), loss);
  check_gradient("norm_bias", as_matrix(p.norm_bias), as_matrix(d.norm_bias), loss);
  check_gradient("in_weight", p.in_weight, d.in_weight, loss);
  check_gradient("in_bias", as_matrix(p.in_bias), as_matrix(d.in_bias), loss);
  check_gradient("out_weight", p.out_weight, d.out_weight, loss);
  check_gradient("out_bias", as_matrix(p.out_bias), as_matrix(d.out_bias), loss);
}
