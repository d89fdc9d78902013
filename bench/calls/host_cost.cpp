// What a call costs the CPU, beside a bare launch. Measured in C++, where Python's own overhead cannot hide it.
#include <algorithm>
#include <array>
#include <chrono>
#include <fusedops/ops/activation/swiglu.hpp>
#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/multi_tensor/l2_norm.hpp>
#include <fusedops/ops/multi_tensor/scale_tensors.hpp>
#include <fusedops/ops/norm/layer_norm.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/optim/adamw.hpp>
#include <fusedops/ops/optim/lamb.hpp>

#include "host_cost.hpp"

namespace {

__global__ void empty_kernel() {}

/// Bursts are short enough that the launch queue never fills, so the CPU never waits for the GPU.
double median_microseconds(const std::function<fo::status()>& call, fo::stream_t stream) {
  constexpr int burst = 100;
  std::array<double, 51> samples{};
  for (double& sample : samples) {
    cudaStreamSynchronize(stream);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < burst; ++i) static_cast<void>(call());
    sample = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / burst;
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

}  // namespace

/// `memory` is 16 MiB of zeros on the device. Every call makes its own context, as a framework's binding would.
extern "C" const char* host_cost(const setting* on, const char* name, char* memory, double* microseconds) {
  const slabs in{memory};
  const auto labels = fo::vector(in.at<std::int64_t>(15), slabs::rows);
  std::array<fo::tensor_list<float>, 4> lists;
  for (int i = 0; i < 4; ++i) {
    const fo::vector_view<float> tensor = in.per_row(i);
    const fo::status made = fo::make_tensor_list(on->context(), &tensor, 1, in.at<char>(10 + i), 1 << 20, lists.at(i));
    if (!made.ok()) return report(made);
  }

  const auto bare_launch = [&] {
    empty_kernel<<<1, 32, 0, on->stream>>>();
    return fo::status{};
  };
  named_calls calls = {
      {"bare launch", bare_launch},
      {"rms_norm",
       [&] { return fo::rms_norm(on->context(), in.matrix(0), in.columns(1), in.matrix(2), {.eps = 1e-6F}); }},
      {"rms_norm_backward",
       [&] {
         return fo::rms_norm_backward(on->context(), in.matrix(0), in.matrix(1), in.columns(2), in.per_row(3),
                                      in.matrix(4), in.columns(5));
       }},
      {"layer_norm",
       [&] { return fo::layer_norm(on->context(), in.matrix(0), in.columns(1), in.columns(2), in.matrix(3)); }},
      {"layer_norm_backward",
       [&] {
         return fo::layer_norm_backward(on->context(), in.matrix(0), in.matrix(1), in.columns(2), in.per_row(3),
                                        in.per_row(4), in.matrix(5), in.columns(6), in.columns(7));
       }},
      {"swiglu", [&] { return fo::swiglu(on->context(), in.matrix(0), in.matrix(1), in.matrix(2)); }},
      {"swiglu_backward",
       [&] {
         return fo::swiglu_backward(on->context(), in.matrix(0), in.matrix(1), in.matrix(2), in.matrix(3),
                                    in.matrix(4));
       }},
      {"cross_entropy_with_grad",
       [&] {
         return fo::cross_entropy_with_grad(on->context(), in.matrix(0), labels, fo::vector(in.per_row(1).data, 1),
                                            in.matrix(2));
       }},
      {"embedding", [&] { return fo::embedding(on->context(), labels, in.matrix(0), in.matrix(1)); }},
      {"l2_norm", [&] { return fo::l2_norm(on->context(), lists[0], in.per_row(4).data); }},
      {"adamw",
       [&] { return fo::adamw(on->context(), lists[0], lists[1], lists[2], lists[3], labels.data + labels.size); }},
      {"lamb",
       [&] { return fo::lamb(on->context(), lists[0], lists[1], lists[2], lists[3], labels.data + labels.size); }},
      {"scale_tensors", [&] { return fo::scale_tensors(on->context(), lists[0], 0.5, lists[1]); }},
  };
  for (const auto more : {activation_and_fp8_calls, softmax_dropout_and_rope_calls, batch_norm_calls,
                          focal_and_transducer_calls, gemm_calls, attention_calls}) {
    for (auto& call : more(on, in)) calls.push_back(std::move(call));
  }
  for (const auto& [known, call] : calls) {
    if (known != name) continue;
    if (const char* problem = report(call())) return problem;
    *microseconds = median_microseconds(call, on->stream);
    return nullptr;
  }
  *microseconds = -1;
  return nullptr;
}
