"""A workload's training step in zoo and in PyTorch. Each imports its library only when asked."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import zoo
from zoo.bench.workloads import SGD_SETTINGS

Step = Callable[..., Any]


def zoo_step(task: str, model: Any, precision: str, **sharing: Any) -> Step:
    """The compiled step that `zoo train` runs. `sharing` chooses how workers share gradients."""
    from zoo import engine
    from zoo.training.classify import classification_loss
    from zoo.training.runtime import Runtime
    from zoo.training.update import Metrics, Update

    def loss_of(*batch: engine.Tensor) -> Metrics:
        if task == "classify":
            return classification_loss(model, *batch)
        if task == "language":
            return {"loss": _language_loss(engine, model, model, *batch)}
        from zoo.training.contrastive import contrastive_divergence

        loss, error = contrastive_divergence(model, model.observe(*batch))
        return {"loss": loss, "error": error}

    runtime = Runtime(next(model.parameters()).device, precision)
    update = Update(model, engine.optim.SGD(model.parameters(), **SGD_SETTINGS), runtime, **sharing)
    shown = "error" if task == "rbm" else "loss"
    return engine.compile(lambda *batch: update(loss_of, *batch)[shown])


def _language_loss(library: Any, model: Any, forward: Any, inputs: Any, targets: Any) -> Any:
    logits, _ = forward(inputs, model.initial_state(len(inputs)))
    return library.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def substitute_torch() -> ModuleType:
    """Make PyTorch this process's `zoo.engine`, so that `zoo.models` builds PyTorch modules.

    The engine has PyTorch's API, so each model is written once and the sides cannot drift apart.
    """
    if "zoo.engine" in sys.modules:
        raise RuntimeError("substitute_torch: this process has already imported zoo.engine")
    import torch

    library: ModuleType = torch
    sys.modules["zoo.engine"] = vars(zoo)["engine"] = library
    sys.modules["zoo.engine.nn"] = torch.nn
    sys.modules["zoo.engine.nn.functional"] = torch.nn.functional
    return library


def torch_step(
    task: str, model: Any, precision: str, *, tuned: bool, compiled: bool = False
) -> Step:
    """The same step as a PyTorch user writes it; `tuned` adds channels-last and fused SGD.

    In a process group it runs under DistributedDataParallel.
    """
    import torch

    device = next(model.parameters()).device.type
    torch.backends.cudnn.benchmark = tuned
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    if tuned:
        model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), **SGD_SETTINGS, fused=tuned or None)
    forward = model
    if torch.distributed.is_initialized():
        forward = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def loss_of(*batch: Any) -> Any:
        with torch.autocast(device, dtype=torch.bfloat16, enabled=precision == "bf16"):
            if task == "rbm":
                return _contrast_by_hand(torch, model, *batch)
            if task == "language":
                return _language_loss(torch, model, forward, *batch)
            return torch.nn.functional.cross_entropy(forward(batch[0]), batch[1])

    find_loss = torch.compile(loss_of, mode="max-autotune") if compiled else loss_of

    def step(*batch: Any) -> Any:
        if task == "rbm":
            with torch.no_grad():
                loss, *gradients = find_loss(*batch)
            for parameter, gradient in zip(model.parameters(), gradients, strict=True):
                parameter.grad = gradient.float()
        else:
            (loss := find_loss(*batch)).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def _contrast_by_hand(torch: Any, rbm: Any, images: Any) -> tuple[Any, ...]:
    """CD-1's reconstruction error and gradients. In PyTorch this is quicker than autograd."""
    data = rbm.observe(images)
    hidden = rbm.hidden_drive(data).sigmoid()
    means = rbm.visible_drive(torch.bernoulli(hidden)).sigmoid()
    samples = torch.bernoulli(means)
    again, share = rbm.hidden_drive(samples).sigmoid(), 1 / len(data)
    weight = torch.addmm(again.T @ samples, hidden.T, data, beta=share, alpha=-share)
    error = (means - data).square().sum(1).mean()
    return error, weight, (samples - data).mean(0), (again - hidden).mean(0)
