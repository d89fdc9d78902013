#include <fusedops/ops/activation/activate.hpp>
#include <fusedops/ops/activation/gated.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/quantize/dequantize.hpp>
#include <fusedops/ops/quantize/quantize.hpp>

#include "host_cost.hpp"
#include "quantized.hpp"

named_calls activation_and_fp8_calls(const setting* on, slabs in) {
  const auto x = in.matrix(0);
  const auto y = in.matrix(1);
  const auto q = [=] { return fp8_blocks(x.rows, x.cols, in.at<e4m3>(2), in.at<float>(3)); };
  const auto qt = [=] { return fp8_blocks(x.cols, x.rows, in.at<e4m3>(4), in.at<float>(5)); };
  const fo::act::gelu gelu;
  return {
      {"activate", [=] { return fo::activate(on->context(), gelu, x, y); }},
      {"gated_backward",
       [=] { return fo::gated_backward(on->context(), gelu, x, y, in.matrix(2), in.matrix(3), in.matrix(4)); }},
      {"quantize/1x128", [=] { return fo::quantize(on->context(), x, q()); }},
      {"quantize/1x128_both_directions",
       [=] { return fo::quantize(on->context(), x, fo::both(q(), fo::transposed(qt()))); }},
      {"dequantize/1x128", [=] { return fo::dequantize(on->context(), q(), y); }},
      {"rms_norm/1x128", [=] { return fo::rms_norm(on->context(), x, in.columns(1), q(), {.eps = 1e-6F}); }},
  };
}
