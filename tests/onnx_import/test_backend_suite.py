"""ONNX's own backend suite. Only files in the onnx package are used: nothing is downloaded."""

import re
import unittest
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx.backend.test.runner import Runner

from zoo.convert.onnx_import import backend
from zoo.convert.onnx_import.functions import EXPANDED
from zoo.convert.onnx_import.registry import OPERATORS
from zoo.errors import ZooError

LIGHT = Path(onnx.backend.test.__file__).parent / "data" / "light"
# A refusal lists what is unsupported, or names the node and its operator.
NAMED = re.compile(r"does not support:\n  \w|node '.*' \(\w+\): ")


def test_node_cases_pass_or_are_refused_by_name():
    with warnings.catch_warnings(action="ignore"):  # Some cases overflow on purpose.
        suite = onnx.backend.test.BackendTest(backend).test_cases
    passed, refused, wrong = [], [], []
    for kind in ("OnnxBackendNodeModelTest", "OnnxBackendSimpleModelTest"):
        for name in (name for name in dir(suite[kind]) if name.endswith("_cpu")):
            try:
                getattr(suite[kind](name), name)()
                passed.append(kind)
            except ZooError as error:
                (refused if NAMED.search(str(error)) else wrong).append((kind, name, str(error)))
            except unittest.SkipTest:  # `is_compatible` said no.
                refused.append((kind, name, ""))
            except AssertionError as error:
                wrong.append((kind, name, str(error)))
    nodes = passed.count("OnnxBackendNodeModelTest")
    others = sum(kind == "OnnxBackendNodeModelTest" for kind, _, _ in refused)
    print(f"Node cases of onnx {onnx.__version__}: {nodes} pass, and {others} are refused.")
    assert wrong == []
    assert nodes >= 1200


@pytest.mark.parametrize(
    "name",
    [
        *("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50"),
        *("shufflenet", "squeezenet", "vgg19", "zfnet512"),
    ],
)
def test_light_model(name):
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(LIGHT / f"light_{name}_output_0.pb"))
    image = np.arange(3 * 224 * 224).reshape(1, 3, 224, 224) / (3 * 224 * 224)
    results = backend.prepare(model).run([image.astype(np.float32)])
    Runner.assert_similar_outputs([expected], results, rtol=2e-3, atol=1e-7)


def test_a_node_runs_alone_and_its_outputs_have_names():
    node = onnx.helper.make_node("Split", ["x"], ["left", "right"], num_outputs=2)
    results = backend.run_node(node, [np.arange(4)])
    assert results["left"].tolist() == [0, 1] and results[1].tolist() == [2, 3]


def test_the_docs_list_exactly_the_operators():
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
    table = page.split("## Operators")[1].split("\n#")[0]
    rows = [line.split("|")[2] for line in table.splitlines() if line.startswith("| ")][1:]
    listed = sorted(name for row in rows for name in re.findall(r"\w+", row))
    assert listed == sorted([*OPERATORS, *EXPANDED])
    assert f"{len(listed)} operators" in page
