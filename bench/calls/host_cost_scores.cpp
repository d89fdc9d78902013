#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/rope/rope.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "host_cost.hpp"

named_calls softmax_dropout_and_rope_calls(const setting* on, slabs in) {
  const auto heads = fo::heads(in.at<bf16>(0), {1, slabs::rows, 2, 128});
  const auto table = [=](int index) { return fo::matrix(in.at<bf16>(index), slabs::rows, 64); };
  return {
      {"softmax", [=] { return fo::softmax(on->context(), in.matrix(0), in.matrix(1)); }},
      {"softmax_backward",
       [=] { return fo::softmax_backward(on->context(), in.matrix(0), in.matrix(1), in.matrix(2)); }},
      {"dropout", [=] { return fo::dropout(on->context(), in.matrix(0), in.matrix(1), {}); }},
      {"rope", [=] { return fo::rope(on->context(), heads, fo::rope_cos_sin(table(1), table(2)), heads); }},
  };
}
