#include <fusedops/ops/loss/focal_loss.hpp>
#include <fusedops/ops/transducer/transducer_joint.hpp>
#include <fusedops/ops/transducer/transducer_loss.hpp>

#include "host_cost.hpp"

named_calls focal_and_transducer_calls(const setting* on, slabs in) {
  const auto labels = fo::vector(in.at<std::int64_t>(15), slabs::rows);
  const auto loss = fo::vector(in.at<float>(1), 1);
  // A sample for each row, of at most one frame and no label.
  const fo::transducer_layout layout{labels, labels, 1, 0};
  const auto no_labels = fo::matrix(labels.data, slabs::rows, 0);
  return {
      {"focal_loss_with_grad",
       [=] {
         return fo::focal_loss_with_grad(on->context(), in.matrix(0), labels, loss, in.matrix(2),
                                         {.reduction = fo::reduction::sum});
       }},
      {"transducer_joint_backward",
       [=] {
         return fo::transducer_joint_backward(on->context(), in.matrix(0), in.matrix(1), in.matrix(2), layout,
                                              in.matrix(3), in.matrix(4));
       }},
      {"transducer_loss_with_grad",
       [=] {
         return fo::transducer_loss_with_grad(on->context(), in.matrix(0), no_labels, layout, loss, in.matrix(2));
       }},
  };
}
