// usage: moe_graph TOKENS WIDTH HIDDEN EXPERTS TOP_K REPLAYS <inputs >results
// Captures both passes of the example's layer as one graph, before it has seen any data, and replays that for
// moe_graph_test.py. A capture fails if anything in it waits for the device.
#include <cstring>
#include <string>

#include "../../examples/moe_layer.hpp"
#include "../../examples/trainer/runtime.hpp"

namespace {

template <class T>
std::size_t bytes_of(fo::matrix_view<T> matrix) {
  return static_cast<std::size_t>(matrix.rows * matrix.cols) * sizeof(T);
}

template <class T>
fo::matrix_view<T> row(fo::vector_view<T> vector) {
  return fo::matrix(vector.data, 1, vector.size);
}

// System calls may not reach managed memory, hence the copies.
void read(fo::matrix_view<fo::bf16> matrix) {
  std::vector<char> bytes(bytes_of(matrix));
  require(std::fread(bytes.data(), bytes.size(), 1, stdin) == 1, "the input is too short");
  std::memcpy(static_cast<void*>(matrix.data), bytes.data(), bytes.size());
}

/// Poisons the matrix afterwards, so that the next replay must write all of it.
template <class T>
void write(fo::matrix_view<T> matrix) {
  std::vector<char> bytes(bytes_of(matrix));
  std::memcpy(bytes.data(), matrix.data, bytes.size());
  require(std::fwrite(bytes.data(), bytes.size(), 1, stdout) == 1, "cannot write the results");
  std::memset(static_cast<void*>(matrix.data), 0xFF, bytes.size());
}

void run(moe_layer layer, fo::index_t replays) {
  const auto activations = [&] { return layer.memory.matrix<fo::bf16>(layer.tokens, layer.width); };
  const auto x = activations();
  const auto y = activations();
  const auto dy = activations();
  const auto dx = activations();
  const auto workspace = layer.memory.vector<char>(16 << 20);
  const auto faults = layer.memory.vector<std::uint32_t>(1);
  *faults.data = 0;

  const trainer::runtime::owner stream = trainer::runtime::create_stream();
  fo::context ctx{static_cast<fo::stream_t>(stream.get())};
  ctx.set_workspace(workspace.data, static_cast<std::size_t>(workspace.size));
  ctx.set_fault_word(faults.data);
  const trainer::runtime::work replay = trainer::runtime::capture(ctx.stream(), [&] {
    layer.forward(ctx, x, y);
    layer.backward(ctx, dy, x, dx);
  });

  for (const auto& weight : {layer.router, layer.up, layer.down}) read(weight);
  for (fo::index_t i = 0; i < replays; ++i) {
    read(x);
    read(dy);
    replay();
    wait_for_device();
    require(*faults.data == 0, "a kernel set the fault word");
    write(row(layer.group_sizes));
    write(row(layer.rule.aux_loss));
    for (const auto& result : {y, dx}) write(result);
    for (const auto& gradient : {layer.d_router, layer.d_up, layer.d_down}) write(gradient);
  }
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 7, "usage: moe_graph TOKENS WIDTH HIDDEN EXPERTS TOP_K REPLAYS");
  try {
    const auto number = [&](int index) { return fo::index_t{std::stoll(argv[index])}; };
    run({number(1), number(2), number(3), number(4), number(5)}, number(6));
  } catch (const std::exception& error) {
    require(false, error.what());
  }
}
