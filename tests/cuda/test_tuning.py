"""cuDNN's engines are timed once, and the choice is kept."""

import pytest
from ops.arrays import relative_error
from small_net import floats

from zoo import engine
from zoo.engine import devices
from zoo.engine.cuda import tuning

pytestmark = pytest.mark.cuda


def convolved(device):
    images, weight = (
        engine.tensor(floats(*s), device=device) for s in ((2, 8, 6, 6), (8, 8, 3, 3))
    )
    return engine.conv2d(images, weight).cpu()


def test_a_later_process_takes_the_same_engine(tmp_path, monkeypatch):
    engine.cuda.tune_convolutions(tmp_path / "choices")
    first = convolved("cuda")
    assert relative_error(first, convolved("cpu").numpy()) < 2e-5
    assert len(list((tmp_path / "choices").iterdir())) == 1
    devices.prepare.cache_clear()
    monkeypatch.setattr(tuning, "_quickest", lambda *_: pytest.fail("it was timed again"))
    assert convolved("cuda").tolist() == first.tolist()


def test_a_folder_that_cannot_be_written_only_loses_the_choice(tmp_path):
    (tmp_path / "file").touch()
    engine.cuda.tune_convolutions(tmp_path / "file" / "choices")
    assert relative_error(convolved("cuda"), convolved("cpu").numpy()) < 2e-5
