"""A workload's training step in zoo and in PyTorch. Each imports its library only when asked."""

import sys
from types import ModuleType
from typing import Any

import zoo
from zoo.bench.workloads import SGD_SETTINGS


def zoo_step(model: Any, precision: str) -> Any:
    """The step that `zoo train` runs."""
    from zoo import engine
    from zoo.training.classify import ClassifyStep

    return ClassifyStep(model, engine.optim.SGD(model.parameters(), **SGD_SETTINGS), precision)


def substitute_torch() -> ModuleType:
    """Make PyTorch this process's `zoo.engine`, so that `zoo.models` builds PyTorch modules.

    The engine has PyTorch's API, so each model is written once and the sides cannot drift apart.
    """
    if "zoo.engine" in sys.modules:
        raise RuntimeError("substitute_torch: this process has already imported zoo.engine")
    import torch

    library: ModuleType = torch
    sys.modules["zoo.engine"] = vars(zoo)["engine"] = library
    return library


def torch_step(model: Any, precision: str, *, tuned: bool) -> Any:
    """The same step as a PyTorch user writes it; `tuned` adds channels-last and fused SGD."""
    import torch

    if tuned:
        model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), **SGD_SETTINGS, fused=tuned or None)

    def step(images: Any, labels: Any) -> Any:
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=precision == "bf16"):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step
