"""The random programs that test fusion, on the GPU, where a wrong merge would be a race."""

import on_gpu
import pytest
from engine.test_fusion import (  # noqa: F401
    test_compiled_gradients_of_random_programs_agree_with_eager_ones,
    test_random_programs_agree_with_numpy,
)

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def redirected(monkeypatch):
    on_gpu.redirect(monkeypatch)
