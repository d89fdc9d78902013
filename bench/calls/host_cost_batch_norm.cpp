#include <fusedops/ops/batch_norm/batch_norm.hpp>

#include "host_cost.hpp"

named_calls batch_norm_calls(const setting* on, slabs in) {
  const auto channels = [=](int index) { return fo::vector(in.at<float>(index), slabs::cols); };
  return {
      {"batch_norm",
       [=] { return fo::batch_norm(on->context(), in.matrix(0), channels(1), channels(2), in.matrix(3)); }},
      {"batch_norm_backward",
       [=] {
         return fo::batch_norm_backward(on->context(), in.matrix(0), in.matrix(1), channels(2), channels(3),
                                        channels(4), channels(5), in.matrix(6), channels(7), channels(8));
       }},
  };
}
