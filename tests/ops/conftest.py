"""Every test in this folder runs on each instruction set that the machine has, and on its GPU."""

import on_gpu
import pytest

from zoo import engine


@pytest.fixture(
    autouse=True,
    params=[*engine.cpu.available_isas(), pytest.param("cuda", marks=pytest.mark.cuda)],
)
def isa(request, monkeypatch, kept_processor_settings):
    if request.param == "cuda":
        on_gpu.redirect(monkeypatch)
    else:
        engine.cpu.set_isa(request.param)
    return request.param


@pytest.fixture(params=["eager", "compiled"])
def mode(request):
    """A decorator that leaves a function alone, or compiles it."""
    return engine.compile if request.param == "compiled" else lambda function: function
