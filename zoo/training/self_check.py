"""Quick proofs that the engine computes rightly on this machine, for `zoo doctor`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from zoo import engine
from zoo.engine import nn
from zoo.models.resnet import CifarResNet
from zoo.training.classify import ClassifyStep
from zoo.training.precision import resolve_precision

TOLERANCE = 2e-5  # of the largest value, against float64


def run_self_checks(device: str) -> dict[str, str]:
    """For each check, "ok" or what went wrong."""
    checks = {"matmul": _matmul, "convolution": _convolution, "training": _training}
    place = " on the GPU" if device == "cuda" else ""
    return {name + place: _outcome(check, device) for name, check in checks.items()}


def _outcome(check: Callable[[str], None], device: str) -> str:
    try:
        check(device)
    except Exception as error:
        return f"FAILED: {error}"
    return "ok"


def _random(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _compare(found: engine.Tensor, wanted: NDArray[Any]) -> None:
    error = np.abs(found.cpu().numpy() - wanted).max() / np.abs(wanted).max()
    if not error <= TOLERANCE:
        raise ArithmeticError(f"differs from NumPy by {error:.1e} of the largest value")


def _matmul(device: str) -> None:
    left, right = _random(37, 129), _random(129, 53)
    found = engine.tensor(left, device=device) @ engine.tensor(right, device=device)
    _compare(found, left.astype(float) @ right)


def _convolution(device: str) -> None:
    images, weight = _random(4, 32, 9, 9), _random(32, 32, 3, 3)
    windows = sliding_window_view(images.astype(float), (3, 3), axis=(2, 3))
    found = nn.functional.conv2d(*(engine.tensor(x, device=device) for x in (images, weight)))
    _compare(found, np.einsum("nchwij,kcij->nkhw", windows, weight))


def _training(device: str) -> None:
    engine.manual_seed(0)
    model = CifarResNet(depth=8).to(device)
    optimizer = engine.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    step = ClassifyStep(model, optimizer, resolve_precision("auto", device))
    images = engine.tensor(_random(10, 3, 8, 8), device=device)
    labels = engine.arange(10, device=device)
    losses = [step(images, labels).item() for _ in range(20)]
    if not losses[-1] < losses[0] / 2:
        raise ArithmeticError(f"the loss went from {losses[0]:.3f} to {losses[-1]:.3f} in 20 steps")
