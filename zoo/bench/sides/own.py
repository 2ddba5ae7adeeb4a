"""zoo's side."""

from collections.abc import Callable
from typing import Any

from zoo import engine
from zoo.bench.job import Job
from zoo.bench.objectives import Loss, deployed, objectives
from zoo.bench.sides.runner import Runner
from zoo.bench.workloads import SGD_SETTINGS
from zoo.training.classify import classification_loss
from zoo.training.runtime import Runtime
from zoo.training.update import Metrics, Update

Step = Callable[..., Any]


class ZooRunner(Runner):
    library = engine

    def __init__(self, job: Job, **sharing: Any) -> None:
        """`sharing` chooses how workers share gradients."""
        super().__init__(job)
        self._shares, task = bool(sharing), job.workload.task
        self.model = self._build()
        eager = job.eager or bool(getattr(self.model, "eager_only", ()))
        runtime = Runtime(job.device, job.precision)
        runtime.tune()
        if job.workload.inference:
            self._function = inference_step(task, self.model, runtime)
        else:
            self._function = training_step(task, self.model, runtime, **sharing)
        self.step = self._function if eager else engine.compile(self._function)

    def _rank(self) -> int:
        return engine.distributed.get_rank() if self._shares else 0

    def profile(self, repeats: int = 1) -> list[engine.KernelTime]:
        return list(self.step.profile(*next(self.batches), repeats=repeats))

    def flops(self) -> float:
        """A step's operations, as direct algorithms count them. 0 if it has no plan."""
        return 0.0 if self.step is self._function else float(self.step.flops)


def training_step(task: str, model: Any, runtime: Runtime, **sharing: Any) -> Step:
    """Through the `Update` that `zoo train` runs. It returns the last loss."""

    def metrics_of(loss: Loss) -> Callable[..., Metrics]:
        if task.startswith("classify"):
            return lambda *batch: classification_loss(model, *batch)
        return contrast if task == "rbm" else lambda *batch: {"loss": loss(*batch)}

    def contrast(images: engine.Tensor) -> Metrics:
        from zoo.training.contrastive import contrastive_divergence

        loss, error = contrastive_divergence(model, model.observe(images))
        return {"loss": loss, "error": error}

    updates = []
    for part, loss in objectives(task, model, model, engine):
        trained = [parameter for parameter in part.parameters() if parameter.requires_grad]
        optimizer = engine.optim.SGD(trained, **SGD_SETTINGS)
        updates.append((Update(model, optimizer, runtime, **sharing), metrics_of(loss)))

    def step(*batch: engine.Tensor) -> engine.Tensor:
        for update, metrics in updates:
            last = update(metrics, *batch)
        return last["error" if task == "rbm" else "loss"]

    return step


def inference_step(task: str, model: Any, runtime: Runtime) -> Step:
    module = deployed(task, model, engine)

    def step(*inputs: engine.Tensor) -> Any:
        with engine.no_grad(), runtime.autocast():
            return module(*inputs)

    return step
