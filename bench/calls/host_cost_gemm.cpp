#include <fusedops/ops/gemm/grouped_gemm.hpp>

#include "host_cost.hpp"

named_calls gemm_calls(const setting* on, slabs in) {
  constexpr index_t groups = 4;
  constexpr index_t outputs = 32;
  const auto w = fo::matrix(in.at<bf16>(1), groups * outputs, slabs::cols);
  const auto sizes = fo::vector(in.at<std::int64_t>(15), groups);
  const auto y = fo::matrix(in.at<bf16>(2), slabs::rows, outputs);
  return {{"grouped_gemm", [=] { return fo::grouped_gemm(on->context(), in.matrix(0), fo::transposed(w), sizes, y); }}};
}
