// A call of each row of cmake/precompiled/calls.cmake, as a user would write it. After each, prints a hash of all
// tensors.
#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/activation/gated.hpp>
#include <fusedops/ops/activation/swiglu.hpp>
#include <fusedops/ops/attention/attention.hpp>
#include <fusedops/ops/attention/attention_backward.hpp>
#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>
#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/gemm/linear.hpp>
#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/loss/linear_cross_entropy.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/optim/adam.hpp>
#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/lamb.hpp>
#include <fusedops/ops/optim/sgd.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>
#include <fusedops/ops/rope/rope.hpp>
#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>
#include <fusedops/scaling/quantized.hpp>
#include <string_view>
#include <vector>

#include "shared_array.hpp"

namespace fo = fusedops;

namespace {

using fo::bf16;
constexpr fo::index_t rows = 8;
constexpr fo::index_t cols = 64;

std::vector<std::string_view>& tensors() {
  static std::vector<std::string_view> all;
  return all;
}

template <class T>
T* untracked(fo::index_t count) {
  return reinterpret_cast<T*>(shared_array(count * static_cast<fo::index_t>(sizeof(T)) / 4 + 1, 0));
}

template <class T>
T* zeros(fo::index_t count) {
  T* data = untracked<T>(count);
  tensors().emplace_back(reinterpret_cast<const char*>(data), static_cast<std::size_t>(count) * sizeof(T));
  return data;
}

/// Values in (0, 1], which differ from one tensor to the next.
template <class T>
T* values(fo::index_t count) {
  T* data = zeros<T>(count);
  const auto start = static_cast<fo::index_t>(tensors().size());
  for (fo::index_t i = 0; i < count; ++i) data[i] = static_cast<T>(static_cast<float>((start + i * i) % 61 + 1) / 61);
  return data;
}

template <class T = bf16>
fo::matrix_view<T> matrix(fo::index_t row_count = rows, fo::index_t col_count = cols) {
  return fo::matrix(values<std::remove_const_t<T>>(row_count * col_count), row_count, col_count);
}

template <class T = bf16>
fo::vector_view<T> vector(fo::index_t size = cols) {
  return fo::vector(values<std::remove_const_t<T>>(size), size);
}

template <class T = bf16>
fo::heads_view<T> heads() {
  return fo::heads(values<std::remove_const_t<T>>(rows * cols), {1, rows, 1, cols});
}

template <class T>
fo::vector_view<T> counting(fo::index_t size, T first) {
  T* data = zeros<T>(size);
  for (fo::index_t i = 0; i < size; ++i) data[i] = static_cast<T>(first + i);
  return fo::vector(data, size);
}

template <class Mode>
fo::quantized_view<fo::e4m3, Mode> fp8(fo::index_t row_count = rows, fo::index_t col_count = cols) {
  return fo::quantized<Mode>(fo::matrix(zeros<fo::e4m3>(row_count * col_count), row_count, col_count),
                             vector<float>(fo::scale_count<Mode>(row_count, col_count)));
}

void require_ok(const fo::status& result) {
  if (result.ok()) return;
  std::puts(result.message());
  std::exit(1);
}

template <class T>
fo::tensor_list<T> list(const fo::context& ctx) {
  const fo::vector_view<T> tensor = vector<T>();
  const std::size_t bytes = fo::tensor_list_bytes(1);
  fo::tensor_list<T> result;
  require_ok(fo::make_tensor_list(ctx, &tensor, 1, untracked<char>(static_cast<fo::index_t>(bytes)), bytes, result));
  return result;
}

std::size_t hash_of_tensors() {
  wait_for_kernels();
  std::size_t hash = 0;
  for (const std::string_view bytes : tensors()) hash = hash * 31 + std::hash<std::string_view>{}(bytes);
  return hash;
}

template <class Size, class Op, class... Arguments>
void call(fo::context ctx, const char* name, const Size& size, const Op& op, const Arguments&... arguments) {
  const std::size_t bytes = size(ctx, arguments...);
  ctx.set_workspace(untracked<char>(static_cast<fo::index_t>(bytes)), bytes);
  const std::size_t before = hash_of_tensors();
  require_ok(op(ctx, arguments...));
  std::printf("%s %zx %zx\n", name, before, hash_of_tensors());
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name templates
#define FUNCTION(name) [](const auto&... all) { return fo::name(all...); }
#define CALL(name, ...) \
  call(ctx, #name, [](const auto&... /*all*/) { return std::size_t{0}; }, FUNCTION(name), __VA_ARGS__)
#define CALL_WITH_WORKSPACE(name, ...) call(ctx, #name, FUNCTION(name##_workspace_bytes), FUNCTION(name), __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

using blocks = fo::block_scaled<1, 128>;

void norms(const fo::context& ctx) {
  const auto x = matrix<const bf16>();
  const auto stats = vector<float>(rows);
  CALL(rms_norm, x, vector<const bf16>(), matrix());
  CALL(rms_norm, fo::add_residual(x, matrix(), matrix()), vector(), fp8<blocks>());
  CALL_WITH_WORKSPACE(rms_norm_backward, fo::with_residual_grad(matrix(), x), x, vector(), stats, matrix(),
                      vector<float>());
  CALL_WITH_WORKSPACE(rms_norm_backward, matrix(), x, fo::none, stats, matrix(), fo::none);
  CALL(layer_norm, x, vector(), vector<const bf16>(), matrix());
  CALL_WITH_WORKSPACE(layer_norm_backward, matrix(), x, vector(), stats, stats, matrix(), vector(), vector());
}

void activations(const fo::context& ctx) {
  const auto x = matrix<const bf16>();
  const auto packed = matrix(rows, 2 * cols);
  CALL(activate, fo::act::gelu{}, x, matrix());
  CALL_WITH_WORKSPACE(activate_backward, fo::act::relu{}, matrix(), x, matrix());
  CALL(gated, fo::act::gelu_tanh{}, x, matrix(), matrix());
  CALL(gated, fo::act::silu{}, packed, matrix());
  CALL_WITH_WORKSPACE(gated_backward, fo::act::gelu{}, x, matrix(), matrix(), matrix(), matrix());
  CALL_WITH_WORKSPACE(gated_backward, fo::act::gelu{}, x, packed, matrix(rows, 2 * cols));
  CALL(swiglu, x, matrix(), fp8<blocks>());
  CALL(swiglu, packed, matrix());
  CALL_WITH_WORKSPACE(swiglu_backward, x, matrix(), matrix(), matrix(), matrix());
  CALL_WITH_WORKSPACE(swiglu_backward, x, packed, matrix(rows, 2 * cols));
  CALL(softmax, x, matrix());
  CALL(softmax_backward, matrix(), x, matrix());
  CALL(log_softmax, matrix(), matrix());
  CALL(log_softmax_backward, x, matrix(), matrix());
}

void lookups_and_losses(const fo::context& ctx) {
  const auto x = matrix<const bf16>();
  const auto table = matrix(cols, cols);
  const auto labels = counting<std::int64_t>(rows, 3);
  CALL(embedding, labels, table, matrix());
  CALL_WITH_WORKSPACE(embedding_backward, x, counting<std::int32_t>(rows, 1), matrix<float>(cols, cols));
  CALL_WITH_WORKSPACE(cross_entropy, x, labels, vector<float>(1));
  CALL_WITH_WORKSPACE(cross_entropy_with_grad, matrix(), labels, vector<float>(1), matrix());
  CALL_WITH_WORKSPACE(cross_entropy_backward, vector<float>(1), x, labels, vector<float>(rows), matrix());
  CALL_WITH_WORKSPACE(linear_cross_entropy, x, table, labels, vector<float>(1));
  CALL_WITH_WORKSPACE(linear_cross_entropy_with_grad, x, table, labels, vector<float>(1), matrix(), matrix(cols, cols));
}

void casts(const fo::context& ctx) {
  const auto q = fp8<fo::tensor_scaled>();
  CALL_WITH_WORKSPACE(quantize, matrix(), q);
  CALL_WITH_WORKSPACE(quantize, matrix<const bf16>(), fo::both(fp8<blocks>(), fo::transposed(fp8<blocks>(cols, rows))));
  CALL(dequantize, q, matrix());
}

void products(const fo::context& ctx) {
  const auto x = matrix();
  const auto weight = matrix<const bf16>(cols, cols);
  const auto sizes = counting<std::int32_t>(2, 3);
  CALL(gemm, x, fo::transposed(weight), matrix<float>());
  CALL(linear, x, weight, vector(), matrix());
  CALL_WITH_WORKSPACE(linear_backward, matrix(), x, weight, matrix(), matrix<float>(cols, cols), vector<float>());
  CALL_WITH_WORKSPACE(grouped_gemm, x, fo::transposed(matrix(2 * cols, cols)), sizes, matrix());
  CALL_WITH_WORKSPACE(grouped_gemm_weight_grad, matrix(), x, sizes, matrix(2 * cols, cols));
}

void attention(const fo::context& ctx) {
  const auto q = heads<const bf16>();
  const auto k = heads();
  const auto v = heads();
  const auto angles = fo::rope_angles(matrix<float>(rows, cols / 2));
  const auto cos_sin = fo::rope_cos_sin(matrix<float>(rows, cols / 2), matrix<float>(rows, cols / 2));
  CALL(rope, q, angles, heads());
  CALL(rope, q, k, cos_sin, heads(), heads());
  CALL(rope_backward, k, cos_sin, heads());
  CALL(rope_backward, q, k, angles, heads(), heads());

  const auto out = heads();
  const auto lse = matrix<float>(1, rows);
  call(ctx, "attention", FUNCTION(attention_workspace_bytes<cols>), FUNCTION(attention<cols>), q, k, v, out, lse);
  call(ctx, "attention_backward", FUNCTION(attention_backward_workspace_bytes<cols>),
       FUNCTION(attention_backward<cols>), heads(), q, k, v, out, lse, heads(), heads(), heads());
}

void optimizers(const fo::context& ctx) {
  const auto grads = list<const bf16>(ctx);
  const auto params = list<bf16>(ctx);
  const auto with_master = fo::with_master(params, list<float>(ctx));
  const auto first = list<float>(ctx);
  const auto second = list<float>(ctx);
  auto* step = zeros<std::int64_t>(1);
  CALL(adam, grads, params, first, second, step);
  CALL(adamw, list<float>(ctx), with_master, first, second, step);
  CALL_WITH_WORKSPACE(lamb, grads, with_master, first, second, step);
  CALL(sgd, grads, params, fo::none, step);
  CALL_WITH_WORKSPACE(l2_norm, grads, zeros<float>(1));
  CALL_WITH_WORKSPACE(l2_norm, params, zeros<float>(1), fo::l2_norm_options{});
}

}  // namespace

int main() {
  const fo::context ctx;
  for (const auto family : {norms, activations, lookups_and_losses, casts, products, attention, optimizers})
    family(ctx);
}
