"""What a new process loads, and which libraries it can share with zoo."""

import subprocess
import sys
from importlib.util import find_spec

import pytest


def test_heavy_libraries_load_only_when_used(tmp_path):
    program = """
import sys
from zoo.cli import main

def run(*arguments):
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as exit:
        assert not exit.code
    print("LOADED", *sys.modules)

run("--help")
import zoo.engine
print("LOADED", *sys.modules)
run("train", "resnet", "depth=8", "--data", "digits", "--epochs", "1", "--batch-size", "256")
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    for_help, for_engine, for_training = (
        set(line.split()) for line in output.splitlines() if line.startswith("LOADED")
    )
    optional = {"google.protobuf", "huggingface_hub", "lmdb", "mpi4py", "onnx", "tensorboardX"}
    optional |= {"torch", "zoo.engine._cuda"}
    assert not for_training & optional
    assert not for_engine & {*optional, "matplotlib", "PIL", "pydantic", "yaml"}
    assert not for_help & {"numpy", "rich"}


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize("modules", ["zoo.engine, numpy, torch", "torch, numpy, zoo.engine"])
def test_shares_a_process_with_pytorch_and_numpy(modules):
    program = f"""
import {modules}

values = numpy.random.default_rng(0).normal(size=(300, 300)).astype("float32")

for library in [zoo.engine, torch] * 2:
    library.set_num_threads(2)
    tensor = library.from_dlpack(values)
    product = tensor @ tensor
    for other in [zoo.engine, torch, numpy]:
        shared = other.from_dlpack(product).tolist()
        numpy.testing.assert_allclose(shared, values @ values, atol=1e-3)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
