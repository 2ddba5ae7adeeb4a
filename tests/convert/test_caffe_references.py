"""Real nets and small cases, against outputs that Caffe itself computed."""

import numpy as np
import pytest
from caffe_files import SHARED, assert_close, declared, in_engine, in_onnxruntime

from zoo.convert import from_caffe
from zoo.errors import ZooError

pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared/data/caffe")

CASES = sorted(path.parent for path in SHARED.glob("*layers/*/net.prototxt"))
NETS = sorted({path.parent for path in SHARED.glob("*/out.*.npy")})
DEFINITIONS = sorted(SHARED.glob("*/*.prototxt"))
SIZES = {
    "mnist_autoencoder": (1, 1, 28, 28),
    "lenet_train_test": (1, 1, 28, 28),
    "mnist_siamese_train_test": (1, 2, 28, 28),
    "cifar10_full_train_test": (1, 3, 32, 32),
    "cifar10_quick_train_test": (1, 3, 32, 32),
    "trainval": (1, 3, 32, 32),
}


def arrays(folder, side):
    return {
        path.name[len(side) + 1 : -4]: np.load(path).astype(np.float32)
        for path in folder.glob(f"{side}.*.npy")
    }


def converted(folder):
    prototxt = min(folder.glob("*.prototxt"), key=lambda path: len(path.name))
    return from_caffe(prototxt, next(folder.glob("*.caffemodel")))


def test_all_the_material_is_tried():
    assert (len(CASES), len(NETS), len(DEFINITIONS)) == (72, 11, 41)


@pytest.mark.parametrize("folder", CASES + NETS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("run", [in_onnxruntime, in_engine])
def test_outputs_match_caffes(folder, run):
    results, expected = (
        run(converted(folder).to_proto(), arrays(folder, "in")),
        arrays(folder, "out"),
    )
    assert results.keys() == expected.keys()
    for name, wanted in expected.items():
        if name == "detection_output":
            wanted = wanted[:, :, wanted[0, 0, :, 2] > 0]
        assert_close(results[name], wanted)


@pytest.mark.parametrize("name", ["lenet", "mtcnn_det1", "ultraface_rfb", "yoloface_50k"])
def test_the_batch_size_is_free(name):
    inputs = {key: np.concatenate([x * 0, x]) for key, x in arrays(SHARED / name, "in").items()}
    results = in_onnxruntime(converted(SHARED / name).to_proto(), inputs)
    for key, wanted in arrays(SHARED / name, "out").items():
        assert_close(results[key][len(wanted) :], wanted)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("lenet", ["batch", 1, 28, 28]),
        ("mtcnn_det1", ["batch", 3, "height", "width"]),
        ("wechat_sr", ["batch", 1, "height", "width"]),
        ("wechat_detect", ["batch", 1, "height", "width"]),
    ],
)
def test_height_and_width_are_free_only_in_a_fully_convolutional_net(name, shape):
    assert declared(converted(SHARED / name).file.outline.graph.input) == {"data": shape}


@pytest.mark.parametrize("path", DEFINITIONS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_definition_converts(path, monkeypatch):
    # Drawing 500 million random numbers would test nothing more.
    zeros = lambda shape, *_: np.broadcast_to(np.float32(0), shape)  # noqa: E731
    monkeypatch.setattr("zoo.convert.caffe.fillers.he", zeros)
    monkeypatch.setattr("zoo.convert.caffe.fillers.fill", lambda _, shape, __: zeros(shape))
    if path.stem in SIZES:
        with pytest.raises(ZooError, match="--input-shape"):
            from_caffe(path)
    graph = from_caffe(path, input_shapes=SIZES.get(path.stem, ())).file.outline.graph
    assert len(graph.input) == 1
    assert all(sizes[0] in ("batch", 1) for sizes in declared(graph.output).values())
