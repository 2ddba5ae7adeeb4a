"""The manual's generated parts are current, and what its prose names exists."""

import re

import pytest
from docs.generate import PAGES, current, model_options, task_settings
from docs.pages import MANUAL, ROOT, prose
from zoo_command import every_command

from zoo.models.catalogue import MODELS
from zoo.recipes.schema import KEYS

COMMANDS = every_command()
OPTIONS = {
    name: {"--help", *(option for p in command.params for option in (*p.opts, *p.secondary_opts))}
    for name, command in COMMANDS.items()
}
each_page = pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall("`([^`]+)`", prose(page))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_parts_are_current(page):
    assert page.read_text("utf-8") == current(page), "Run: python tests/docs/generate.py"


def test_the_recipes_page_has_every_key():
    spans = code_spans(ROOT / "docs/recipes.md")
    assert [key for key in KEYS if key not in spans] == []


@each_page
def test_commands_and_options_exist(page):
    for span in code_spans(page):
        if called := re.match(r"zoo(?: data| convert)?(?: [a-z]+)?(?= |$)", span):
            assert called[0] in COMMANDS, span
            known = OPTIONS[called[0]]
        elif span.startswith("--") and page.name != "install.md":  # It speaks of pip's too.
            known = set().union(*OPTIONS.values())
        else:
            continue
        assert set(re.findall(r"--[a-z][\w-]*", span)) <= known, span


@each_page
def test_keys_exist(page):
    known = {*KEYS, *(f"model.{p.name}" for name in MODELS for p in model_options(name))}
    known |= {f"task.{key}" for task in task_settings().values() for key in task.model_fields}
    pattern = (
        r"((?:task|augmentation|schedule)\.\w+(?==|$)|(?:model|optimizer|distributed)\.\w+(?==))"
    )
    named = {found[1] for span in code_spans(page) if (found := re.match(pattern, span))}
    assert named <= known


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(linked))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_example_op_is_in_the_source():
    rows = re.findall(r"(?m)^\| `(\S+/\S+)` \| `(.*)` \|$", prose(ROOT / "docs/extending.md"))
    assert len(rows) == 3
    for file, line in rows:
        assert line in (ROOT / file).read_text("utf-8")
