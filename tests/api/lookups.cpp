// embedding and index_mul_2d.
#include <fusedops/ops/embedding/embedding.hpp>
#include <fusedops/ops/embedding/embedding_backward.hpp>
#include <fusedops/ops/embedding/index_mul_2d.hpp>
#include <fusedops/ops/embedding/index_mul_2d_backward.hpp>

#include "pins.hpp"

namespace api::lookups {

inline void of_tokens(const fo::context& ctx, ints_in indices, matrix_in weight, matrix_out y, matrix_in dy,
                      matrix_out dweight, const fo::embedding_backward_options& options) {
  has_type<fo::status>(fo::embedding(ctx, indices, weight, y));
  static_assert(is<fo::status, decltype(fo::embedding<fo::fixed_width<128>>(ctx, indices, weight, y))>);
  has_type<std::size_t>(fo::embedding_backward_workspace_bytes(ctx, dy, indices, dweight, options));
  has_type<std::size_t>(fo::embedding_backward_workspace_bytes(ctx, dy, indices, dweight));
  has_type<fo::status>(fo::embedding_backward(ctx, dy, indices, dweight, options));
  has_type<fo::status>(fo::embedding_backward(ctx, dy, indices, dweight));
  static_assert(
      is<fo::status, decltype(fo::embedding_backward<fo::fixed_width<128>>(ctx, dy, indices, dweight, options))>);
}

inline void with_products(const fo::context& ctx, matrix_in table, matrix_in x, ints_in indices, matrix_out y,
                          matrix_in dy, matrix_out dtable, matrix_out dx, matrix_in ddtable, matrix_in ddx,
                          matrix_out ddy, const fo::index_mul_2d_backward_options& options) {
  has_type<fo::status>(fo::index_mul_2d(ctx, table, x, indices, y));
  static_assert(is<fo::status, decltype(fo::index_mul_2d<fo::fixed_width<128>>(ctx, table, x, indices, y))>);
  has_type<std::size_t>(fo::index_mul_2d_backward_workspace_bytes(ctx, dy, table, x, indices, dtable, dx, options));
  has_type<std::size_t>(fo::index_mul_2d_backward_workspace_bytes(ctx, dy, table, x, indices, dtable, dx));
  has_type<fo::status>(fo::index_mul_2d_backward(ctx, dy, table, x, indices, dtable, dx, options));
  has_type<fo::status>(fo::index_mul_2d_backward(ctx, dy, table, x, indices, dtable, dx));
  static_assert(is<fo::status, decltype(fo::index_mul_2d_backward<fo::fixed_width<128>>(ctx, dy, table, x, indices,
                                                                                        dtable, dx, options))>);
  has_type<std::size_t>(fo::index_mul_2d_double_backward_workspace_bytes(ctx, ddtable, ddx, dy, table, x, indices, ddy,
                                                                         dtable, dx, options));
  has_type<std::size_t>(
      fo::index_mul_2d_double_backward_workspace_bytes(ctx, ddtable, ddx, dy, table, x, indices, ddy, dtable, dx));
  has_type<fo::status>(
      fo::index_mul_2d_double_backward(ctx, ddtable, ddx, dy, table, x, indices, ddy, dtable, dx, options));
  has_type<fo::status>(fo::index_mul_2d_double_backward(ctx, ddtable, ddx, dy, table, x, indices, ddy, dtable, dx));
  static_assert(is<fo::status, decltype(fo::index_mul_2d_double_backward<fo::fixed_width<128>>(
                                   ctx, ddtable, ddx, dy, table, x, indices, ddy, dtable, dx, options))>);
}

const test defaults([] {
  fo::embedding_backward_options tokens;
  begins_with(tokens, member<fo::index_t>(tokens.padding_idx, -1), member<bool>(tokens.accumulate, false));

  fo::index_mul_2d_backward_options products;
  begins_with(products, member<bool>(products.accumulate, false));
});

}  // namespace api::lookups
