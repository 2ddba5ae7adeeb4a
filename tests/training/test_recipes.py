import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from zoo_command import fail, report, succeed

from zoo.errors import ZooError
from zoo.recipes import builtin_recipes, load_recipe, parse_override
from zoo.recipes.build import build_schedule
from zoo.recipes.syntax import dump_yaml, parse_yaml
from zoo.training.tasks import find_task

MINIMAL = "model: cifar-resnet\ndata: digits\n"


def load(text, *overrides):
    Path("mine.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_recipe("mine.yaml", [parse_override(override) for override in overrides])


def resnet(*overrides):
    return load_recipe("resnet", [parse_override(override) for override in overrides])


def test_every_builtin_recipe_is_listed_and_suits_its_task():
    names = list(builtin_recipes())
    assert {"cifar10/resnet", "cifar10/vgg", "imagenet/resnet", "finetune"} <= set(names)
    rows = report("list")
    assert [row["name"] for row in rows] == names
    for row in rows:
        recipe = load_recipe(row["name"])
        assert find_task(recipe)
        assert load_recipe(row["short_name"]) == recipe
    short = {row["name"]: row["short_name"] for row in rows}
    assert (short["cifar10/resnet"], short["imagenet/resnet"]) == ("resnet", "imagenet/resnet")
    assert "cifar10/vgg" in succeed("list").out


@pytest.mark.parametrize("name", ["resnet", "vgg"])
def test_show_needs_no_download(name):
    assert report("show", name)["layers"][-1]["output_shape"] == [10]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("5E+2", 500.0),
        (".5", 0.5),
        ("010", 10),
        ("10_000", 10000),
        ("no", "no"),
        ("True", True),
        ("1:30", "1:30"),
        ("2020-01-01", "2020-01-01"),
        ("", None),
    ],
)
def test_plain_values_mean_what_they_look_like(text, value):
    parsed = parse_yaml(f"key: {text}", "text")["key"]
    assert (parsed, type(parsed)) == (value, type(value))


words = st.text("01.e-_+: #'\"\n[]{}*&!~,nlué字")
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63),
    st.floats(allow_nan=False, allow_infinity=False),
    words,
    st.sampled_from(["1e-3", "no", "010", "null", "<<", "="]),
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(words, scalars | st.lists(scalars, max_size=3), max_size=4))
def test_what_is_written_reads_back_the_same(values):
    assert parse_yaml(dump_yaml(values).encode(), "text") == values


@pytest.mark.parametrize(
    "content",
    [
        ("\ufeff" + MINIMAL.replace("\n", "\r\n\r\n") + "batch_size: 7").encode(),
        (MINIMAL + "batch_size: 7").encode("utf-16"),
        b"---\nMODEL: cifar-resnet\nData: digits\nBatch-Size: '7'  # few\noptimizer: SGD\n",
    ],
)
def test_files_as_people_save_them(content):
    assert load(content) == load(MINIMAL + "batch_size: 7")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "epochs: 1\nepochs: 2", "line 4: the key 'epochs' is given twice"),
        (MINIMAL + "epochs: 1\nEpochs: 2", "the key 'epochs' is given twice"),
        (BOMB, "line 2: aliases"),
        ("a: " + "[" * 20000, "nested more than 8 deep"),
        ("#" * 70000, "over 64 KiB"),
        ("a: !!python/object/apply:print [1]", "tags"),
        ("model:\n\tname: x", "line 2.*spaces, not tabs"),
        (f"```yaml\n{MINIMAL}```", "line 1: this is a Markdown code fence. Delete it"),
        ("model:\xa0mlp\ndata: digits", "line 1: it has a no-break space"),
        ("model:\n\xa0\xa0name: mlp", "line 2: the key has a no-break space"),
        ("epochs:3\n" + MINIMAL, "line 1: put a space after the colon.\n    epochs:3"),
        (MINIMAL + "epochs = 3\nseed: 1", "line 3: write `key: value`"),
        ("My recipe\n" + MINIMAL, "line 1: it has no `key:`"),
        (MINIMAL + "description: note: small", "line 3: the value has a colon"),
        (MINIMAL + 'init: "C:\\Users\\me"', "line 3: a backslash"),
        ("description: 'small\n" + MINIMAL, "line 1: .*Close each quotation mark"),
        ("freeze: [a, b\n" + MINIMAL, "line 1: .*Close each quotation mark and bracket"),
        ("model:\n    name: mlp\n  dropout: 0", "line 3: .*Indent a section's keys alike"),
        ("model:\n  name: mlp\n   dropout: 0", "line 3: .*Indent a section's keys alike"),
        ("? [a]\n: 1", "a key must be a plain word"),
        ("", "not a recipe"),
        (b"description: caf\xe9\n", "Save it as UTF-8"),
        ("data: digits", "model is missing"),
        (MINIMAL + "lr: 1e-3", "no key 'lr'. Did you mean 'optimizer.lr'"),
        (MINIMAL + "epochs: " + "9" * 5000, "epochs"),
        (MINIMAL + "optimizer: [1]", "optimizer should be a section"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_files_are_refused_by_name(text, message):
    with pytest.raises(ZooError, match=rf"(?s)mine\.yaml.*{message}"):
        load(text)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=3", "no key 'epoch'. Did you mean 'epochs'?"),
        ("optimizer.momentun=0.5", "Did you mean 'optimizer.momentum'?"),
        ("optimiser.lr=0.5", "Did you mean 'optimizer.lr'?"),
        ("learning_rate=0.5", "Did you mean 'optimizer.lr'?"),
        ("model.dept=32", "Did you mean 'model.depth'?"),
        ("dept=32", "Did you mean 'model.depth'?"),
        ("model=cifar-resnt", "Did you mean 'cifar-resnet'?"),
        ("optimizer=adamm", "Did you mean 'adam'?"),
        ("schedule.name=cosin", "Did you mean 'cosine'?"),
        ("precision=bf61", "Did you mean 'bf16'?"),
        ("data=digit", "Did you mean 'digits'?"),
        ("model.depth=21", "depth must be 6n + 2"),
        ("model.depth=deep", "model.depth should be a whole number, not 'deep'"),
        ("model.classes=3", "comes from the data"),
        ("optimizer.betas=[0.9,0.99]", "sgd has no betas"),
        ("momentum=0", "nesterov needs a momentum"),
        ("lr=-1", "optimizer.lr should be greater than 0, not -1"),
        ("lr=nan", "optimizer.lr should be a finite number"),
        ("lr=0,1", "optimizer.lr should be a number, not '0,1'"),
        ("epochs=true", "epochs: should be a number, not true"),
        ("epochs=2.5", "epochs should be a whole number"),
        ("task=clasify", "Did you mean 'classify'?"),
        ("task.window=3", "no key 'task.window'. There are none to choose from"),
        ("freeze=layer9", "no layer with weights called 'layer9'"),
        ("freeze=head,body", "leaves nothing to train"),
        ("groups=[{parameters: fc, lr: -1}]", "group 1: optimizer.lr should be greater than 0"),
        ("groups=[{parameters: fc, betas: [0, 0]}]", "sgd has no betas"),
        ("groups=[{parameters: fx}]", "no layer with weights called 'fx'"),
        ("balance=wieghts", "Did you mean 'weights'?"),
        ("flip=sometimes", "augmentation.flip: should be true, false or alternate"),
        ("strategy=top", "Did you mean 'topk'?"),
        ("model=init", "Name one with --init"),
        ("epochs", "Write key=value"),
    ],
)
def test_mistakes_are_found_before_any_download_or_folder(override, message):
    assert message in fail("train", "resnet", override)
    assert list(Path().iterdir()) == []


def test_a_mistyped_recipe():
    assert "Did you mean 'resnet'?" in fail("train", "resnt")
    assert "no recipe file gone.yaml" in fail("show", "gone.yaml")


def test_overrides_by_full_and_short_key():
    recipe = resnet("model.depth=56", "lr=1e-3", "flip=no")
    assert recipe.model.options == {"depth": 56}
    assert (recipe.optimizer.lr, recipe.optimizer.momentum) == (0.001, 0.9)
    assert recipe.augmentation.flip is False


def test_another_name_starts_from_its_own_defaults():
    recipe = resnet("weight_decay=0.1", "optimizer=adamw", "schedule=cosine", "model=cifar-vgg")
    expected = {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.1}
    assert recipe.optimizer.settings == expected
    assert (recipe.schedule.warmup, recipe.model.options) == (0.2, {})


def test_paths_start_from_the_file_or_from_the_command():
    here = Path.cwd()
    (here / "project" / "images").mkdir(parents=True)
    (here / "project" / "net.yaml").write_text("model: net.py:Net\ndata: images\ninit: old")
    recipe = load_recipe("project/net.yaml", [("init", "new")])
    assert recipe.model.name == f"{here}/project/net.py:Net"
    assert (recipe.data, recipe.init) == (f"{here}/project/images", f"{here}/new")


def test_schedules_are_in_fractions_of_the_run():
    default = build_schedule(resnet().schedule, 100)
    assert [default(step) for step in (0, 19, 60, 100)] == pytest.approx([0.05, 1, 0.5, 0])
    steps = build_schedule(resnet("schedule=step", "milestones=[0.3]").schedule, 100)
    assert [steps(29), steps(30)] == pytest.approx([1, 0.1])
    decay = build_schedule(resnet("schedule=exponential", "warmup=0").schedule, 100)
    assert decay(50) == pytest.approx(math.sqrt(0.01))
