"""PyTorch's side."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from zoo.bench.job import TORCH_COMPILED, TORCH_DEFAULT, Job
from zoo.bench.objectives import deployed, objectives
from zoo.bench.sides.runner import Runner
from zoo.bench.sides.twin import as_written_for_torch, substitute_torch
from zoo.bench.workloads import SGD_SETTINGS

Step = Callable[..., Any]


class TorchRunner(Runner):
    library = torch

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        substitute_torch()
        if job.side != TORCH_DEFAULT:
            torch.set_flush_denormal(True)  # As zoo's kernels do. Later threads inherit it.
        if job.side == TORCH_COMPILED:
            _take_turns_at_tuning(Path(job.file))
        if job.group:
            torch.distributed.init_process_group(**job.group)
        model = tune(self._build(), job)
        self.step = (inference_step if job.workload.inference else training_step)(model, job)
        if job.side == TORCH_DEFAULT:
            self.batches = (tuple(t.contiguous() for t in batch) for batch in self.batches)

    def _rank(self) -> int:
        return int(self.job.group["rank"]) if self.job.group else 0

    @contextmanager
    def modes(self) -> Iterator[None]:
        if not self.job.workload.inference:
            yield
            return
        # The profiling executor would take two more calls to warm up.
        with _autocast(self.job), torch.inference_mode(), torch.jit.optimized_execution(False):
            yield

    def end_warm_up(self) -> None:
        if self.job.device != "cpu":
            torch.cuda.empty_cache()
        super().end_warm_up()

    def peak_bytes(self) -> int:
        if self.job.device == "cpu":
            return super().peak_bytes()
        # A CUDA graph's replays use its private pool without allocating, so the counter misses it.
        pools = [s for s in torch.cuda.memory_snapshot() if any(s["segment_pool_id"])]
        return super().peak_bytes() + sum(s["total_size"] - s["allocated_size"] for s in pools)


def tune(model: Any, job: Job) -> Any:
    """Set the process and the model up as the job's side asks."""
    tuned = job.side != TORCH_DEFAULT
    torch.backends.cudnn.benchmark = tuned
    tf32 = job.precision != "fp32"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
    model = as_written_for_torch(model)
    return model.to(memory_format=torch.channels_last) if tuned else model


def _autocast(job: Job) -> Any:
    device = job.device.partition(":")[0]
    return torch.autocast(device, torch.bfloat16) if job.precision == "bf16" else nullcontext()


def _compiled(function: Step, job: Job) -> Step:
    return torch.compile(function, mode="max-autotune") if job.side == TORCH_COMPILED else function


def training_step(model: Any, job: Job) -> Step:
    """As a PyTorch user writes it. In a process group it runs under DistributedDataParallel."""
    task, forward = job.workload.task, model
    if job.group:
        forward = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    updates = []
    for part, loss in objectives(task, model, forward, torch):
        trained = [parameter for parameter in part.parameters() if parameter.requires_grad]
        fused = job.side != TORCH_DEFAULT or None
        optimizer = torch.optim.SGD(trained, **SGD_SETTINGS, fused=fused)
        find = _contrast_by_hand(model) if task == "rbm" else loss
        updates.append((optimizer, trained, _compiled(find, job)))

    def step(*batch: Any) -> Any:
        if job.side == TORCH_COMPILED:
            torch.compiler.cudagraph_mark_step_begin()
        for optimizer, trained, find_loss in updates:
            if task == "rbm":
                with torch.no_grad(), _autocast(job):
                    loss, *gradients = find_loss(*batch)
                for parameter, gradient in zip(trained, gradients, strict=True):
                    parameter.grad = gradient
            else:
                with _autocast(job):
                    loss = find_loss(*batch)
                # The generator's loss passes through the discriminator, which it does not train.
                loss.backward(inputs=trained if task == "gan" else None)
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    return step


def draw(chances: Any) -> Any:
    """On a CPU this is over four times as quick as `torch.bernoulli`."""
    return torch.rand_like(chances).lt_(chances)


def _contrast_by_hand(rbm: Any) -> Step:
    """CD-1's reconstruction error and gradients. In PyTorch this is quicker than autograd."""

    def contrast(images: Any) -> tuple[Any, ...]:
        data = draw(images.flatten(1))
        hidden = rbm.hidden_drive(data).sigmoid()
        means = rbm.visible_drive(draw(hidden)).sigmoid()
        samples = draw(means)
        again, share = rbm.hidden_drive(samples).sigmoid(), 1 / len(data)
        weight = torch.addmm(again.T @ samples, hidden.T, data, beta=share, alpha=-share)
        error = (means - data).square().sum(1).mean()
        return error, weight.float(), (samples - data).mean(0), (again - hidden).mean(0)

    return contrast


def inference_step(model: Any, job: Job) -> Step:
    """Tuned on a CPU, it is traced and frozen, which folds batch-norm into the convolutions."""
    module = deployed(job.workload.task, model, torch).requires_grad_(False)
    forward = _compiled(module, job)
    to_freeze = job.side != TORCH_DEFAULT and job.device == "cpu" and not job.eager

    def step(*inputs: Any) -> Any:
        nonlocal forward, to_freeze
        if to_freeze:
            with torch.jit.optimized_execution(True):  # Tracing fails without it.
                traced = torch.jit.trace(module, inputs, check_trace=False)
                forward, to_freeze = torch.jit.freeze(traced), False
        return forward(*inputs)

    return step


def _take_turns_at_tuning(lock: Path) -> None:
    """Several processes compile at once, and one's trials on the GPU would mislead another's."""
    from torch._inductor.runtime import benchmarking

    if register := getattr(benchmarking, "set_gpu_benchmark_lock_context", None):
        register(_reentrant(lock))


def _reentrant(lock: Path) -> Callable[[], AbstractContextManager[None]]:
    depth = 0

    @contextmanager
    def hold() -> Iterator[None]:
        nonlocal depth
        with lock.open("a") as file:
            if not depth:
                fcntl.flock(file, fcntl.LOCK_EX)
            depth += 1
            try:
                yield
            finally:
                depth -= 1

    return hold
