"""What a user is told when there is no GPU to use. The emulator plays each kind of machine."""

import os
import re
import subprocess
from importlib.util import find_spec

import pytest
from zoo_command import process_arguments

from zoo import engine

needs_emulator = pytest.mark.skipif(
    not find_spec("zoo.engine._cuda_emulated"), reason="needs `make test-cuda`"
)


def refusal(tmp_path, *options, prelude=None, **variables):
    arguments = ("train", "resnet", "--data", "digits", "--device", "cuda", "--max-steps", 1)
    done = subprocess.run(
        process_arguments(*arguments, *options, prelude=prelude),
        env=os.environ | {"ZOO_CUDA": "emulated"} | variables,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_no_module(tmp_path):
    prelude = "import sys; sys.modules['zoo.engine._cuda'] = None"
    assert "no CUDA module. Install its cu130 wheel" in refusal(
        tmp_path, prelude=prelude, ZOO_CUDA=""
    )
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(not find_spec("zoo.engine._cuda"), reason="needs `make cuda`")
def test_the_real_module_without_a_gpu(tmp_path):
    message = refusal(tmp_path, ZOO_CUDA="", CUDA_VISIBLE_DEVICES="")
    assert re.search("no NVIDIA driver was found|driver shows no GPU|driver is too old", message)


@needs_emulator
@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"ZOO_EMULATED_DRIVER": "0"}, "no NVIDIA driver was found. Install version 580"),
        ({"ZOO_EMULATED_DRIVER": "12040"}, "too old: it supports CUDA 12.4, and zoo needs 13.0"),
        ({"ZOO_EMULATED_GPUS": "0", "CUDA_VISIBLE_DEVICES": "7"}, "CUDA_VISIBLE_DEVICES ('7')"),
        ({"ZOO_EMULATED_CAPABILITY": "61"}, "compute capability 6.1"),
    ],
)
def test_an_unusable_machine(tmp_path, variables, words):
    assert words in refusal(tmp_path, **variables)
    assert not any(tmp_path.iterdir())


@needs_emulator
def test_auto_says_why_it_leaves_a_gpu_unused(tmp_path):
    variables = os.environ | {"ZOO_CUDA": "emulated", "ZOO_EMULATED_DRIVER": "12040"}
    variables.pop("CUDA_VISIBLE_DEVICES", None)
    command = process_arguments("train", "mnist/mlp", "--data", "digits", "--max-steps", 1)
    done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, check=True)
    assert b"Using the CPU, because the NVIDIA driver is too old" in done.stderr


@needs_emulator
def test_out_of_memory_names_a_batch_that_fits(tmp_path):
    small = {"ZOO_EMULATED_BYTES": str(12 << 20)}
    message = refusal(tmp_path, "depth=8", "--batch-size", 1024, **small)
    needed, free = (int(n.replace(",", "")) for n in re.findall(r"\d+(?:,\d{3}){2}", message))
    assert free < 12 << 20 < needed
    size = re.search(r"--batch-size (\d+)", message)[1]
    arguments = ("train", "resnet", "depth=8", "--data", "digits", "--max-steps", 1)
    subprocess.run(
        process_arguments(*arguments, "--device", "cuda", "--batch-size", size),
        env=os.environ | {"ZOO_CUDA": "emulated"} | small,
        cwd=tmp_path,
        check=True,
    )


@needs_emulator
def test_bfloat16_is_no_error_on_a_gpu_without_it(tmp_path):
    arguments = ("train", "resnet", "depth=8", "--data", "digits", "--max-steps", 1)
    subprocess.run(
        process_arguments(*arguments, "--device", "cuda", "--batch-size", 8, "--precision", "bf16"),
        env=os.environ | {"ZOO_CUDA": "emulated", "ZOO_EMULATED_CAPABILITY": "75"},
        cwd=tmp_path,
        check=True,
    )


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "CUDA", 0])
def test_a_device_must_have_a_known_name(name):
    with pytest.raises(ValueError, match="'cpu', 'cuda' or 'cuda:N'"):
        engine.zeros(1, device=name)
