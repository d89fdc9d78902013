#include <fusedops/ops/transducer/transducer_joint.hpp>
#include <fusedops/ops/transducer/transducer_loss.hpp>

#include "../named_context.hpp"

fo::status call(const context<struct transducer_loss_reduces>& ctx, matrix<float> logits, matrix<std::int64_t> labels,
                const fo::transducer_layout& layout, vector<float> loss) {
  return fo::transducer_loss(ctx, logits, labels, layout, loss);
}

fo::status call(const context<struct transducer_loss_backward_plain>& ctx, vector<float> dloss, matrix<f16> logits,
                matrix<std::uint8_t> labels, const fo::transducer_layout& layout, vector<float> saved) {
  return fo::transducer_loss_backward(ctx, dloss, logits, labels, layout, saved, logits);
}

fo::status call(const context<struct transducer_joint_plain>& ctx, matrix<bf16> f, matrix<bf16> g,
                const fo::transducer_layout& layout, matrix<bf16> y, const fo::transducer_joint_options& options) {
  return fo::transducer_joint(ctx, f, g, layout, y, options);
}

fo::status call(const context<struct transducer_joint_backward_plain>& ctx, matrix<bf16> dy, matrix<bf16> f,
                matrix<bf16> g, const fo::transducer_layout& layout, matrix<bf16> df, matrix<bf16> dg,
                const fo::transducer_joint_options& options) {
  return fo::transducer_joint_backward(ctx, dy, f, g, layout, df, dg, options);
}
