"""No test touches the user's cache or the network, and only those marked `cuda` use a GPU."""

import os
import socket
from functools import cache

import pytest

# NumPy's threads spin, which makes the small reference products very slow on a busy machine.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    # Bound but never listening: the port refuses connections, and nothing else can take it.
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("ZOO_HOME", str(tmp_path_factory.mktemp("zoo-home")))
        patch.setenv("ZOO_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("no_proxy", "*")
        yield


@pytest.fixture(autouse=True)
def kept_processor_settings():
    """Commands run in this process, and both settings change how later tests round."""
    from zoo import engine

    isa, threads = engine.cpu.isa(), engine.get_num_threads()
    yield
    engine.cpu.set_isa(isa)
    engine.set_num_threads(threads)


@cache
def has_gpu():
    """Asked once, before any test: a GPU that has since faulted must fail tests, not skip them."""
    from zoo import engine

    return engine.cuda.is_available()


def count_no_devices():
    from zoo import engine

    raise engine.cuda.CudaError("only tests marked `cuda` see the GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keep `--device auto` on the CPU in unmarked tests, their fixtures and their processes."""
    with pytest.MonkeyPatch.context() as patch:
        if has_gpu() and not item.get_closest_marker("cuda"):
            patch.setattr("zoo.engine.cuda.runtime.count_devices", count_no_devices)
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.delenv("ZOO_CUDA", raising=False)
        return (yield)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not has_gpu():
        pytest.skip("needs a GPU")


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    """A fault ruins the GPU for its whole process. pytest-xdist replaces a worker that ends."""
    if item.get_closest_marker("cuda") and has_gpu():
        from zoo import engine

        engine.cuda.allow_tf32(False)
        engine.cuda.tune_convolutions(None)
        try:
            engine.cuda.synchronize()
        except engine.cuda.CudaError:
            if "PYTEST_XDIST_WORKER" not in os.environ:
                raise
            os._exit(1)
