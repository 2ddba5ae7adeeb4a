import signal

import pytest
from zoo_command import SHORT_RUN, run, succeed

from zoo.training.trainer import Trainer


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_curves(monkeypatch):
    """Drawing takes longer than a test's whole run."""
    monkeypatch.setattr("zoo.training.curves.draw_curves", lambda *arguments: None)
    monkeypatch.setattr("zoo.training.confusion.Confusion.draw", lambda *arguments: None)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """The folder of an uninterrupted SHORT_RUN. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("finished") / "run"
    succeed(*SHORT_RUN, "--out", folder)
    return folder


@pytest.fixture
def stop_after(monkeypatch):
    """Run a command in this process, and press Ctrl-C during one of its steps."""

    def stop_after(step, *arguments):
        take_step = Trainer.take_step

        def interrupted(trainer, batch):
            if trainer.step + 1 == step:
                signal.raise_signal(signal.SIGINT)
            return take_step(trainer, batch)

        with monkeypatch.context() as patch:
            patch.setattr(Trainer, "take_step", interrupted)
            assert run(*arguments).status == 130

    return stop_after
