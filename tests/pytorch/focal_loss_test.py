"""The focal loss beside torchvision's sigmoid_focal_loss, which runs in float64."""

import torch
from library import Library, poisoned_like, run
from torch import Tensor

SHAPES = [(1003, 91), (512, 80), (777, 1)]
ALPHAS_AND_GAMMAS = [(0.25, 2.0), (-1.0, 1.5), (0.9, 0.0), (0.5, 0.5)]
REDUCTIONS = {"sum": 1, "mean": 2}


def torchvision_loss(logits: Tensor, targets: Tensor, alpha: float, gamma: float, reduction: str) -> Tensor:
    from torchvision.ops import sigmoid_focal_loss  # after `run` has checked that it is installed

    loss: Tensor = sigmoid_focal_loss(logits, targets.double(), alpha, gamma, reduction)
    return loss


def check_soft_and_hard_targets(library: Library) -> None:
    for shape in SHAPES:
        for alpha, gamma in ALPHAS_AND_GAMMAS:
            logits, dloss = 3 * torch.randn(shape), torch.randn(shape)
            targets = (3 * torch.rand(shape) - 1).clamp(0, 1)
            loss, dlogits = poisoned_like(logits), poisoned_like(logits)
            library.call("per_element", *shape, alpha, gamma, dloss, logits, targets, loss, dlogits)

            leaf = logits.double().requires_grad_()
            expected = torchvision_loss(leaf, targets, alpha, gamma, "none")
            (gradient,) = torch.autograd.grad(expected, leaf, dloss.double())
            torch.testing.assert_close(loss.double(), expected, rtol=1e-5, atol=1e-12)
            # With a soft target the slope changes its sign, so it has no relative accuracy.
            torch.testing.assert_close(dlogits.double(), gradient, rtol=1e-5, atol=1e-6)


def check_labels_as_in_retinanet(library: Library) -> None:
    """It drops the ignored rows, and makes the others one-hot."""
    for rows, cols in SHAPES:
        for alpha, gamma in ALPHAS_AND_GAMMAS:
            for reduction, code in REDUCTIONS.items():
                logits, chance = 2 * torch.randn(rows, cols) - 3, torch.rand(rows)
                labels = torch.where(chance < 0.2, torch.randint(cols, (rows,)), torch.where(chance < 0.3, -100, -1))
                loss, dlogits = poisoned_like(torch.empty(())), poisoned_like(logits)
                library.call("reduced_with_labels", rows, cols, alpha, gamma, code, logits, labels, loss, dlogits)

                leaf, valid = logits.double().requires_grad_(), labels != -100
                one_hot = labels[:, None] == torch.arange(cols)
                expected = torchvision_loss(leaf[valid], one_hot[valid], alpha, gamma, reduction)
                (gradient,) = torch.autograd.grad(expected, leaf)
                torch.testing.assert_close(loss.double(), expected, rtol=2e-6, atol=0)
                torch.testing.assert_close(dlogits.double(), gradient, rtol=1e-5, atol=0)


if __name__ == "__main__":
    run(check_soft_and_hard_targets, check_labels_as_in_retinanet, needs=["torchvision"])
