"""No test touches the user's cache or the network."""

import os
import socket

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


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        from zoo import engine

        if not engine.cuda.is_available():
            pytest.skip("needs a GPU")


def pytest_runtest_teardown(item):
    """A fault ruins the GPU for its whole process. pytest-xdist replaces a worker that ends."""
    if item.get_closest_marker("cuda") and "PYTEST_XDIST_WORKER" in os.environ:
        from zoo import engine

        try:
            if engine.cuda.is_available():
                engine.cuda.synchronize()
        except engine.cuda.CudaError:
            os._exit(1)
