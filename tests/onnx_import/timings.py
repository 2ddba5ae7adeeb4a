"""Time imported models against the same ones written by hand, and against ONNX Runtime.

    python tests/onnx_import/timings.py FOLDER

The first run fills FOLDER, which needs torchvision and a download of MiniLM.
"""

import shutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

from zoo import engine
from zoo.convert import from_onnx
from zoo.engine import nn
from zoo.models.catalogue import model_class


def tagger(nn):
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(65, 64)
            self.lstm = nn.LSTM(64, 256, 2, batch_first=True)
            self.output = nn.Linear(256, 65)

        def forward(self, tokens):
            return self.output(self.lstm(self.embedding(tokens))[0])

    return Tagger()


def export(folder):
    import torch
    import torchvision
    from huggingface_hub import hf_hub_download

    options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    resnet, image = torchvision.models.resnet18(), (torch.zeros(1, 3, 224, 224),)
    tokens = (torch.zeros(1, 100, dtype=torch.int64),)
    torch.onnx.export(resnet, image, folder / "resnet.onnx", **options)
    torch.onnx.export(tagger(torch.nn), tokens, folder / "lstm.onnx", **options)
    # With its batch-norm layers, and a fixed batch size of 1.
    mode = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    torch.onnx.export(resnet, image, folder / "resnet-training.onnx", dynamo=False, **mode)
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "bert.onnx")


def forward(model, *inputs):
    compiled = engine.no_grad()(engine.compile(model.eval()))
    return lambda: compiled(*inputs)


def training(model, *inputs):
    optimizer = engine.optim.SGD(model.train().parameters(), lr=1e-4, momentum=0.9)

    @engine.compile
    def step(*inputs):
        model(*inputs).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return lambda: step(*inputs)


def runtime(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = engine.get_num_threads()
    # Its idle threads would spin through the other side's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    pairs = zip(session.get_inputs(), inputs, strict=True)
    feeds = {port.name: np.ascontiguousarray(tensor.numpy()) for port, tensor in pairs}
    return lambda: session.run(None, feeds)


def race(name, **sides):
    """The median of five alternating rounds, after one to warm up."""
    times = {side: [] for side in sides}
    for _ in range(6):
        for side, run in sides.items():
            start = time.perf_counter()
            run()
            times[side].append(1000 * (time.perf_counter() - start))
    print(name, *(f"{side} {statistics.median(ms[1:]):.1f} ms" for side, ms in times.items()))


def main(folder):
    folder.mkdir(exist_ok=True)
    if not (folder / "bert.onnx").exists():
        export(folder)
    images = engine.randn(16, 224, 224, 3).permute(0, 3, 1, 2)
    for name, trained, written, x in [
        ("resnet", "resnet-training", model_class("resnet")(depth=18, classes=1000), images),
        ("lstm", "lstm", tagger(nn), engine.randint(0, 65, (64, 100))),
    ]:
        path = folder / f"{name}.onnx"
        imported = forward(from_onnx(path), x)
        race(name, imported=imported, by_hand=forward(written, x), runtime=runtime(path, x))
        imported = training(from_onnx(folder / f"{trained}.onnx"), x)
        race(f"{name} step", imported=imported, by_hand=training(written, x))
    path = folder / "bert.onnx"
    model = from_onnx(path)
    for shape in ((1, 16), (8, 128)):
        tokens = engine.randint(1000, 9000, shape)
        inputs = tokens, engine.ones_like(tokens), engine.zeros_like(tokens)
        race(f"bert {shape}", imported=forward(model, *inputs), runtime=runtime(path, *inputs))
    race("bert step", imported=training(model, *inputs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
