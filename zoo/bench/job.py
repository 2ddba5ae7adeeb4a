"""What one side of a benchmark is asked to run."""

from dataclasses import dataclass
from typing import Any

from zoo.bench.workloads import Workload

ZOO, ONNX_RUNTIME = "zoo", "onnxruntime"
TORCH_TUNED, TORCH_DEFAULT, TORCH_COMPILED = "torch tuned", "torch default", "torch compiled"


@dataclass(frozen=True)
class Job:
    side: str
    workload: Workload
    precision: str
    threads: int
    device: str = "cpu"
    eager: bool = False
    # For a PyTorch worker among others: the arguments of its `init_process_group`.
    group: dict[str, Any] | None = None
    # For ONNX Runtime, the model. For `torch compiled`, the lock that its timing trials take.
    file: str = ""

    @property
    def name(self) -> str:
        return self.workload.name

    @property
    def batch_size(self) -> int:
        return self.workload.batch_size
