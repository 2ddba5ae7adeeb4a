import pytest
from zoo_command import SHORT_RUN, succeed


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
