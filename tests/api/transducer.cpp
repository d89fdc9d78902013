// The transducer's joint and loss.
#include <fusedops/ops/transducer/transducer_joint.hpp>
#include <fusedops/ops/transducer/transducer_loss.hpp>

#include "pins.hpp"

namespace api::transducer {

inline fo::transducer_layout packed(ints_in frames, fo::vector_view<std::int64_t> labels) {
  return {frames, labels, 100, 20, true};
}

inline void joint(const fo::context& ctx, matrix_in f, matrix_in g, const fo::transducer_layout& layout, matrix_out y,
                  matrix_in dy, matrix_out df, matrix_out dg, const fo::transducer_joint_options& options) {
  has_type<std::size_t>(fo::transducer_joint_workspace_bytes(ctx, f, g, layout, y, options));
  has_type<std::size_t>(fo::transducer_joint_workspace_bytes(ctx, f, g, layout, y));
  has_type<fo::status>(fo::transducer_joint(ctx, f, g, layout, y, options));
  has_type<fo::status>(fo::transducer_joint(ctx, f, g, layout, y));
  static_assert(is<fo::status, decltype(fo::transducer_joint<fo::fixed_width<128>>(ctx, f, g, layout, y, options))>);
  has_type<std::size_t>(fo::transducer_joint_backward_workspace_bytes(ctx, dy, f, g, layout, df, dg, options));
  has_type<std::size_t>(fo::transducer_joint_backward_workspace_bytes(ctx, dy, f, g, layout, df, dg));
  has_type<fo::status>(fo::transducer_joint_backward(ctx, dy, f, g, layout, df, dg, options));
  has_type<fo::status>(fo::transducer_joint_backward(ctx, dy, f, g, layout, df, dg));
  static_assert(is<fo::status, decltype(fo::transducer_joint_backward<fo::fixed_width<128>>(ctx, dy, f, g, layout, df,
                                                                                            dg, options))>);
}

inline void of_logits(const fo::context& ctx, matrix_in logits, fo::matrix_view<const std::int32_t> labels,
                      const fo::transducer_layout& layout, floats_out loss, floats_in dloss, floats_in saved,
                      matrix_out dlogits, const fo::transducer_loss_options& options) {
  has_type<std::size_t>(fo::transducer_loss_workspace_bytes(ctx, logits, labels, layout, loss, options));
  has_type<std::size_t>(fo::transducer_loss_workspace_bytes(ctx, logits, labels, layout, loss));
  has_type<fo::status>(fo::transducer_loss(ctx, logits, labels, layout, loss, options));
  has_type<fo::status>(fo::transducer_loss(ctx, logits, labels, layout, loss));
  static_assert(
      is<fo::status, decltype(fo::transducer_loss<fo::fixed_width<128>>(ctx, logits, labels, layout, loss, options))>);
  has_type<std::size_t>(
      fo::transducer_loss_with_grad_workspace_bytes(ctx, logits, labels, layout, loss, dlogits, options));
  has_type<std::size_t>(fo::transducer_loss_with_grad_workspace_bytes(ctx, logits, labels, layout, loss, dlogits));
  has_type<fo::status>(fo::transducer_loss_with_grad(ctx, logits, labels, layout, loss, dlogits, options));
  has_type<fo::status>(fo::transducer_loss_with_grad(ctx, logits, labels, layout, loss, dlogits));
  static_assert(is<fo::status, decltype(fo::transducer_loss_with_grad<fo::fixed_width<128>>(ctx, logits, labels, layout,
                                                                                            loss, dlogits, options))>);
  has_type<std::size_t>(
      fo::transducer_loss_backward_workspace_bytes(ctx, dloss, logits, labels, layout, saved, dlogits, options));
  has_type<std::size_t>(
      fo::transducer_loss_backward_workspace_bytes(ctx, dloss, logits, labels, layout, saved, dlogits));
  has_type<fo::status>(fo::transducer_loss_backward(ctx, dloss, logits, labels, layout, saved, dlogits, options));
  has_type<fo::status>(fo::transducer_loss_backward(ctx, dloss, logits, labels, layout, saved, dlogits));
  static_assert(is<fo::status, decltype(fo::transducer_loss_backward<fo::fixed_width<128>>(
                                   ctx, dloss, logits, labels, layout, saved, dlogits, options))>);
}

const test defaults([] {
  fo::transducer_layout layout;
  begins_with(layout, member<fo::length_vector>(layout.frame_lengths), member<fo::length_vector>(layout.label_lengths),
              member<fo::index_t>(layout.max_frames, 0), member<fo::index_t>(layout.max_labels, 0),
              member<bool>(layout.packed, false));

  fo::transducer_joint_options joining;
  begins_with(joining, member<bool>(joining.relu, false), member<fo::dropout_options>(joining.dropout));
  expect(joining.dropout.probability == 0);

  fo::transducer_loss_options options;
  begins_with(options, member<fo::index_t>(options.blank, -1), member<float>(options.clamp, -1),
              member<fo::reduction>(options.reduction, fo::reduction::mean),
              member<bool>(options.fused_log_softmax, true), member<floats_out>(options.saved, fo::none),
              member<fo::scalar>(options.grad_scale, 1));
});

}  // namespace api::transducer
