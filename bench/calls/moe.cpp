#include <fusedops/ops/moe/permute.hpp>
#include <fusedops/ops/moe/unpermute.hpp>

#include "quantized.hpp"

namespace {

fo::moe_row_map map_of(index_t tokens, index_t k, std::int32_t* rows, std::int32_t* choices) {
  return {fo::matrix(rows, tokens, k), fo::vector(choices, tokens * k)};
}

}  // namespace

extern "C" {

const char* permute(const setting* on, index_t tokens, index_t k, index_t cols, std::int32_t* rows,
                    std::int32_t* choices, bf16* x, bf16* xp) {
  return report(fo::moe_permute(on->context(), fo::matrix(x, tokens, cols), map_of(tokens, k, rows, choices),
                                fo::matrix(xp, tokens * k, cols)));
}

const char* permute_fp8_1x128(const setting* on, index_t tokens, index_t k, index_t cols, std::int32_t* rows,
                              std::int32_t* choices, bf16* x, e4m3* codes, float* scales) {
  return report(fo::moe_permute(on->context(), fo::matrix(x, tokens, cols), map_of(tokens, k, rows, choices),
                                fp8_blocks(tokens * k, cols, codes, scales)));
}

const char* permute_fp8_1x128_both_directions(const setting* on, index_t tokens, index_t k, index_t cols,
                                              std::int32_t* rows, std::int32_t* choices, bf16* x, e4m3* codes,
                                              float* scales, e4m3* column_codes, float* column_scales) {
  return report(fo::moe_permute(on->context(), fo::matrix(x, tokens, cols), map_of(tokens, k, rows, choices),
                                fo::both(fp8_blocks(tokens * k, cols, codes, scales),
                                         fo::transposed(fp8_blocks(cols, tokens * k, column_codes, column_scales)))));
}

const char* permute_backward(const setting* on, index_t tokens, index_t k, index_t cols, std::int32_t* rows,
                             std::int32_t* choices, bf16* dxp, bf16* dx) {
  return report(fo::moe_permute_backward(on->context(), fo::matrix(dxp, tokens * k, cols),
                                         map_of(tokens, k, rows, choices), fo::matrix(dx, tokens, cols)));
}

const char* unpermute(const setting* on, index_t tokens, index_t k, index_t cols, std::int32_t* rows,
                      std::int32_t* choices, bf16* yp, float* weights, bf16* y) {
  return report(fo::moe_unpermute(on->context(), fo::matrix(yp, tokens * k, cols), map_of(tokens, k, rows, choices),
                                  fo::matrix(weights, tokens, k), fo::matrix(y, tokens, cols)));
}

const char* unpermute_backward(const setting* on, index_t tokens, index_t k, index_t cols, std::int32_t* rows,
                               std::int32_t* choices, bf16* dy, bf16* yp, float* weights, bf16* dyp, float* dweights) {
  return report(fo::moe_unpermute_backward(
      on->context(), fo::matrix(dy, tokens, cols), fo::matrix(yp, tokens * k, cols), map_of(tokens, k, rows, choices),
      fo::matrix(weights, tokens, k), fo::matrix(dyp, tokens * k, cols), fo::matrix(dweights, tokens, k)));
}
}
