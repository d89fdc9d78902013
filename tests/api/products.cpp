// Matrix products.
#include <fusedops/ops/gemm/gemm.hpp>
#include <fusedops/ops/gemm/grouped_gemm.hpp>
#include <fusedops/ops/gemm/linear.hpp>

#include "pins.hpp"

namespace api::products {

#if defined(FUSEDOPS_HOST)
using fp8_target = fo::arch::host<fo::arch::sm90>;
#elif defined(__HIP__)
using fp8_target = fo::arch::gfx942;
#else
using fp8_target = fo::arch::sm90;
#endif

inline void dense(const fo::context& ctx, matrix_in a, matrix_in b, matrix_out c, const fo::gemm_options& options) {
  has_type<fo::status>(fo::gemm(ctx, a, b, c, options));
  has_type<fo::status>(fo::gemm(ctx, a, b, c));
  has_type<fo::status>(fo::gemm(ctx, a, fo::transposed(b), c));
}

inline void grouped(const fo::context& ctx, matrix_in a, matrix_in b, ints_in group_sizes, matrix_out c, matrix_in dy,
                    matrix_in x, matrix_out dweight, const fo::gemm_options& options) {
  has_type<std::size_t>(fo::grouped_gemm_workspace_bytes(ctx, a, b, group_sizes, c, options));
  has_type<std::size_t>(fo::grouped_gemm_workspace_bytes(ctx, a, b, group_sizes, c));
  has_type<fo::status>(fo::grouped_gemm(ctx, a, b, group_sizes, c, options));
  has_type<fo::status>(fo::grouped_gemm(ctx, a, b, group_sizes, c));
  has_type<std::size_t>(fo::grouped_gemm_weight_grad_workspace_bytes(ctx, dy, x, group_sizes, dweight, options));
  has_type<std::size_t>(fo::grouped_gemm_weight_grad_workspace_bytes(ctx, dy, x, group_sizes, dweight));
  has_type<fo::status>(fo::grouped_gemm_weight_grad(ctx, dy, x, group_sizes, dweight, options));
  has_type<fo::status>(fo::grouped_gemm_weight_grad(ctx, dy, x, group_sizes, dweight));
}

inline void forward(const fo::context& ctx, matrix_in x, matrix_in weight, vector_in bias, matrix_out y, matrix_out z,
                    fo::act::gelu_tanh f, const fo::gemm_options& options) {
  has_type<fo::status>(fo::linear(ctx, x, weight, bias, y, options));
  has_type<fo::status>(fo::linear(ctx, x, weight, bias, y));
  has_type<fo::status>(fo::linear(ctx, x, weight, bias, fo::activated(f, y)));
  has_type<fo::status>(fo::linear(ctx, x, weight, bias, fo::activated(f, y, z)));
}

inline void backward(const fo::context& ctx, matrix_in dy, matrix_in x, matrix_in weight, matrix_out dx,
                     matrix_out dweight, vector_out dbias, const fo::linear_backward_options& options) {
  has_type<std::size_t>(fo::linear_backward_workspace_bytes(ctx, dy, x, weight, dx, dweight, dbias, options));
  has_type<std::size_t>(fo::linear_backward_workspace_bytes(ctx, dy, x, weight, dx, dweight, dbias));
  has_type<fo::status>(fo::linear_backward(ctx, dy, x, weight, dx, dweight, dbias, options));
  has_type<fo::status>(fo::linear_backward(ctx, dy, x, weight, dx, dweight, dbias));
}

inline void in_fp8(const fo::basic_context<fp8_target>& ctx,
                   fo::quantized_view<fo::native_e4m3<fp8_target>, fo::block_scaled<1, 128>> q, matrix_out y) {
  const auto factor = fo::both(q, fo::transposed(q));
  has_type<fo::status>(fo::linear(ctx, factor, factor, fo::none, y));
}

const test defaults([] {
  fo::gemm_options options;
  begins_with(options, member<bool>(options.accumulate, false), member<fo::scalar>(options.alpha, 1),
              member<bool>(options.zero_unused_rows, false));

  fo::linear_backward_options back;
  begins_with(back, member<bool>(back.accumulate, false));
});

}  // namespace api::products
