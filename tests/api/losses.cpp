// Cross entropy, with and without its linear head, and the focal loss.
#include <fusedops/ops/loss/cross_entropy.hpp>
#include <fusedops/ops/loss/focal_loss.hpp>
#include <fusedops/ops/loss/linear_cross_entropy.hpp>

#include "pins.hpp"

namespace api::losses {

static_assert(count_from_zero({fo::reduction::none, fo::reduction::sum, fo::reduction::mean}));

inline void of_logits(const fo::context& ctx, matrix_in logits, ints_in labels, floats_out loss, floats_in dloss,
                      floats_in logsumexp, matrix_out dlogits, const fo::cross_entropy_options& options) {
  has_type<std::size_t>(fo::cross_entropy_workspace_bytes(ctx, logits, labels, loss, options));
  has_type<std::size_t>(fo::cross_entropy_workspace_bytes(ctx, logits, labels, loss));
  has_type<fo::status>(fo::cross_entropy(ctx, logits, labels, loss, options));
  has_type<fo::status>(fo::cross_entropy(ctx, logits, labels, loss));
  static_assert(is<fo::status, decltype(fo::cross_entropy<fo::fixed_width<128>>(ctx, logits, labels, loss, options))>);
  has_type<std::size_t>(fo::cross_entropy_with_grad_workspace_bytes(ctx, logits, labels, loss, dlogits, options));
  has_type<std::size_t>(fo::cross_entropy_with_grad_workspace_bytes(ctx, logits, labels, loss, dlogits));
  has_type<fo::status>(fo::cross_entropy_with_grad(ctx, logits, labels, loss, dlogits, options));
  has_type<fo::status>(fo::cross_entropy_with_grad(ctx, logits, labels, loss, dlogits));
  static_assert(is<fo::status, decltype(fo::cross_entropy_with_grad<fo::fixed_width<128>>(ctx, logits, labels, loss,
                                                                                          dlogits, options))>);
  has_type<std::size_t>(
      fo::cross_entropy_backward_workspace_bytes(ctx, dloss, logits, labels, logsumexp, dlogits, options));
  has_type<std::size_t>(fo::cross_entropy_backward_workspace_bytes(ctx, dloss, logits, labels, logsumexp, dlogits));
  has_type<fo::status>(fo::cross_entropy_backward(ctx, dloss, logits, labels, logsumexp, dlogits, options));
  has_type<fo::status>(fo::cross_entropy_backward(ctx, dloss, logits, labels, logsumexp, dlogits));
  static_assert(is<fo::status, decltype(fo::cross_entropy_backward<fo::fixed_width<128>>(
                                   ctx, dloss, logits, labels, logsumexp, dlogits, options))>);
}

inline void with_head(const fo::context& ctx, matrix_in x, matrix_in weight, ints_in labels, floats_out loss,
                      matrix_out dx, float_matrix_out dweight, const fo::linear_cross_entropy_options& options) {
  has_type<std::size_t>(fo::linear_cross_entropy_workspace_bytes(ctx, x, weight, labels, loss, options));
  has_type<std::size_t>(fo::linear_cross_entropy_workspace_bytes(ctx, x, weight, labels, loss));
  has_type<fo::status>(fo::linear_cross_entropy(ctx, x, weight, labels, loss, options));
  has_type<fo::status>(fo::linear_cross_entropy(ctx, x, weight, labels, loss));
  has_type<std::size_t>(
      fo::linear_cross_entropy_with_grad_workspace_bytes(ctx, x, weight, labels, loss, dx, dweight, options));
  has_type<std::size_t>(fo::linear_cross_entropy_with_grad_workspace_bytes(ctx, x, weight, labels, loss, dx, dweight));
  has_type<fo::status>(fo::linear_cross_entropy_with_grad(ctx, x, weight, labels, loss, dx, dweight, options));
  has_type<fo::status>(fo::linear_cross_entropy_with_grad(ctx, x, weight, labels, loss, dx, dweight));
}

inline void focal(const fo::context& ctx, matrix_in logits, ints_in targets, floats_out loss, floats_in dloss,
                  matrix_out dlogits, const fo::focal_loss_options& options) {
  has_type<std::size_t>(fo::focal_loss_workspace_bytes(ctx, logits, targets, loss, options));
  has_type<std::size_t>(fo::focal_loss_workspace_bytes(ctx, logits, targets, loss));
  has_type<fo::status>(fo::focal_loss(ctx, logits, targets, loss, options));
  has_type<fo::status>(fo::focal_loss(ctx, logits, targets, loss));
  static_assert(is<fo::status, decltype(fo::focal_loss<fo::fixed_width<128>>(ctx, logits, targets, loss, options))>);
  has_type<std::size_t>(fo::focal_loss_with_grad_workspace_bytes(ctx, logits, targets, loss, dlogits, options));
  has_type<std::size_t>(fo::focal_loss_with_grad_workspace_bytes(ctx, logits, targets, loss, dlogits));
  has_type<fo::status>(fo::focal_loss_with_grad(ctx, logits, targets, loss, dlogits, options));
  has_type<fo::status>(fo::focal_loss_with_grad(ctx, logits, targets, loss, dlogits));
  static_assert(is<fo::status, decltype(fo::focal_loss_with_grad<fo::fixed_width<128>>(ctx, logits, targets, loss,
                                                                                       dlogits, options))>);
  has_type<std::size_t>(fo::focal_loss_backward_workspace_bytes(ctx, dloss, logits, targets, dlogits, options));
  has_type<std::size_t>(fo::focal_loss_backward_workspace_bytes(ctx, dloss, logits, targets, dlogits));
  has_type<fo::status>(fo::focal_loss_backward(ctx, dloss, logits, targets, dlogits, options));
  has_type<fo::status>(fo::focal_loss_backward(ctx, dloss, logits, targets, dlogits));
  static_assert(is<fo::status, decltype(fo::focal_loss_backward<fo::fixed_width<128>>(ctx, dloss, logits, targets,
                                                                                      dlogits, options))>);
}

inline void dense_focal(const fo::context& ctx, matrix_in logits, matrix_in targets, matrix_out loss) {
  has_type<fo::status>(fo::focal_loss(ctx, logits, targets, loss));
}

inline void expect_defaults(fo::cross_entropy_options& options) {
  begins_with(options, member<fo::index_t>(options.ignore_index, -100),
              member<fo::reduction>(options.reduction, fo::reduction::mean), member<float>(options.label_smoothing, 0),
              member<float>(options.z_loss, 0), member<float>(options.soft_cap, 0),
              member<fo::index_t>(options.num_classes, 0), member<floats_out>(options.logsumexp, fo::none),
              member<fo::scalar>(options.grad_scale, 1));
}

const test defaults([] {
  fo::cross_entropy_options plain;
  expect_defaults(plain);

  fo::linear_cross_entropy_options head;
  begins_with(head, member<fo::cross_entropy_options>(head.loss), member<fo::index_t>(head.chunk_rows, 0),
              member<bool>(head.accumulate, false));
  expect_defaults(head.loss);

  fo::focal_loss_options options;
  begins_with(options, member<float>(options.alpha, 0.25F), member<float>(options.gamma, 2),
              member<fo::reduction>(options.reduction, fo::reduction::none), member<float>(options.label_smoothing, 0),
              member<fo::scalar>(options.normalizer, 1), member<fo::scalar>(options.grad_scale, 1),
              member<fo::index_t>(options.ignore_index, -100), member<fo::index_t>(options.background_index, -1),
              member<fo::index_t>(options.num_classes, 0));
});

}  // namespace api::losses
