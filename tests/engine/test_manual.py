"""The engine's manual is true: its examples run, and the names that it lists exist."""

import re
from pathlib import Path

from zoo import engine

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "engine.md").read_text(encoding="utf-8")


def test_the_examples_run_and_learn(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engine.manual_seed(0)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(example, names)
    losses = [float(line) for line in capsys.readouterr().out.split()]
    assert losses[-1] < losses[0]
    assert names["step"](names["images"], names["labels"]).item() < losses[0]

    weight = engine.ones(2).requires_grad_()
    weight.grad = engine.tensor([3.0, -4.0])
    engine.compile(names["SignMomentum"]([weight], lr=0.5).step)()
    assert weight.tolist() == [0.5, 1.5]


def test_the_recurrent_examples_run_and_learn(capsys):
    engine.manual_seed(0)
    page = (DOCS / "recurrent.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    losses = [float(line) for line in capsys.readouterr().out.split()]
    assert losses[-1] < losses[0] / 2


def test_the_listed_ops_and_layers_exist():
    tables = re.findall(r"^\| (?:Kind|Purpose) \|.*?\n\n", MANUAL, re.DOTALL | re.MULTILINE)
    for table, owner in zip(tables, (engine, engine.nn.Module, engine.nn), strict=True):
        listed = re.findall(r"`([A-Za-z]\w*[^\W_])`", table.split("\n", 1)[1])
        assert listed
        assert [name for name in listed if not hasattr(owner, name)] == []
