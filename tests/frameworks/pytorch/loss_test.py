import fusedops_torch as fo
import pytest
import torch
import torch.nn.functional as F

from .compare import BF16, F16, F32, assert_matches, assert_same_bits, leaf, within_roundings


def labels_for(device, classes, *shape, ignored=-100):
    labels = torch.randint(classes, shape)
    labels.view(-1)[1::4] = ignored
    return labels.to(device)


def reference(logits, labels, ignore_index=-100, reduction="mean", label_smoothing=0.0, z_loss=0.0, soft_cap=0.0):
    z = soft_cap * (logits / soft_cap).tanh() if soft_cap else logits
    options = {"ignore_index": ignore_index, "reduction": "none", "label_smoothing": label_smoothing}
    rows = F.cross_entropy(z.reshape(-1, z.shape[-1]), labels.reshape(-1), **options).view(labels.shape)
    counted = labels != ignore_index
    rows = rows + z_loss * z.logsumexp(-1).square() * counted
    return {"none": rows, "sum": rows.sum(), "mean": rows.sum() / counted.sum()}[reduction]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 5), {}),
        ((2, 5), {"reduction": "none", "ignore_index": 3, "label_smoothing": 0.1}),
        ((7,), {"reduction": "sum", "z_loss": 0.01, "soft_cap": 2}),
        ((), {}),
        ((0,), {"reduction": "sum"}),
    ],
)
def test_cross_entropy(device, shape, options):
    labels = labels_for(device, 37, *shape, ignored=options.get("ignore_index", -100))
    (loss,) = assert_matches(
        lambda logits: fo.cross_entropy(logits, labels, **options),
        lambda logits: reference(logits, labels, **options),
        leaf(device, BF16, *shape, 40)[..., :37],
    )
    assert loss.dtype == F32


def test_shifted_logits_and_labels(device):
    labels = labels_for(device, 16, 2, 5)[:, 1:]
    logits = leaf(device, BF16, 2, 5, 16)[:, :-1]
    assert_matches(lambda x: fo.cross_entropy(x, labels), lambda x: reference(x, labels), logits)


@pytest.mark.parametrize(
    ("shape", "options"),
    [((2, 5), {}), ((7,), {"reduction": "sum", "label_smoothing": 0.1, "z_loss": 0.01}), ((0,), {"reduction": "sum"})],
)
def test_linear_cross_entropy(device, shape, options):
    labels = labels_for(device, 37, *shape)
    assert_matches(
        lambda x, weight: fo.linear_cross_entropy(x, weight, labels, **options),
        lambda x, weight: reference(x @ weight.T, labels, **options),
        *(leaf(device, BF16, *shape, 24), leaf(device, BF16, 37, 24, scale=0.2)),
        check=within_roundings(4, BF16),  # the logits, their gradient, and dx before and after it is scaled
    )


def test_a_loss_scale_is_applied_before_gradients_are_rounded_to_float16(device):
    x, weight = leaf(device, F32, 6, 24), leaf(device, F32, 37, 24, scale=1e-7).detach().half().float()
    labels = labels_for(device, 37, 6)
    with torch.autocast(device.type, F16):
        (2**15 * fo.linear_cross_entropy(x, weight, labels)).backward()
    (exact,) = torch.autograd.grad(2**15 * reference(x.double() @ weight.double().T, labels), x)
    within_roundings(3, F16)(x.grad, exact.double())


def test_without_gradients_it_has_each_rows_loss(device):
    x, weight, labels = leaf(device, BF16, 6, 24), leaf(device, F32, 37, 24, scale=0.2), labels_for(device, 37, 6)
    with torch.no_grad():
        losses = fo.linear_cross_entropy(x, weight, labels, reduction="none")
        exact = reference(x.double() @ weight.bfloat16().double().T, labels, reduction="none")
    within_roundings(1, BF16)(losses, exact)


def test_backward_can_run_twice(device):
    inputs = leaf(device, BF16, 6, 24), leaf(device, BF16, 37, 24)
    loss = 3 * fo.linear_cross_entropy(*inputs, labels_for(device, 37, 6))
    first = [each.clone() for each in torch.autograd.grad(loss, inputs, retain_graph=True)]
    assert_same_bits(torch.autograd.grad(loss, inputs), first)
