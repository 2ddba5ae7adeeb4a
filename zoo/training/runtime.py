"""Where and how steps are computed."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from zoo import engine
from zoo.errors import ZooError
from zoo.training.precision import DTYPES

P = ParamSpec("P")
R = TypeVar("R")


def choose_device(name: str, workers: int | None = None, gpus: int | None = None) -> str:
    """`auto` is a GPU if there is one, unless `workers` asks for ranks on the CPU."""
    if workers and gpus:
        raise ZooError("Give --workers for ranks on the CPU or --gpus for ranks on GPUs, not both.")
    if (workers and name == "cuda") or (gpus and name == "cpu"):
        raise ZooError(
            f"--workers is for the CPU and --gpus for GPUs, so this one does not go with --device "
            f"{name}. Leave --device out."
        )
    if name == "cpu" or workers:
        return "cpu"
    if engine.cuda.is_available():
        return "cuda"
    is_needed = name == "cuda" or gpus
    if is_needed or engine.cuda.runtime.has_driver():
        try:
            engine.cuda.set_device(0)  # Raises the reason why there is none.
        except engine.cuda.CudaError as error:
            if is_needed:
                raise
            if os.environ.get("CUDA_VISIBLE_DEVICES") != "":  # Or the user has hidden them.
                print(f"Using the CPU, because {error}", file=sys.stderr)
    return "cpu"


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"
    precision: str = "fp32"
    eager: bool = False

    def __post_init__(self) -> None:
        if self.device == "cuda":
            engine.cuda.allow_tf32(self.precision == "tf32")

    def tune(self, is_worthwhile: bool = True) -> None:
        """Let a GPU spend some seconds, once for each model, on finding its quickest kernels."""
        if self.device != "cpu":
            from zoo.datasets.cache import home

            engine.cuda.tune_convolutions(home() / "cudnn" if is_worthwhile else None)

    def autocast(self) -> AbstractContextManager[object]:
        dtype = DTYPES[self.precision]
        if dtype is engine.float32:
            return engine.autocast(self.device, enabled=False)
        return engine.autocast(self.device, dtype=dtype)

    def compile(self, function: Callable[P, R]) -> Callable[P, R]:
        return function if self.eager else engine.compile(function)
