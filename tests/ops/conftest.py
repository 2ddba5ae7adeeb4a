"""Every test in this folder runs on each instruction set that the machine has, and on its GPU."""

import on_gpu
import pytest

from zoo import engine


@pytest.fixture(
    autouse=True,
    params=[*engine.cpu.available_isas(), pytest.param("cuda", marks=pytest.mark.cuda)],
)
def isa(request, monkeypatch):
    before, threads = engine.cpu.isa(), engine.get_num_threads()
    if request.param == "cuda":
        on_gpu.redirect(monkeypatch)
    else:
        engine.cpu.set_isa(request.param)
    yield request.param
    engine.cpu.set_isa(before)
    engine.set_num_threads(threads)


@pytest.fixture(params=["eager", "compiled"])
def mode(request):
    """A decorator that leaves a function alone, or compiles it."""
    return engine.compile if request.param == "compiled" else lambda function: function
