"""The YAML that recipes are written in: version 1.2's plain values, and nothing that expands.

PyYAML alone follows version 1.1, where `1e-3` is text, `no` is false and `010` is 8.
"""

import re
from typing import Any

import yaml

from zoo.errors import ZooError, printable

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9][0-9_]{0,63}"
_PLAIN_VALUES = {
    "null": r"~|null|",
    "bool": r"true|false",
    "int": rf"[-+]?{_DIGITS}",
    "float": rf"[-+]?({_DIGITS}(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?",
}
_RESOLVERS: dict[str | None, list[tuple[str, re.Pattern[str]]]] = {
    None: [
        (_TAG + kind, re.compile(rf"(?:{form})\Z", re.I)) for kind, form in _PLAIN_VALUES.items()
    ]
}
# What people do to a line, and what to tell them.
_SLIPS = {
    r"^\s*```": "this is a Markdown code fence. Delete it, and the one at the end.",
    r"^ *\t|:\t|\t$": "it has a tab. Indent with spaces, not tabs.",
    "^ *\xa0|:\xa0": "it has a no-break space, as text from a web page does. Type a plain space.",
    r"^\s*[\w.-]+\s*=": "write `key: value`, with a colon in place of the equals sign.",
    r"^\s*[\w-]+:[^\s:]": "put a space after the colon.",
    r"^\s*\w[^:,\]}]*$": "it has no `key:`. Add the colon, or make it a comment with #.",
    r"^[^:{]*: +[^'\"{\[ ].*: ": "the value has a colon. Put it in quotes.",
    r'^[^:]*: +".*\\': "a backslash is special between double quotes. Use single ones.",
}
_UNCLOSED = "Close each quotation mark and bracket."
_USUAL_REMEDY = "Indent a section's keys alike, and quote a value that starts with a symbol."


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = _RESOLVERS
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent):
            raise _Refusal(
                "aliases (*name) are not allowed; write the value out, or quote it", event
            )
        if event.tag is not None:
            raise _Refusal("tags (!name) are not allowed; write a plain value", event)
        if self.depth > MAX_DEPTH:
            raise _Refusal(f"values are nested more than {MAX_DEPTH} deep", event)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _Refusal("a key must be a plain word", key)
            if "\xa0" in key.value:
                raise _Refusal("the key has a no-break space; type a plain space", key)
            if key.value in mapping:
                raise _Refusal(f"the key '{key.value}' is given twice; keep one", key)
            mapping[key.value] = self.construct_object(value, deep=True)
        return mapping


_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value.replace("_", "")))


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _RESOLVERS

    def ignore_aliases(self, data: Any) -> bool:
        return True


class _Refusal(Exception):
    """Good YAML that a recipe does not take. The message has the remedy."""

    def __init__(self, problem: str, at: Any) -> None:
        super().__init__(problem)
        self.line: int = at.start_mark.line


def parse_yaml(text: bytes | str, origin: str) -> Any:
    if len(text) > MAX_BYTES:
        raise ZooError(f"{origin} is over {MAX_BYTES // 1024} KiB, so it is not a recipe.")
    try:
        return yaml.load(text, _Loader)
    except _Refusal as error:
        raise ZooError(f"{origin}, line {error.line + 1}: {error}.") from error
    except yaml.MarkedYAMLError as error:
        raise ZooError(f"{origin}, {_explain(error)}") from error
    except yaml.reader.ReaderError as error:
        raise ZooError(
            f"{origin} is not plain text ({error.reason}, at position {error.position}). "
            "Save it as UTF-8."
        ) from error


def _explain(error: yaml.MarkedYAMLError) -> str:
    """The line at fault and its remedy. PyYAML often notices a slip only on the line after."""
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    lines = (marks[0].buffer or "").rstrip("\0").splitlines() or [""]
    is_unclosed = re.search("quoted|flow|simple key", error.context or "")
    at = min(marks[-1 if is_unclosed else 0].line, len(lines) - 1)
    suspects = (
        (number, cause)
        for number in (at, max(at - 1, 0))
        for pattern, cause in _SLIPS.items()
        if re.search(pattern, lines[number].partition(" #")[0])
    )
    usual = f"{error.problem}. {_UNCLOSED if is_unclosed else _USUAL_REMEDY}"
    number, cause = next(suspects, (at, usual))
    return f"line {number + 1}: {cause}\n    {printable(lines[number][:100])}"


def dump_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)
