#include <fusedops/ops/transducer/transducer_loss.hpp>

#include "calls.hpp"

/// With `dloss`, forward and backward are separate calls.
extern "C" const char* transducer_loss(const setting* on, index_t batch, index_t frames, index_t max_labels,
                                       index_t rows, index_t classes, index_t packed, const float* logits_data,
                                       const std::int32_t* labels_data, const std::int32_t* frame_lengths,
                                       const std::int32_t* label_lengths, index_t blank, double clamp,
                                       index_t reduction, index_t fused_log_softmax, const float* dloss, float* saved,
                                       float* loss_data, float* dlogits_data) {
  const fo::transducer_layout layout{fo::vector(frame_lengths, batch), fo::vector(label_lengths, batch), frames,
                                     max_labels, packed != 0};
  fo::transducer_loss_options options{blank, static_cast<float>(clamp), static_cast<fo::reduction>(reduction),
                                      fused_log_softmax != 0};
  const auto logits = fo::matrix(logits_data, rows, classes);
  const auto labels = fo::matrix(labels_data, batch, max_labels);
  const auto loss = fo::vector(loss_data, options.reduction == fo::reduction::none ? batch : 1);
  const auto dlogits = fo::matrix(dlogits_data, rows, classes);
  const fo::context ctx = on->context();
  if (dloss == nullptr) {
    return report(fo::transducer_loss_with_grad(ctx, logits, labels, layout, loss, dlogits, options));
  }
  options.saved = fo::vector(saved, 4 * rows);
  if (const char* problem = report(fo::transducer_loss(ctx, logits, labels, layout, loss, options))) return problem;
  return report(fo::transducer_loss_backward(ctx, fo::vector(dloss, loss.size), logits, labels, layout, options.saved,
                                             dlogits, options));
}
