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
SGD_SETTINGS["lr"] = {"alexnet": 1e-2, "char-rnn": 1e-1, "resnet50": 1e-6, "rbm": 1e-3}.get(
    workload, 1e-4
)
library = import_module("zoo.engine") if side == ZOO else sides.substitute_torch()
library.manual_seed(0)
# The sides' random draws differ, so these stand in for them.
library.bernoulli = lambda chances: (chances > 0.5).float()
chosen = WORKLOADS[workload]
model = chosen.build_model()
for layer in model.modules():
    if isinstance(layer, library.nn.Dropout):
        layer.p = 0
if side == ZOO:
    np.savez(file, **{name: value.numpy() for name, value in model.state_dict().items()})
    step = sides.zoo_step(chosen.task, model, "fp32")
else:
    assert isinstance(model, import_module("torch").nn.Module)
    model.load_state_dict({name: library.from_numpy(a) for name, a in np.load(file).items()})
    step = sides.torch_step(chosen.task, model, "fp32", tuned=side == TORCH_TUNED)
rng = np.random.default_rng(0)
if chosen.task == "language":
    batch = library.from_numpy(rng.integers(0, 65, (2, 4, 20)))
elif chosen.task == "rbm":
    batch = [library.from_numpy(rng.random((8, *chosen.shape), np.float32))]
else:
    size = min(chosen.shape[1], 64)
    pixels = rng.standard_normal((8, size, size, 3), np.float32)
    batch = library.from_numpy(pixels).permute(0, 3, 1, 2), library.arange(8)
print(json.dumps([step(*batch).item() for _ in range(3)]))
