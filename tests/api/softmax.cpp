// Softmax and dropout.
#include <fusedops/ops/dropout/dropout.hpp>
#include <fusedops/ops/norm/rms_norm.hpp>
#include <fusedops/ops/softmax/log_softmax.hpp>
#include <fusedops/ops/softmax/softmax.hpp>

#include "pins.hpp"

namespace api::softmax {

inline void forward(const fo::context& ctx, matrix_in x, matrix_out y, const fo::softmax_options& options) {
  has_type<fo::status>(fo::softmax(ctx, x, y, options));
  has_type<fo::status>(fo::softmax(ctx, x, y));
  static_assert(is<fo::status, decltype(fo::softmax<fo::fixed_width<128>>(ctx, x, y, options))>);
  has_type<fo::status>(fo::log_softmax(ctx, x, y, options));
  has_type<fo::status>(fo::log_softmax(ctx, x, y));
  static_assert(is<fo::status, decltype(fo::log_softmax<fo::fixed_width<128>>(ctx, x, y, options))>);
}

inline void backward(const fo::context& ctx, matrix_in dy, matrix_in y, matrix_out dx,
                     const fo::softmax_options& options) {
  has_type<fo::status>(fo::softmax_backward(ctx, dy, y, dx, options));
  has_type<fo::status>(fo::softmax_backward(ctx, dy, y, dx));
  static_assert(is<fo::status, decltype(fo::softmax_backward<fo::fixed_width<128>>(ctx, dy, y, dx, options))>);
  has_type<fo::status>(fo::log_softmax_backward(ctx, dy, y, dx, options));
  has_type<fo::status>(fo::log_softmax_backward(ctx, dy, y, dx));
  static_assert(is<fo::status, decltype(fo::log_softmax_backward<fo::fixed_width<128>>(ctx, dy, y, dx, options))>);
}

inline void fused(const fo::context& ctx, matrix_in x, fo::heads_view<const bool> mask,
                  fo::matrix_view<const bool> flat_mask, matrix_out y, matrix_out view,
                  const fo::dropout_options& options) {
  has_type<fo::status>(fo::softmax(ctx, fo::masked(x, mask), fo::both(y, fo::dropped(view, options))));
  has_type<decltype(fo::masked(x, mask))>(fo::masked(x, flat_mask));
  has_type<fo::status>(fo::softmax_backward(ctx, fo::dropped(x, options), y, view));
}

inline void dropping(const fo::context& ctx, matrix_in x, vector_in bias, matrix_in residual, matrix_out y,
                     matrix_out sum, matrix_in dy, matrix_out dx, const fo::dropout_options& options) {
  has_type<fo::status>(fo::dropout(ctx, x, y, options));
  static_assert(is<fo::status, decltype(fo::dropout<fo::fixed_width<128>>(ctx, x, y, options))>);
  has_type<std::size_t>(fo::dropout_backward_workspace_bytes(ctx, dy, dx, options));
  has_type<fo::status>(fo::dropout_backward(ctx, dy, dx, options));
  static_assert(is<fo::status, decltype(fo::dropout_backward<fo::fixed_width<128>>(ctx, dy, dx, options))>);
  has_type<fo::status>(fo::bias_dropout_residual(ctx, x, bias, residual, y, options));
  static_assert(
      is<fo::status, decltype(fo::bias_dropout_residual<fo::fixed_width<128>>(ctx, x, bias, residual, y, options))>);
  const auto branch = fo::dropped(x, bias, options);
  has_type<fo::status>(fo::rms_norm(ctx, fo::add_residual(branch, residual, sum), fo::none, y));
}

const test defaults([] {
  fo::softmax_options options;
  begins_with(options, member<float>(options.scale, 1), member<fo::key_window>(options.window),
              member<fo::index_t>(options.queries, 0), member<fo::index_t>(options.heads, 1));
  expect(options.window.left == fo::key_window::unbounded && options.window.right == fo::key_window::unbounded);

  fo::dropout_options drop;
  begins_with(drop, member<float>(drop.probability, 0.5F), member<fo::random_key>(drop.key));
  expect(drop.key.seed == 0 && drop.key.offset == 0 && drop.key.on_device == nullptr);
});

}  // namespace api::softmax
