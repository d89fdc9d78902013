#include <fusedops/ops/transducer/transducer_loss.hpp>

#include "named_context.hpp"

fo::status call(const context<struct transducer_loss_in_place_reduces>& ctx, matrix<bf16> logits,
                matrix<std::int32_t> labels, const fo::transducer_layout& layout, vector<float> loss) {
  return fo::transducer_loss_with_grad<fo::fixed_width<1024>>(ctx, logits, labels, layout, loss, logits);
}
