"""The deep-learning engine. Where it has the same thing as PyTorch, it has the same name."""

import importlib
from typing import TYPE_CHECKING

# The ops and the tensor class refer to each other, and the class must be the one to start.
from zoo.engine.tensors import Tensor as Tensor  # isort: skip

from zoo.engine import cpu as cpu
from zoo.engine import cuda as cuda
from zoo.engine import dtypes, layout
from zoo.engine import nn as nn
from zoo.engine import optim as optim
from zoo.engine.amp import autocast as autocast
from zoo.engine.autograd import enable_grad as enable_grad
from zoo.engine.autograd import is_grad_enabled as is_grad_enabled
from zoo.engine.autograd import no_grad as no_grad
from zoo.engine.cpu import get_num_threads as get_num_threads
from zoo.engine.cpu import set_num_threads as set_num_threads
from zoo.engine.devices import device as device
from zoo.engine.dtypes import DType as DType
from zoo.engine.ops import *  # noqa: F403
from zoo.engine.plan.compiled import Compiled as Compiled
from zoo.engine.plan.compiled import compile as compile
from zoo.engine.plan.executable import KernelTime as KernelTime
from zoo.engine.scaler import GradScaler as GradScaler

float32 = float = dtypes.float32
bfloat16 = dtypes.bfloat16
float16 = half = dtypes.float16
int32 = dtypes.int32
int64 = long = dtypes.int64
uint8 = dtypes.uint8
bool = dtypes.boolean

inference_mode = no_grad

channels_last = layout.MemoryFormat.CHANNELS_LAST
contiguous_format = layout.MemoryFormat.CONTIGUOUS

if TYPE_CHECKING:
    from zoo.engine import distributed as distributed
else:

    def __getattr__(name: str) -> object:
        """Only a program with several workers should wait for their code to load."""
        if name != "distributed":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.{name}")
