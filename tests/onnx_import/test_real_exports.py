"""Models as PyTorch and Hugging Face export them. Each test needs something optional."""

import os
import warnings

import numpy as np
import pytest
from onnx_import.small_models import assert_agrees, assert_close, normal, reference, run

from zoo import engine
from zoo.convert import from_onnx


def export(torch, model, arguments, path, **options):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, arguments, path, dynamo=False, **options)
    return path


def test_pytorchs_resnet_and_lstm(tmp_path):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)

    class Block(nn.Module):
        def __init__(self, before, after, stride):
            super().__init__()
            self.main = nn.Sequential(
                *(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)),
                *(nn.ReLU(), nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)),
            )
            self.short = nn.Identity() if stride == 1 else nn.Conv2d(before, after, 1, stride)

        def forward(self, x):
            return (self.main(x) + self.short(x)).relu()

    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(20, 6)
            self.lstm = nn.LSTM(6, 8, 2, batch_first=True, bidirectional=True)

        def forward(self, tokens, lengths):
            packed = nn.utils.rnn.pack_padded_sequence(self.embedding(tokens), lengths, True, False)
            steps, (last, _) = self.lstm(packed)
            return nn.utils.rnn.pad_packed_sequence(steps, True)[0], last

    resnet = nn.Sequential(
        *(nn.Conv2d(3, 8, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1), Block(8, 8, 1)),
        *(Block(8, 16, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)),
    )
    images, example = normal(3, 3, 32, 32), (torch.zeros(1, 3, 32, 32),)
    free = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    path = export(torch, resnet.eval(), example, tmp_path / "resnet.onnx", **free)
    assert_agrees(path, images)

    # Exported for training, with a batch of 1, it has PyTorch's names and PyTorch's gradients.
    mode = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    model = from_onnx(export(torch, resnet.train(), example, tmp_path / "train.onnx", **mode))
    model(engine.tensor(images)).square().sum().backward()
    resnet.train()(torch.from_numpy(images)).square().sum().backward()
    ours, theirs = dict(model.named_parameters()), dict(resnet.named_parameters())
    assert ours.keys() == theirs.keys()
    assert_close([ours[n].grad.numpy() for n in ours], [theirs[n].grad.numpy() for n in ours], 1e-3)

    example = torch.zeros(2, 3, dtype=torch.int64), torch.tensor([3, 2])
    axes = {"tokens": {0: "batch", 1: "time"}, "lengths": {0: "batch"}}
    free = {"input_names": list(axes), "dynamic_axes": axes}
    path = export(torch, Tagger().eval(), example, tmp_path / "lstm.onnx", **free)
    arrays = np.random.default_rng(0).integers(20, size=(4, 9)), np.array([2, 9, 5, 1])
    assert_close(run(from_onnx(path), *arrays), reference(path, *arrays))


@pytest.mark.skipif(not os.environ.get("ZOO_TEST_PRETRAINED"), reason="needs ZOO_TEST_PRETRAINED")
def test_minilm_agrees_on_a_padded_batch_and_trains():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    mask = np.int64(np.arange(16) < np.array([[16], [5], [11], [2]]))
    tokens = np.random.default_rng(0).integers(1000, 20000, mask.shape) * mask
    arrays = tokens, mask, np.zeros_like(mask)
    model = assert_agrees(path, *arrays).train()
    engine.manual_seed(0)
    head = engine.nn.Linear(384, 2)
    optimizer = engine.optim.AdamW(model.parameters(), lr=1e-4)

    @engine.compile
    def step(tokens, mask, types):
        means = (model(tokens, mask, types) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        loss = engine.nn.functional.cross_entropy(head(means), engine.tensor([0, 1, 1, 0]))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        head.zero_grad()
        return loss

    losses = [step(*map(engine.tensor, arrays)).item() for _ in range(10)]
    print("Losses:", *(f"{loss:.3f}" for loss in losses))
    assert losses[-1] < losses[0] / 2
