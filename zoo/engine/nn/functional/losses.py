"""Losses. All compute in float32, whatever the type of their input."""

from zoo.engine import dtypes, ops
from zoo.engine.nn.functional.activations import check_probability, softplus
from zoo.engine.tensors import Tensor


def _reduce(name: str, losses: Tensor, reduction: str, total: Tensor | None = None) -> Tensor:
    """`total` is what a mean divides by, if not the number of losses."""
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "mean":
        return losses.mean() if total is None else losses.sum() / total
    raise ValueError(f'{name}: reduction must be "mean", "sum" or "none", not {reduction!r}')


def _pair(name: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    # Broadcasting (N, 1) against (N,) would give a plausible and wrong loss.
    if input.shape != target.shape:
        raise ValueError(
            f"{name}: input {input.shape} and target {target.shape} must have the same shape"
        )
    return input.float(), target.float()


def _weighted(name: str, values: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return values
    sizes = zip(reversed(weight.shape), reversed(values.shape), strict=False)
    if weight.ndim > values.ndim or any(size not in (1, full) for size, full in sizes):
        raise ValueError(f"{name}: weights {weight.shape} do not broadcast to {values.shape}")
    return values * weight.float()


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    input, target = _pair("mse_loss", input, target)
    error = input - target
    return _reduce("mse_loss", error * error, reduction)


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    input, target = _pair("l1_loss", input, target)
    return _reduce("l1_loss", (input - target).abs(), reduction)


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """Of probabilities. Logarithms stop at -100, so a saturated sigmoid gives a finite loss."""
    name = "binary_cross_entropy"
    input, target = _pair(name, input, target)
    p = input.detach()
    value = (target - 1) * (-p).log1p().clamp(min=-100.0) - target * p.log().clamp(min=-100.0)
    # Differentiating the logarithms would give 0 * inf at p = 0 and p = 1. This term is zero, and
    # carries the gradient in its closed form.
    slope = (p - target.detach()) / (p * (1 - p)).clamp(min=1e-12)
    return _reduce(name, _weighted(name, value + (input - p) * slope, weight), reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    name = "binary_cross_entropy_with_logits"
    input, target = _pair(name, input, target)
    positive = _weighted(name, target * softplus(-input), pos_weight)
    losses = positive + (1 - target) * softplus(input)
    return _reduce(name, _weighted(name, losses, weight), reduction)


def _class_dim(name: str, input: Tensor, target: Tensor, weight: Tensor | None) -> int:
    if input.ndim == 0 or not input.is_floating_point():
        raise TypeError(
            f"{name}: input must be floating-point scores of shape (N, C, ...) or (C,), "
            f"not {input.dtype} of shape {input.shape}"
        )
    dim = min(1, input.ndim - 1)
    if weight is not None and weight.shape != (input.shape[dim],):
        raise ValueError(
            f"{name}: weight {weight.shape} must have one value for each of the "
            f"{input.shape[dim]} classes of input {input.shape}"
        )
    return dim


def _by_class(log_probs: Tensor, weight: Tensor | None, dim: int) -> Tensor:
    if weight is None:
        return log_probs
    return log_probs * weight.float().reshape(-1, *[1] * (log_probs.ndim - dim - 1))


def _strict_index(name: str, labels: Tensor, classes: int) -> Tensor:
    """Labels as indices for `gather`, which refuses those past the end but counts -1 from it."""
    if labels.is_floating_point() or labels.dtype == dtypes.boolean:
        raise TypeError(f"{name}: class labels must be integers, not {labels.dtype}")
    labels = labels.to(dtypes.int64)
    return ops.where(labels < 0, labels - classes, labels)


def _label_loss(
    name: str,
    log_probs: Tensor,
    target: Tensor,
    weight: Tensor | None,
    dim: int,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    classes = log_probs.shape[dim]
    expected = (*log_probs.shape[:dim], *log_probs.shape[dim + 1 :])
    index = _strict_index(name, target, classes)
    if target.shape != expected:
        raise ValueError(
            f"{name}: input {log_probs.shape} needs labels of shape {expected}, not {target.shape}"
        )
    ignored = target.to(dtypes.int64) == ignore_index
    index = index.masked_fill(ignored, 0)
    log_probs = _by_class(log_probs, weight, dim)
    losses = -log_probs.gather(dim, index.unsqueeze(dim)).squeeze(dim)
    if smoothing:
        losses = losses * (1 - smoothing) - log_probs.sum(dim) * (smoothing / classes)
    if weight is None:
        total = (~ignored).float().sum()
    else:
        shares = weight.float().gather(0, index.reshape(-1))
        total = shares.masked_fill(ignored.reshape(-1), 0.0).sum()
    return _reduce(name, losses.masked_fill(ignored, 0.0), reduction, total)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    dim = _class_dim("nll_loss", input, target, weight)
    return _label_loss("nll_loss", input.float(), target, weight, dim, ignore_index, reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Of scores (N, C, ...), against integer labels (N, ...) or probabilities (N, C, ...)."""
    name = "cross_entropy"
    dim = _class_dim(name, input, target, weight)
    smoothing = check_probability(f"{name}: label_smoothing", label_smoothing)
    log_probs = input.float().log_softmax(dim)
    if not target.is_floating_point():
        return _label_loss(name, log_probs, target, weight, dim, ignore_index, reduction, smoothing)
    if target.shape != input.shape:
        raise ValueError(
            f"{name}: a {target.dtype} target holds probabilities, so it must have the input's "
            f"shape {input.shape}, not {target.shape}; class labels must be integers"
        )
    if ignore_index >= 0:
        raise ValueError(f"{name}: ignore_index applies to class labels, not to probabilities")
    target = target.float()
    if smoothing:
        target = target * (1 - smoothing) + smoothing / input.shape[dim]
    return _reduce(name, -(_by_class(log_probs, weight, dim) * target).sum(dim), reduction)


def one_hot(tensor: Tensor, num_classes: int) -> Tensor:
    if num_classes < 1:
        raise ValueError(f"one_hot: num_classes must be at least 1, not {num_classes}")
    classes = ops.arange(num_classes, device=tensor.device)
    checked = classes.gather(0, _strict_index("one_hot", tensor, num_classes).reshape(-1))
    return (checked.reshape(*tensor.shape, 1) == classes).to(dtypes.int64)
