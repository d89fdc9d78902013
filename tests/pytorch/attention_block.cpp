#include "../../examples/attention_block.hpp"

#include <utility>

#include "calls.hpp"

namespace {

/// The parameters lie one after another, in the order of their struct.
attention_block::parameters unpacked(fo::f16* next, index_t width) {
  const auto take = [&](index_t rows) { return fo::matrix(std::exchange(next, next + (rows * width)), rows, width); };
  const auto take_vector = [&](index_t rows) { return fo::vector(take(rows).data, rows * width); };
  return {take_vector(1), take_vector(1), take(3 * width), take_vector(3), take(width), take_vector(1)};
}

}  // namespace

extern "C" const char* both_passes(const setting* on, index_t tokens, index_t batch, index_t heads,
                                   const std::int32_t* lengths, fo::f16* x, fo::f16* parameters, fo::f16* dy,
                                   fo::f16* y, fo::f16* dx, fo::f16* gradients) {
  const attention_block block{tokens, batch, heads, 0, fo::vector(lengths, batch)};
  const auto rows_at = [&](fo::f16* data) { return fo::matrix(data, block.rows, block.width); };
  const attention_block::parameters p = unpacked(parameters, block.width);
  block.forward(on->context(), rows_at(x), p, rows_at(y));
  block.backward(on->context(), rows_at(dy), rows_at(x), p, rows_at(dx), unpacked(gradients, block.width));
  wait_for_device();
  return nullptr;
}
