"""`python losses.py SIDE WORKLOAD FILE` prints a side's first losses, from the weights in FILE.

The zoo side writes FILE. Each side needs its own process, as in the benchmark.
"""

import json
import sys
from importlib import import_module

import numpy as np

from zoo.bench import sides
from zoo.bench.worker import TORCH_TUNED, ZOO
from zoo.bench.workloads import SGD_SETTINGS, WORKLOADS

side, workload, file = sys.argv[1:]
# Rounding differences grow fast at the usual rate, with so small a batch.
SGD_SETTINGS["lr"] = 1e-4
library = import_module("zoo.engine") if side == ZOO else sides.substitute_torch()
library.manual_seed(0)
model = WORKLOADS[workload].build_model()
if side == ZOO:
    np.savez(file, **{name: value.numpy() for name, value in model.state_dict().items()})
    step = sides.zoo_step(model, "fp32")
else:
    assert isinstance(model, import_module("torch").nn.Module)
    model.load_state_dict({name: library.from_numpy(a) for name, a in np.load(file).items()})
    step = sides.torch_step(model, "fp32", tuned=side == TORCH_TUNED)
pixels = np.random.default_rng(0).standard_normal((8, 32, 32, 3), np.float32)
images, labels = library.from_numpy(pixels).permute(0, 3, 1, 2), library.arange(8)
print(json.dumps([step(images, labels).item() for _ in range(3)]))
