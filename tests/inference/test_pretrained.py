"""Pretrained models: against a hub on this machine and, where asked for, the real weights.

For the real ones, set ZOO_TEST_PRETRAINED to a ZOO_HOME. They are downloaded into it if need be.
"""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from zoo_command import fail, report

import zoo
from zoo import engine
from zoo.datasets import imagenet, prepare
from zoo.inference import open_model
from zoo.inference.pretrained import location
from zoo.models.pretrained import PRETRAINED, Pretrained, find
from zoo.models.resnet import CifarResNet
from zoo.weights import to_arrays

SAMPLE = Path(__file__).parents[3] / "shared/data/imagenet/sample200"
TINY = Pretrained("zoo-tests/tiny", "a" * 40, {"name": "cifar-resnet", "depth": 8}, size=16)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves TINY, whose every answer is class 1, and keeps a list of the requests."""
    arrays = to_arrays(CifarResNet(classes=1000, depth=8).state_dict())
    arrays["fc.bias"][1] = 50
    content = safetensors.numpy.save(arrays)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(self.path)
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("X-Repo-Commit", TINY.revision)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status = [], 200
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        copied = "huggingface_hub.file_download.HUGGINGFACE_CO_URL_TEMPLATE"  # In old releases.
        monkeypatch.setattr(copied, template, raising=False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("ZOO_HOME", str(tmp_path / "home"))
        monkeypatch.setitem(PRETRAINED, "tiny", TINY)
        monkeypatch.chdir(tmp_path)
        Image.new("RGB", (30, 20), "red").save("photo.png")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_is_downloaded_once_at_its_revision(hub):
    first = report("predict", "tiny", "photo.png")
    assert first[0]["top"][0]["label"] == "goldfish"
    assert set(hub.requests) == {f"/zoo-tests/tiny/resolve/{TINY.revision}/model.safetensors"}
    hub.requests.clear()
    assert report("predict", "Tiny", "photo.png") == first
    assert hub.requests == []


def test_a_refused_download_and_a_damaged_file(hub):
    hub.status = 404
    assert "Cannot download zoo-tests/tiny" in fail("predict", "tiny", "photo.png")
    hub.status = 200
    open_model("tiny")
    os.truncate(location(TINY), 20_000)
    assert "to download it again" in fail("predict", "tiny", "photo.png")


def test_changing_a_loaded_model_leaves_the_cache_alone(hub):
    with engine.no_grad():
        zoo.load("tiny").module.fc.bias.zero_()
    assert zoo.load("tiny").predict("photo.png")[0]["top"][0]["index"] == 1


def test_predicting_imports_no_more_than_it_needs(hub):
    open_model("tiny")
    program = (
        "import sys, zoo, zoo.cli; from zoo.models.pretrained import *; "
        f"PRETRAINED['tiny'] = Pretrained{TINY.repository, TINY.revision, TINY.model, 16}; "
        "zoo.load('tiny').predict('photo.png'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"huggingface_hub", "onnx", "rich", "matplotlib", "zoo.models.vgg", "zoo.training"}
    assert heavy.isdisjoint(loaded)


def test_names():
    assert find("ResNet-50") is find("timm/resnet50.a1_in1k") is PRETRAINED["resnet50"]
    assert find("mobilenet_v2") is PRETRAINED["mobilenetv2"]
    assert "resnet18, resnet50" in fail("predict", "resnet51", "photo.png")


@pytest.mark.parametrize(
    ("model", "theirs", "ours"),
    [
        ("vgg16", "pre_logits.fc2.bias", "classifier.3.bias"),
        ("vgg16", "features.28.weight", "features.28.weight"),
        ("mobilenetv2", "blocks.0.0.conv_pw.weight", "features.1.conv.1.weight"),
        ("mobilenetv2", "blocks.1.1.conv_pw.weight", "features.3.conv.0.0.weight"),
        ("mobilenetv2", "blocks.6.0.bn3.running_var", "features.17.conv.3.running_var"),
        ("mobilenetv2", "bn2.bias", "features.18.1.bias"),
    ],
)
def test_timms_names_become_torchvisions(model, theirs, ours):
    assert PRETRAINED[model].rename(theirs) == ours


@pytest.fixture
def photographs(monkeypatch):
    if not os.environ.get("ZOO_TEST_PRETRAINED") or not SAMPLE.is_dir():
        pytest.skip("needs ZOO_TEST_PRETRAINED and the sample of ImageNet")
    monkeypatch.setenv("ZOO_HOME", os.environ["ZOO_TEST_PRETRAINED"])
    return sorted(SAMPLE.glob("*/*"))


@pytest.mark.parametrize("name", PRETRAINED)
def test_logits_are_timms_from_the_same_photographs(name, photographs):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    ours, entry, paths = zoo.load(name), PRETRAINED[name], photographs[::67]
    overlay = {"file": str(location(entry))}
    architecture = entry.repository.removeprefix("timm/")
    theirs = timm.create_model(architecture, pretrained=True, pretrained_cfg_overlay=overlay).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    with torch.no_grad():
        images = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
        expected = theirs(images).numpy()
    logits = ours.raw(prepare(paths, ours.preprocessing))["logits"]
    error = np.abs(logits - expected).max() / np.abs(expected).max()
    print(name, error)
    assert error < 1e-4


def test_resnet50_is_within_one_image_of_pytorch(photographs):
    predictions = report("predict", "resnet50", SAMPLE)
    wnids = [imagenet.wnids()[prediction["top"][0]["index"]] for prediction in predictions]
    right = sum(wnid == path.parent.name for wnid, path in zip(wnids, photographs, strict=True))
    print(right, "of 200")
    assert abs(right - 187) <= 1
