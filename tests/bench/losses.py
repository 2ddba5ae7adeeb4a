"""`python losses.py SIDE FOLDER` prints a side's first losses and outputs for each workload.

FOLDER has workloads.json. The zoo side writes its weights there, and the others start from them.
Each side needs its own process, as in the benchmark.
"""

import json
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from zoo.bench.job import ZOO, Job
from zoo.bench.workloads import SGD_SETTINGS, Workload

side, folder = sys.argv[1], Path(sys.argv[2])
if side == ZOO:
    from zoo.bench.sides import own
    from zoo.training.runtime import Runtime
else:
    import torch

    from zoo.bench.sides import pytorch, twin

    twin.substitute_torch()
library = import_module("zoo.engine")


def steps(workload):
    library.manual_seed(0)
    model, file = workload.build_model(), folder / f"{workload.name}.npz"
    for layer in model.modules():
        if isinstance(layer, library.nn.Dropout):
            layer.p = 0
    if workload.task == "gan":
        noise = library.from_numpy(np.random.default_rng(1).random((8, model.noise), np.float32))
        model.generate = lambda _: model.generator(noise)
    if side == ZOO:
        np.savez(file, **{name: value.numpy() for name, value in model.state_dict().items()})
        train = library.compile(own.training_step(workload.task, model, Runtime()))
        return train, lambda: library.compile(own.inference_step(workload.task, model, Runtime()))
    model.load_state_dict({name: library.from_numpy(a) for name, a in np.load(file).items()})
    job = Job(side, workload, "fp32", 1)
    model = pytorch.tune(model, job)
    infer = torch.inference_mode()
    return pytorch.training_step(model, job), lambda: infer(pytorch.inference_step(model, job))


# The sides' random draws differ, so this stands in for them.
library.bernoulli = lambda chances: (chances > 0.5).float()
if side != ZOO:
    pytorch.draw = library.bernoulli
found = {}
for rate, fields in json.loads((folder / "workloads.json").read_text()):
    SGD_SETTINGS["lr"] = rate
    workload = Workload(**fields)
    train, infer = steps(workload)
    inputs = batch = [library.from_numpy(array) for array in workload.arrays(8)]
    if workload.task == "gan":
        images = replace(workload, inputs=[((None, *workload.shape), "float32", 0, 1)]).arrays(8)
        batch = [library.from_numpy(images[0])]
    elif workload.task == "language":
        batch = [*inputs, inputs[0].flip(1)]
    elif workload.classes:
        batch = [*inputs, library.arange(8) % workload.classes]
    losses = [train(*batch).item() for _ in range(3)]
    found[workload.name] = losses, infer()(*inputs).numpy().ravel()[:50].tolist()
print(json.dumps(found))
