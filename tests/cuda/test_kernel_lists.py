"""This needs no CUDA. Where the CUDA module is built, its linker proves the list true."""

import re
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "csrc"


def kernels(device):
    return set(re.findall(r"\bX\((\w+)\)", (SOURCES / device / "kernels.h").read_text()))


def test_every_cpu_kernel_has_a_cuda_twin():
    assert "conv2d" in kernels("cpu")
    assert kernels("cuda") == kernels("cpu")
